/* Which paths of a workspace git would ignore, as gitignore(5) says. A walk enters each folder on
 * its way down, and asks about the names in it. Git itself can't be asked: a sandbox may have none,
 * or the agent's. */
#pragma once

#include "util/map.h"

typedef struct {
    char *pattern; /* for util/glob.h if it starts with a slash, and else for one name */
    bool negated, folders_only;
} IgnoreRule;

typedef struct {
    Map paths;
    bool was_read;
} GitIndex;

typedef struct GitFolder {
    struct GitFolder *above; /* nullptr at the top of a repo */
    struct GitFolder *top;
    size_t path_length; /* with a final slash */
    bool ignored;
    IgnoreRule *rules;
    size_t rule_count;
    int parents[2]; /* hold `name` now and at the start */
    const char *name;
    GitIndex indexes[2]; /* at the top of a repo: now and at the start */
} GitFolder;

/* `above` is nullptr for the workspace itself. It, `parents` and `name` must outlive the folder. */
void git_folder_enter(GitFolder *folder, GitFolder *above, const int parents[2], const char *name,
                      const char *path);
void git_folder_leave(GitFolder *folder);
/* For a path right in that folder. `.git` counts as ignored. Where there is no index to say what is
 * tracked, each file that `existed` at the start is. */
bool git_ignores(GitFolder *folder, const char *path, bool is_folder, bool existed);
