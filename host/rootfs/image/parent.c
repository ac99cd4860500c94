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
static bool is_as_written(const Item *item) {
    Node node = node_of_item(item);
    return item->kind != ENTRY_WHITEOUT && item->mode == stored_mode(&node) &&
           item->time == node.time;
}

/* The tree may be meant to mend a damaged image. If that is a parent, it must not get one. */
static bool has_damage(const Store *store) {
    AUTO_STRINGS layers = {};
    return !store_list(store, "damaged", &layers, IGNORED) || layers.count;
}

/* A folder comes before what it holds, so no path is looked up through a link. */
bool memtree_extends_parent(MemTree *memtree) {
    AUTO_MANIFEST parent = {};
    if (!*memtree->parent.hex || has_damage(memtree->store) ||
        !layer_list(memtree->store, &memtree->parent, &parent, IGNORED) ||
        parent.count < PARENT_ENTRIES_MIN)
        return false;
    for (const Item *item = parent.items + 1; item < parent.items + parent.count; item++) {
        const char *path = item_path(&parent, item);
        if (!path_is_inherited(path))
            continue;
        const Node *node = memtree_find(memtree, path, false);
        if (!node || (node->kind == ENTRY_FOLDER) != (item->kind == ENTRY_FOLDER) ||
            !is_as_written(item))
            return false;
    }
    return !has_scattered_repo(memtree->root);
}
