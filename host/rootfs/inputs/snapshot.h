/* Making a commit into layers, with its submodules. It takes two steps, so that the slow one can be
 * left to a forked child. They set `layer`, and the pin's `lacks`, `tags` and `shared`. */
#pragma once

#include "rootfs/inputs/anchors.h"

typedef struct {
    const Repo *repo;
    RepoPin *pin;
    Digest *layer;
    /* The rest starts empty, and is what the first step leaves to the second. */
    Strings tags; /* of the repo and of each submodule, from git_list_tags */
    Anchors anchors;
    bool has_anchors;
} Snapshot;

/* Whether the store has it. If not, snapshot_make may follow. */
bool snapshot_find(Store *store, Snapshot *snapshot);
bool snapshot_make(Store *store, const Snapshot *snapshot, Error *error);
void snapshot_free(Snapshot *snapshot);
