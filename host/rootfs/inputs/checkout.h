/* Writing a commit's files into a staging folder: all, or those that differ from an ancestor's. */
#pragma once

#include "store/staging.h"

/* A checkout that lies beneath the new one. */
typedef struct {
    const char *commit, *folder;
} LowerCheckout;

/* Makes an empty repo for a commit. */
bool checkout_init(const char *folder, const char *commit, Error *error);
/* Makes a repo at `at` with the commit's index and files, and no ref. Until checkout_normalize, it
 * reads objects from the folder `lender`. With `lower`, only the files that differ from that one's
 * are written, and those that are gone get whiteouts. */
bool checkout_files(Staging *staging, const char *at, const char *lender, const char *commit,
                    const LowerCheckout *lower, Error *error);
/* Fixes the files' times, and records them in the index of each of `repos`, which are folders,
 * outermost first. */
bool checkout_normalize(Staging *staging, const Strings *repos, time_t time, Error *error);
