/* A commit's submodules, and where their own commits can be had. */
#pragma once

#include "rootfs/inputs/repo.h"

typedef struct {
    Buffer modules, files; /* own the texts below */
    struct Submodule {
        const char *path, *url;
        char *commit;
    } *items;
    size_t count;
} Submodules;

/* `from` is a .git folder that has the commit. */
bool submodules_list(const char *from, const char *commit, Submodules *found, Error *error);
void submodules_free(Submodules *submodules);
bool submodule_resolve(Store *store, const RepoPin *parent, const struct Submodule *module,
                       bool keeps_tags, RepoPin *pin, Error *error);
