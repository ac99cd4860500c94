#include "rootfs/image/parent.h"

#include "rootfs/image/layout.h"
#include "store/parent.h"

/* Fewer are quickly linked, and not worth one more layer in each sandbox. */
#define PARENT_ENTRIES_MIN 1000

/* Whether a .git leads elsewhere, so that its repo could lie partly in the parent. */
static bool has_scattered_repo(const Node *folder) {
    const Node *git = node_child(folder, ".git");
    if (git && (git->kind != ENTRY_FOLDER || node_child(git, "commondir")))
        return true;
    for (size_t i = 0; folder->children && i < folder->children->count; i++)
        if (has_scattered_repo(folder->children->entries[i].value))
            return true;
    return false;
}

/* A layer from a pack may have what no tree would be written as, such as a whiteout. */
static bool is_as_written(const Store *store, const Digest *layer) {
    AUTO_MANIFEST manifest = {};
    if (!layer_list(store, layer, &manifest, IGNORED))
        return false;
    for (const Item *item = manifest.items + 1; item < manifest.items + manifest.count; item++) {
        Node node = node_of_item(item);
        if (item->kind == ENTRY_WHITEOUT || item->mode != stored_mode(&node) ||
            item->time != node.time)
            return false;
    }
    return true;
}

/* The tree may be meant to mend a damaged image. If that is a parent, it must not get one. */
static bool has_damage(const Store *store) {
    AUTO_STRINGS layers = {};
    return !store_list(store, "damaged", &layers, IGNORED) || layers.count;
}

/* Whether `folder` has all that `old` has, with folders in the same places. */
static bool has_all_paths(const Node *folder, const Node *old) {
    for (size_t i = 0; old->children && i < old->children->count; i++) {
        const Node *was = old->children->entries[i].value, *is = node_child(folder, was->name);
        if (!is || (is->kind == ENTRY_FOLDER) != (was->kind == ENTRY_FOLDER) ||
            !has_all_paths(is, was))
            return false;
    }
    return true;
}

bool memtree_extends(const MemTree *memtree, const MemTree *base) {
    return base->entries >= PARENT_ENTRIES_MIN && !has_damage(memtree->store) &&
           has_all_paths(memtree->root, base->root) && !has_scattered_repo(memtree->root);
}

bool memtree_extends_parent(const MemTree *memtree, MemTree *parent) {
    if (*memtree->parent.hex && is_as_written(memtree->store, &memtree->parent) &&
        memtree_load_parent(memtree->store, &memtree->parent, parent, IGNORED) &&
        memtree_extends(memtree, parent))
        return true;
    memtree_free(parent);
    return false;
}
