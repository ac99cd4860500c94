/* Pruning the history of a repo that came with an image or a fixture to what its HEAD reaches and
 * the tags of that, since later commits may hold the task's solution. */
#pragma once

#include "store/store.h"
#include "util/glob.h"

/* Where a repo keeps its history. It borrows `root`, and owns the other two, which are absolute
 * paths within that folder and lead through no link. */
typedef struct {
    const char *root; /* an image, an unpacked archive, or "/" */
    char *own;        /* has its HEAD */
    char *common;     /* has its objects and refs; another folder only for a worktree */
    bool has_objects; /* or anything of that name, even if it is no valid repo */
} History;

/* `path` names a .git of any kind, or a bare repo. False if it leads to no repo. */
bool history_find(const char *root, const char *path, History *history);
void history_free(History *history);

typedef struct {
    const char *to;    /* the folder to make; unless its name is .git, the repo is bare */
    const char *files; /* a work tree whose times the index is to record, or nullptr */
    /* Unless it is nullptr or empty, one new commit with the files that it keeps takes the place of
     * the history. It is applied to their paths with `within` before them. */
    const Filter *filter;
    const char *within;
    bool drops_tags; /* for a run that began when repos kept none */
} PrunedRepo;

bool history_prune(Store *store, const History *history, const PrunedRepo *pruned, Error *error);
