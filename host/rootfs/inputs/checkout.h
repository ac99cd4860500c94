/* Writing a commit's files into a staging folder: all, or those that differ from an ancestor's. */
#pragma once

#include "rootfs/inputs/repo.h"
#include "store/staging.h"

/* A checkout that lies beneath the new one. */
typedef struct {
    const char *commit, *folder;
} LowerCheckout;

/* Makes an empty repo for a commit. */
bool checkout_init(const char *folder, const char *commit, Error *error);
/* Starts a bare repo that reads the pin's objects, with none of its origin's refs, settings and
 * replacements. */
bool checkout_start_reader(Store *store, const RepoPin *pin, Staging *reader, Error *error);
/* Makes a repo at `at` with the commit's index and files, and no ref. Until checkout_normalize, it
 * reads the objects of the pin's origin. With `lower`, only the files that differ from that one's
 * are written, and those that are gone get whiteouts. */
bool checkout_files(Staging *staging, const char *at, const RepoPin *pin, const char *commit,
                    const LowerCheckout *lower, Error *error);
/* Removes the files that the filter does not keep. They must not be left in git's objects either,
 * so every .git is replaced by one new repo. */
bool checkout_filter(const char *folder, const Filter *filter, Error *error);
/* Fixes the files' times, and records them in the index of each of `repos`, which are folders,
 * outermost first. */
bool checkout_normalize(Staging *staging, const Strings *repos, time_t time, Error *error);
