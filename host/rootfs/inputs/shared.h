/* A shared folder is never copied or read. Its fingerprint stands for it in a run's pins. */
#pragma once

#include "util/digest.h"
#include "util/error.h"

/* Digests the paths beneath the folder, each file's size and time of change, and each link's
 * target. It costs one stat for each entry. It leaves out what a trial can't see either: the
 * contents of other mounts, and of folders that the caller may not enter. */
bool shared_fingerprint(const char *path, Digest *digest, Error *error);
