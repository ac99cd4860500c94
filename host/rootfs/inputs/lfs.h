/* Git LFS, which keeps a large file outside its repo and commits a short pointer in its place. */
#pragma once

#include "rootfs/inputs/repo.h"

#define LFS_POINTER_START "version https://git-lfs.github.com/spec/v1"

bool lfs_is_pointer(const WalkEntry *visit);

/* A new checkout of the commit that `pin` names. */
typedef struct {
    const RepoPin *pin;
    const char *folder;
    const char *within;   /* its path in the outermost repo, to which `filter` applies */
    const Filter *filter; /* what it leaves out is not needed */
} LfsCheckout;

/* Puts the real files in place of its pointers. They come from the repo itself, or else from its
 * server by way of git-lfs. The paths of those that can't be had go into `missing`. */
bool lfs_fill(Store *store, const LfsCheckout *checkout, Strings *missing, Error *error);

/* For a repo that has been cut from the one whose .git is the open folder `from`. Gives it the
 * objects that its index names, and the settings by which git finds them. */
bool lfs_carry_over(int from, const char *folder, Error *error);

/* Adds the first few paths, and how many more there are. */
void lfs_name_files(Buffer *text, const Strings *paths);
