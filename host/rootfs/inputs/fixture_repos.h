/* The git repos in a fixture's folder. None is copied: each is cut as history.h says. */
#pragma once

#include "rootfs/history.h"

typedef struct {
    const char *root; /* beyond which no link or gitfile leads: "/", or an unpacked archive */
    const char *top;  /* the fixture's folder, as an absolute path within that */
    bool drops_tags;  /* as in a PrunedRepo */
    struct FixtureRepo {
        char *path; /* of its .git, or of a bare repo, in the fixture */
        History history;
    } *items;
    size_t count;
} FixtureRepos;

/* Whether the entry `name` of `folder`, with this path in the fixture, holds a repo's history or
 * leads to it. If so, and if the filter has `kept` it, it is added. */
bool fixture_repos_look_at(FixtureRepos *repos, int folder, const char *name, const char *path,
                           bool kept, bool *found, Error *error);
/* Makes the cut repos below `to`. */
bool fixture_repos_prune(Store *store, FixtureRepos *repos, const Filter *filter, const char *to,
                         Error *error);
void fixture_repos_free(FixtureRepos *repos);
