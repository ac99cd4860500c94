#include "rootfs/image/memtree.h"

static Node *folder_at(MemTree *memtree, Node *node) {
    AUTO_FREE char *path = node && node->kind == ENTRY_LINK ? node_path(node) : nullptr;
    node = path ? memtree_find(memtree, path, true) : node;
    return node && node->kind == ENTRY_FOLDER ? node : nullptr;
}

bool memtree_merge(MemTree *memtree, Node *folder, const char *name, const Node *from,
                   const Overrides *overrides, Error *error) {
    Node like = *from, *old = node_child(folder, name);
    like.uid = overrides->uid < 0 ? like.uid : (uint32_t)overrides->uid;
    like.gid = overrides->gid < 0 ? like.gid : (uint32_t)overrides->gid;
    if (overrides->mode >= 0 && like.kind != ENTRY_LINK)
        like.mode = (uint32_t)overrides->mode & (like.kind == ENTRY_FILE ? 01777 : 07777);
    Node *node = like.kind == ENTRY_FOLDER ? folder_at(memtree, old) : nullptr;
    if (old && !node && (old->kind == ENTRY_FOLDER || like.kind == ENTRY_FOLDER)) {
        AUTO_FREE char *path = node_path(old);
        return fail(error, "/%.200s is %sa folder, and what would replace it is%s", path,
                    old->kind == ENTRY_FOLDER ? "" : "not ",
                    old->kind == ENTRY_FOLDER ? " not" : "");
    }
    if (!node || (node == old && !like.implied))
        node = memtree_put(memtree, folder, name, &like, error);
    return node && memtree_merge_children(memtree, node, from, overrides, error);
}

bool memtree_merge_children(MemTree *memtree, Node *folder, const Node *from,
                            const Overrides *overrides, Error *error) {
    AUTO_NODES children = node_children(from);
    for (size_t i = 0; i < children.count; i++)
        if (!memtree_merge(memtree, folder, children.items[i]->name, children.items[i], overrides,
                           error))
            return false;
    return true;
}
