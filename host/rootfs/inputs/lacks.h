/* Repos that lack something: shallow and partial clones, and LFS files that can't be had. The words
 * for a lack go into the snapshot's identity, so they have a digest of what they don't list. */
#pragma once

#include "rootfs/inputs/git.h"
#include "rootfs/inputs/repo.h"

Digest digest_all(const Strings *names);
/* Each of these adds to `lacks`, which is as in a RepoPin. */
bool lacks_note_shallow(const RepoPin *pin, Buffer *lacks, Error *error);
void lacks_note_pointers(const Strings *pointers, Buffer *lacks);
/* Fetches as much of that part as can be had into the .git folder `to`, and lists its `tags`. */
bool fetch_what_there_is(Store *store, const RepoPin *pin, const char *to, GitPart part,
                         Buffer *tags, Buffer *lacks, Error *error);
