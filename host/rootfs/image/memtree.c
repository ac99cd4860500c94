#include "rootfs/image/layout.h"
#include "store/parent.h"
#include "util/files.h"

#define SCRATCH_FOLDER_SIZE 64 /* files; ext4 is slower to add to a larger folder */
#define COMPARED_SIZE_MAX (32 * MIB)

static Node *put_at(MemTree *memtree, const char *path, const Node *like, Error *error) {
    AUTO_FREE char *parent = path_parent(path);
    Node *folder = memtree_make_folder(memtree, parent, nullptr, error);
    return folder ? memtree_put(memtree, folder, path_name(path), like, error) : nullptr;
}

static void add_link_source(MemTree *memtree, const Digest *layer) {
    for (size_t i = 0; i < memtree->link_source_count; i++)
        if (same_text(memtree->link_sources[i].hex, layer->hex))
            return;
    if (memtree->link_source_count < LINK_SOURCES_MAX)
        memtree->link_sources[memtree->link_source_count++] = *layer;
}

void memtree_add_link_source(MemTree *memtree, const Digest *layer) {
    Digest parent;
    if (layer_parent(memtree->store->folder, layer, &parent))
        add_link_source(memtree, &parent);
    add_link_source(memtree, layer);
}

char *memtree_scratch_path(MemTree *memtree, Error *error) {
    Staging *staging = &memtree->staging;
    uintmax_t count = memtree->scratch_count++;
    AUTO_FREE char *folder = format_text("%ju", count / SCRATCH_FOLDER_SIZE);
    if ((!staging->store && !staging_start_strict(memtree->store, staging, 0700, error)) ||
        (!(count % SCRATCH_FOLDER_SIZE) && !staging_add_folder(staging, folder, 0700, error)))
        return nullptr;
    return format_text("%s/%s/%ju", staging->path, folder, count);
}

static bool stage_file(MemTree *memtree, Node *file, FILE *stream, Error *error) {
    if (!(file->data = memtree_scratch_path(memtree, error)))
        return false;
    file->place = DATA_STAGED;
    Entry staged;
    entry_of_node(&staged, file, path_within(file->data, memtree->staging.path));
    return extractor_add(&memtree->staging.extractor, &staged, stream, error);
}

static bool has_data(int fd, const char *data, size_t length) {
    char block[32768];
    for (size_t count; length; data += count, length -= count) {
        count = smaller(length, sizeof block);
        if (!read_exactly(fd, block, count) || memcmp(block, data, count) != 0)
            return false;
    }
    return true;
}

