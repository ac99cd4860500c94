/* The layers that a commit's snapshot shares with those of its neighbours.
 *
 * For each anchor (anchors.h) one layer has a packfile of the history since the anchor before, and
 * another has the files that changed meanwhile. The commit's own layer lies on top, with the rest.
 * So no layer holds anything but what the commit reaches, and none has a link to another's files.
 * Only the files have the input's date, so history is also shared between images and setups. */
#pragma once

#include "rootfs/inputs/anchors.h"
#include "rootfs/inputs/checkout.h"

typedef struct {
    const Repo *repo;
    const RepoPin *pin;
    Layers layers;           /* with no identity (layer_is_shared) */
    const char *history_end; /* the anchor whose history they have */
    const char *files_end;   /* the one whose files they have, as the last layer does; or nullptr */
} AncestorLayers;

/* Starts with `repo` and `pin` set. Finds the layers in the store, or makes and commits them. */
bool ancestor_layers_get(Store *store, AncestorLayers *ancestors, const Anchors *anchors,
                         Error *error);
/* Writes what they lack of the commit's repo. `tags` are from git_list_tags. */
bool ancestor_layers_complete(const AncestorLayers *ancestors, Staging *staging, const char *tags,
                              Error *error);
void ancestor_layers_free(AncestorLayers *ancestors);

/* Whether a repo's `layers` could hide something of `lower` that a checkout in one layer would
 * not: where the repo once had a file or folder that it has no more. */
bool ancestor_layers_hide(const Store *store, const Layers *layers, const Layers *lower);
