/* Which images are kept as their difference from a parent layer (store/parent.h). */
#pragma once

#include "rootfs/image/memtree.h"

/* Whether the tree can be written as a difference from `base`, and gains by that. */
bool memtree_extends(const MemTree *memtree, const MemTree *base);
/* The same for `memtree->parent`. If so, `parent` gets that layer's files. */
bool memtree_extends_parent(const MemTree *memtree, MemTree *parent);
/* A repo is written whole even then, with its work tree, since git needs each to be one folder. */
static inline bool node_is_repo(const Node *folder) {
    return node_child(folder, ".git");
}