static bool add_file(MemTree *memtree, const Entry *entry, FILE *stream, Error *error) {
    Node like = node_of_entry(entry), *file = put_at(memtree, entry->path, &like, error);
    if (!file)
        return false;
    if (!memtree->similar || file->size > COMPARED_SIZE_MAX)
        return stage_file(memtree, file, stream, error);
    AUTO_FREE char *path = node_path(file);
    Digest holder = layer_holding(memtree->store, memtree->similar, path);
    AUTO_FREE char *top = store_layer_path(memtree->store, &holder);
    AUTO_CLOSE int root = open(top, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int other = open_lookalike(file, root, path);
    if (other < 0)
        return stage_file(memtree, file, stream, error);
    AUTO_FREE char *own = reallocate(nullptr, file->size + 1);
    if (fread(own, 1, file->size, stream) != file->size)
        return fail(error, "it is cut short");
    if (!has_data(other, own, file->size)) {
        AUTO_FCLOSE FILE *data = fmemopen(own, file->size, "r");
        return stage_file(memtree, file, data, error);
    }
    file->data = path_join(top, path);
    file->place = DATA_IN_LAYER;
    file->is_stand_in = true;
    return true;
}

static bool add_link(MemTree *memtree, const Entry *entry, FILE *stream, Error *error) {
    char target[PATH_MAX];
    if (!tree_read_text(stream, entry->size, target, sizeof target, true, error))
        return fail(error, "a link's target is damaged");
    Node link = node_of_entry(entry);
    link.data = target;
    Node *like = entry->kind == ENTRY_LINK ? &link : memtree_find(memtree, target, false);
    if (!like || like->kind == ENTRY_FOLDER)
        return fail(error, "it is a hard link to \"%.200s\", which is no file of the image",
                    target);
    like->is_linked = like->kind == ENTRY_FILE;
    return put_at(memtree, entry->path, like, error);
}

static bool change_existing(MemTree *memtree, const Entry *entry, Error *error) {
    Node *node = memtree_find(memtree, entry->path, false);
    if (entry->kind == ENTRY_DELETED) {
        if (node)
            node_remove(node);
        return true;
    }
    if (!node)
        return fail(error, "there is nothing to give an owner to");
    Entry same = *entry;
    same.kind = node->kind;
    Node like = node_of_entry(&same);
    node->mode = like.mode;
    node->uid = like.uid;
    node->gid = like.gid;
    return true;
}

static bool add(MemTree *memtree, const Entry *entry, FILE *stream, Error *error) {
    Node like = node_of_entry(entry);
    if (entry_is_old(entry))
        return tree_copy_data(stream, entry->size, nullptr, error);
    if (entry->kind == ENTRY_FOLDER)
        return put_at(memtree, entry->path, &like, error);
    if (entry->kind == ENTRY_FILE)
        return add_file(memtree, entry, stream, error);
    if (entry->kind == ENTRY_LINK || entry->kind == ENTRY_HARD_LINK)
        return add_link(memtree, entry, stream, error);
    if (entry->kind == ENTRY_OMITTED)
        return fail(error, "it was left out for its size");
    return change_existing(memtree, entry, error);
}

bool memtree_add(MemTree *memtree, const Entry *entry, FILE *stream, Error *error) {
    return add(memtree, entry, stream, error) || fail_within(error, "%.200s", entry->path);
}

bool memtree_add_all(MemTree *memtree, FILE *stream, Error *error) {
    Entry entry;
    int state;
    while ((state = entry_read(stream, TREE_OWNERS, &entry, error)) > 0)
        if (!memtree_add(memtree, &entry, stream, error))
            return false;
    return state == 0;
}

bool memtree_add_in_archive(MemTree *memtree, const Entry *entry, int archive, uint64_t offset,
                            Error *error) {
    Node like = node_of_entry(entry);
    like.data = (char *)entry->path;
    like.place = DATA_IN_ARCHIVE;
    like.archive = archive;
    like.offset = offset;
    return put_at(memtree, entry->path, &like, error) || fail_within(error, "%.200s", entry->path);
}

bool memtree_add_text(MemTree *memtree, const char *path, const char *text, size_t length,
                      mode_t mode, Error *error) {
    Entry entry;
    if (strlen(path) > IMAGE_PATH_MAX)
        return fail(error, "%.100s…: the path is too long", path);
    struct stat status = {.st_mode = mode, .st_size = (off_t)length, .st_mtim = {FILE_TIME, 0}};
    entry_describe(&entry, ENTRY_FILE, path, &status);
    AUTO_FCLOSE FILE *stream = length ? fmemopen((void *)text, length, "r") : nullptr;
    return memtree_add(memtree, &entry, stream, error);
}

typedef struct {
    MemTree *memtree;
    const char *path, *as;
    Chooser choose;
    void *context;
} Outside;

static bool visit_outside(WalkEntry *visit, void *context, Error *error) {
    const Outside *outside = context;
    visit->entry.uid = visit->entry.gid = 0;
    if (outside->choose && !outside->choose(visit, outside->context))
        return true;
    if (visit->entry.kind != ENTRY_FILE) {
        AUTO_FCLOSE FILE *data = visit->entry.size ? walk_entry_open(visit, error) : nullptr;
        return (data || !visit->entry.size) &&
               memtree_add(outside->memtree, &visit->entry, data, error);
    }
    const char *rest =
        *outside->as ? path_within(visit->entry.path, outside->as) : visit->entry.path;
    AUTO_FREE char *data = path_join(outside->path, rest);
    Node like = node_of_entry(&visit->entry);
    like.data = data;
    like.place = DATA_OUTSIDE;
    like.is_linked = visit->status.st_nlink > 1;
    return put_at(outside->memtree, visit->entry.path, &like, error) ||
           fail_within(error, "%.200s", visit->entry.path);
}

bool memtree_add_outside(MemTree *memtree, const char *path, const char *as, Chooser choose,
                         void *context, Error *error) {
    Outside outside = {memtree, path, as, choose, context};
    return tree_walk(AT_FDCWD, path, as, visit_outside, &outside, error);
}

/* `top` and `root` are the layer's folder, and `folder` the node that the item lies in. */
static bool add_item(MemTree *memtree, const Item *item, const char *path, const char *top,
                     int root, Node *folder, Error *error) {
    if (item->kind == ENTRY_WHITEOUT) {
        Node *hidden = node_child(folder, path_name(path));
        if (hidden)
            node_remove(hidden);
        return true;
    }
    AUTO_FREE char *file = path_join(top, path);
    char target[PATH_MAX];
    ssize_t length =
        item->kind == ENTRY_LINK ? readlinkat(root, path, target, sizeof target - 1) : 0;
    if (length < 0)
        return fail_errno(error, "can't read it");
    target[length] = '\0';
    Node like = node_of_item(item);
    like.data = item->kind == ENTRY_LINK ? target : item->kind == ENTRY_FILE ? file : nullptr;
    return memtree_put(memtree, folder, path_name(path), &like, error);
}

/* The layer has been checked, so its manifest spares a stat of each file. */
static bool add_layer(MemTree *memtree, const Digest *layer, bool as_parent, Error *error) {
    AUTO_FREE char *top = store_layer_path(memtree->store, layer);
    AUTO_CLOSE int root = layer_open_top(memtree->store, layer);
    AUTO_MANIFEST manifest = {};
    if (root < 0)
        return fail_errno(error, "%s", top);
    if (!manifest_load(memtree->store->folder, layer, &manifest) &&
        !manifest_list(root, &manifest, error))
        return false;
    store_load_digests(memtree->store, layer);
    Node *folder = memtree->root;
    for (const Item *item = manifest.items + 1; item < manifest.items + manifest.count; item++) {
        const char *path = item_path(&manifest, item);
        if (path_within(path, "proc") || (as_parent && !path_is_inherited(path)))
            continue;
        for (size_t depth = entry_path_depth(path); folder->depth > depth;)
            folder = folder->parent;
        if (!add_item(memtree, item, path, top, root, folder, error))
            return fail_within(error, "%.200s", path);
        if (item->kind == ENTRY_FOLDER)
            folder = node_child(folder, path_name(path));
    }
    return true;
}

bool memtree_load_parent(Store *store, const Digest *parent, MemTree *memtree, Error *error) {
    *memtree = memtree_empty(store);
    return add_layer(memtree, parent, true, error);
}

bool memtree_load(Store *store, const Image *image, MemTree *memtree, Error *error) {
    *memtree = memtree_empty(store);
    image_config_copy(&memtree->config, &image->config);
    AUTO(layers_free) Layers layers = {};
    image_add_layers(image, &layers);
    memtree_add_link_source(memtree, &layers.items->name);
    bool ok = true;
    if (layer_parent(store->folder, &layers.items->name, &memtree->parent))
        ok = add_layer(memtree, &memtree->parent, true, error);
    else
        memtree->parent = layers.items->name;
    for (size_t i = 0; ok && i < layers.count; i++)
        ok = add_layer(memtree, &layers.items[i].name, false, error);
    /* What upper layers have replaced or deleted does not count towards the limit. */
    memtree->bytes = node_size(memtree->root, 1);
    const Buffer *list = &image->owners;
    AUTO_FCLOSE FILE *owners = list->length ? fmemopen(list->data, list->length, "r") : nullptr;
    return (ok && (!list->length || memtree_add_all(memtree, owners, error))) ||
           fail_within(error, "the image %.12s", image->layer.hex);
}
