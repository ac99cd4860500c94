#include "rootfs/image/memtree.h"

#include <assert.h>

#define LINKS_MAX 40
#define NANOSECONDS UINT64_C(1000000000)

static const Node plain_folder = {
    .kind = ENTRY_FOLDER, .mode = 0755, .implied = true, .time = FILE_TIME * NANOSECONDS};

/* Frees all that the node holds. The node itself belongs to its parent's map. */
static void empty_node(Node *node) {
    node_clear(node);
    free(node->name);
    free(node->data);
}

MemTree memtree_empty(Store *store) {
    MemTree memtree = {.store = store, .root = allocate(1, sizeof(Node))};
    *memtree.root = plain_folder;
    return memtree;
}

void memtree_free(MemTree *memtree) {
    if (memtree->root)
        empty_node(memtree->root);
    free(memtree->root);
    image_config_free(&memtree->config);
    staging_discard(&memtree->staging);
    *memtree = (MemTree){};
}

Node *node_child(const Node *folder, const char *name) {
    return folder->children ? map_lookup(folder->children, name, strlen(name)) : nullptr;
}

Nodes node_children(const Node *folder) {
    const Map *children = folder->children;
    if (!children)
        return (Nodes){};
    AUTO_FREE size_t *sorted = map_sorted(children);
    Nodes nodes = {allocate(children->count, sizeof(void *)), children->count};
    for (size_t i = 0; i < nodes.count; i++)
        nodes.items[i] = children->entries[sorted[i]].value;
    return nodes;
}

uint64_t node_size(const Node *node, uint64_t block) {
    uint64_t size = node->kind == ENTRY_FILE ? (node->size + block - 1) / block * block : 0;
    for (size_t i = 0; node->children && i < node->children->count; i++)
        size += node_size(node->children->entries[i].value, block);
    return size;
}

void nodes_free(Nodes *nodes) {
    free(nodes->items);
    *nodes = (Nodes){};
}

char *node_path(const Node *node) {
    char *path = allocate(node->path_length + 1, 1);
    for (; node->parent; node = node->parent) {
        size_t start = node->path_length - strlen(node->name);
        memcpy(path + start, node->name, node->path_length - start);
        if (start)
            path[start - 1] = '/';
    }
    return path;
}

void node_remove(Node *node) {
    assert(node->parent);
    AUTO_FREE char *name = copy_text(node->name);
    empty_node(node);
    Node *folder = node->parent;
    map_remove(folder->children, name, strlen(name));
    if (!folder->children->count)
        node_clear(folder);
}

void node_clear(Node *folder) {
    if (!folder->children)
        return;
    for (size_t i = 0; i < folder->children->count; i++)
        empty_node(folder->children->entries[i].value);
    map_free(folder->children);
    free(folder->children);
    folder->children = nullptr;
}

static bool check_room(MemTree *memtree, const Node *node, Error *error) {
    if (strlen(node->name) > NAME_MAX || node->path_length > IMAGE_PATH_MAX ||
        node->depth > TREE_DEPTH_MAX)
        return fail(error, "a name has over %d bytes, or the path over %d bytes or %d folders",
                    NAME_MAX, IMAGE_PATH_MAX, TREE_DEPTH_MAX);
    if (++memtree->entries > IMAGE_ENTRIES_MAX || node->size > IMAGE_SIZE_MAX ||
        (memtree->bytes += node->size) > IMAGE_SIZE_MAX)
        return fail(error, "an image may have at most 2,000,000 entries and 64 GiB");
    return true;
}

Node *memtree_put(MemTree *memtree, Node *folder, const char *name, const Node *like,
                  Error *error) {
    assert(folder->kind == ENTRY_FOLDER);
    Node made = *like;
    made.name = (char *)name;
    made.parent = folder;
    made.children = nullptr;
    made.depth = folder->depth + 1;
    made.path_length = folder->path_length + !!folder->parent + (uint32_t)strlen(name);
    made.cleared = 0;
    if (!check_room(memtree, &made, error))
        return nullptr;
    /* Copied before the old node is freed, since `like` may be that node or lie beneath it. */
    made.name = copy_text(name);
    made.data = like->data ? copy_text(like->data) : nullptr;
    Node *node = node_child(folder, made.name);
    if (node && node->kind == ENTRY_FOLDER && made.kind == ENTRY_FOLDER) {
        made.children = node->children;
        made.cleared = node->cleared;
        node->children = nullptr;
    }
    if (node) {
        empty_node(node);
        *node = made;
    } else {
        if (!folder->children)
            folder->children = allocate(1, sizeof(Map));
        node = map_put(folder->children, made.name, strlen(made.name), &made, sizeof made);
    }
    for (Node *above = node; above; above = above->parent)
        above->touched = memtree->layer_index;
    return node;
}

void memtree_hide(const MemTree *memtree, Node *node) {
    if (node->parent && node->touched != memtree->layer_index) {
        node_remove(node);
    } else if (node->cleared != memtree->layer_index) {
        AUTO_NODES children = node_children(node);
        for (size_t i = 0; i < children.count; i++)
            memtree_hide(memtree, children.items[i]);
        node->cleared = memtree->layer_index;
    }
}

typedef struct {
    MemTree *memtree;
    const Node *make; /* what missing folders are to be like, or nullptr */
    int links;
    Error *error;
} Search;

static Node *resolve(Search *search, Node *node, const char *path, bool follow) {
    AUTO_FREE char *copy = copy_text(path);
    node = *path == '/' ? search->memtree->root : node;
    for (char *rest = copy; node && rest;) {
        const char *name = strsep(&rest, "/");
        Node *folder = node;
        if (folder->kind != ENTRY_FOLDER)
            return fail_as(nullptr, search->error, "\"%s\" is not a folder", folder->name);
        if (same_text(name, ".."))
            node = folder->parent ? folder->parent : folder;
        else if (*name && !same_text(name, "."))
            node = node_child(folder, name);
        if (!node && search->make)
            node = memtree_put(search->memtree, folder, name, search->make, search->error);
        if (!node || node->kind != ENTRY_LINK || !(rest || follow))
            continue;
        if (++search->links > LINKS_MAX)
            return fail_as(nullptr, search->error, "it leads through more than %d links",
                           LINKS_MAX);
        node = resolve(search, folder, node->data, true);
    }
    return node;
}

Node *memtree_find(MemTree *memtree, const char *path, bool follow) {
    return resolve(&(Search){.memtree = memtree, .error = IGNORED}, memtree->root, path, follow);
}

Node *memtree_make_folder(MemTree *memtree, const char *path, const Node *like, Error *error) {
    Node make = plain_folder;
    make.uid = like ? like->uid : 0;
    make.gid = like ? like->gid : 0;
    AUTO_FREE char *within = format_text("%s/", path);
    return resolve(&(Search){memtree, &make, 0, error}, memtree->root, within, true);
}
