/* A layer that adds little to another may be kept as its difference from that one, its parent. Its
 * name is still the digest of all its files, so pins and packs don't show how it is kept.
 *
 * Its entry in layers/ has a tree with only what it adds or replaces, and a link to the parent. Its
 * saved manifest lists that tree. It deletes nothing, and no folder takes the place of a file or
 * the other way round, so a path that its tree lacks is simply the parent's. A parent has no parent
 * of its own, and gc keeps it for as long as such a layer is there. Only images are kept this way.
 */
#pragma once

#include "store/manifest.h"
#include "store/store.h"

#define PARENT_LINK "parent"

/* What a parent has in /proc and /dev is not passed on. A sandbox's own mounts cover both. */
static inline bool path_is_inherited(const char *path) {
    return !starts_with(path, "proc/") && !starts_with(path, "dev/");
}

/* False if it has none. `store` is the store's folder. */
bool layer_parent(int store, const Digest *layer, Digest *parent);
/* Of the layer and its parent, the one whose tree has the path; the layer if it has no parent. */
Digest layer_holding(const Store *store, const Digest *layer, const char *path);
/* Walks all beneath a folder of the layer, with paths from there. */
bool layer_walk(const Store *store, const Digest *layer, const char *folder, Visitor visitor,
                void *context, Error *error);

/* Lists all of a layer that has been checked. */
bool layer_list(const Store *store, const Digest *layer, Manifest *manifest, Error *error);
/* The name of the layer that has the tree of `own`, and this parent. That may be empty. */
bool layer_name(const Store *store, const Manifest *own, const Digest *parent, Digest *name,
                Error *error);
