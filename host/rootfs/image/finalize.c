/* Writing a MemTree out as a layer. A file that the store has already, with the right mode and
 * time, is hard-linked. It is never changed afterwards, since other layers have it too. */
#include "rootfs/image/layout.h"
#include "rootfs/image/names.h"
#include "rootfs/image/parent.h"
#include "rootfs/image/unshared.h"
#include "rootfs/inputs/system_base.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/progress.h"

#define STACK_HEIGHT_MAX 32
#define TURN_WAIT_MAX (30 * SECOND)

typedef struct {
    MemTree *memtree;
    const Image *beneath; /* nullptr unless it writes the top of a stack */
    Staging staging;
    Entry entry; /* the one that is being written */
    Buffer owners;
    int last_folder; /* of the file that was last linked by its path, or -1 */
    Buffer last_folder_path;
    int sources[LINK_SOURCES_MAX]; /* the top folder of each link source, or -1 */
    uint64_t size, entries, owned_size;
    Map first_names; /* for `find_first_name` */
    Map borrowed;    /* a set: the inodes of other images' files that stand in for this one's */
    Unshared unshared;
    Progress progress;
    bool shares; /* whether the entry may link to other layers */
} LayerWriter;

/* A folder that is being gone through. Over other layers it is written only once something in it
 * is. */
typedef struct Level {
    const Node *folder;
    const Node *old; /* the same folder in the layers beneath, or nullptr */
    bool is_written;
    struct Level *above;
} Level;

/* Links to a file that has the node's size, mode and time. One that `stands_in` is another image's,
 * and serves only once: two files that are one in that image need not be in this. */
static bool link_if_same(LayerWriter *writer, const Node *node, int from, const char *name,
                         bool stands_in) {
    struct stat status;
    return fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && stored_as(node, &status) &&
           !(stands_in && map_set_once(&writer->borrowed, &status.st_ino, sizeof(ino_t), "")) &&
           staging_link(&writer->staging, writer->entry.path, from, name, &status, IGNORED);
}

/* The path at which another name of the file has been written, or nullptr. A layer's files that are
 * linked to stay one by themselves. */
static const char *find_first_name(LayerWriter *writer, const Node *node) {
    bool is_layers = node->place == DATA_IN_LAYER && !node->is_stand_in;
    struct stat status;
    if (!node->is_linked && !(is_layers && !writer->shares))
        return nullptr;
    AUTO_FREE char *identity = nullptr;
    if (!is_layers && node->place != DATA_OUTSIDE)
        identity = format_text("%ju at %s", (uintmax_t)node->offset, node->data);
    else if (lstat(node->data, &status) == 0 && (node->is_linked || status.st_nlink > 1))
        identity = format_text("%ju on %ju", (uintmax_t)status.st_ino, (uintmax_t)status.st_dev);
    return identity
               ? map_set_once(&writer->first_names, identity, strlen(identity), writer->entry.path)
               : nullptr;
}

static bool copy_file(LayerWriter *writer, const Node *node, Error *error) {
    int fd = node_open(node, error);
    AUTO_FCLOSE FILE *data = fd < 0 ? nullptr : fdopen(fd, "r");
    if (!data)
        return false;
    if (!extractor_add(&writer->staging.extractor, &writer->entry, data, error))
        return fail_within(error, "%s", node->data);
    return node->place == DATA_IN_ARCHIVE || fgetc(data) == EOF ||
           fail(error, "%s changed while it was read", node->data);
}

static bool link_to_source(LayerWriter *writer, const Node *node, size_t source) {
    AUTO_FREE char *parent = path_parent(writer->entry.path);
    AUTO_CLOSE int folder = open_beneath(writer->sources[source], parent, O_PATH | O_DIRECTORY);
    AUTO_CLOSE int twin = open_lookalike(node, folder, node->name);
    AUTO_CLOSE int own = twin < 0 ? -1 : node_open(node, IGNORED);
    if (own < 0 || !files_have_same_data(own, twin, node->size))
        return false;
    store_load_digests(writer->memtree->store, &writer->memtree->link_sources[source]);
    return link_if_same(writer, node, folder, node->name, true);
}

/* Neighbours mostly come from one folder, which spares the kernel the whole path of each. */
static bool link_to_data(LayerWriter *writer, const Node *node) {
    const char *name = path_name(node->data);
    size_t length = (size_t)(name - node->data);
    Buffer *last = &writer->last_folder_path;
    if (last->length != length || memcmp(buffer_text(last), node->data, length) != 0) {
        buffer_resize(last, 0);
        buffer_add(last, node->data, length);
        close_descriptor(&writer->last_folder);
        writer->last_folder = open(last->data, O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    return link_if_same(writer, node, writer->last_folder, name, node->is_stand_in);
}

static bool write_file(LayerWriter *writer, const Node *node, Error *error) {
    const char *first = find_first_name(writer, node);
    if (first && link_if_same(writer, node, writer->staging.root, first, false))
        return true;
    for (size_t i = 0; writer->shares && node->place != DATA_IN_LAYER && i < LINK_SOURCES_MAX; i++)
        if (writer->sources[i] >= 0 && link_to_source(writer, node, i))
            return true;
    bool may_link = node->place == DATA_STAGED || (node->place == DATA_IN_LAYER && writer->shares);
    return (may_link && link_to_data(writer, node)) || copy_file(writer, node, error);
}

/* For anything but a file whose data is on disk. */
static bool write_from_memory(LayerWriter *writer, const Node *node, const char *path,
                              Error *error) {
    entry_of_node(&writer->entry, node, path);
    return extractor_add_bytes(&writer->staging.extractor, &writer->entry, node->data, error) ||
           fail_within(error, "can't write to your store");
}

static uint64_t size_on_disk(const void *node) {
    return node_size(node, DISK_BLOCK);
}

static void count_and_list_owner(LayerWriter *writer, const Node *node, const char *path) {
    uint64_t size = node->kind == ENTRY_FILE ? node->size : 0;
    writer->progress.done = ++writer->entries;
    writer->size += size;
    if (node->uid || node->gid || node->mode != stored_mode(node)) {
        tree_append_owner(&writer->owners, path, node->uid, node->gid, node->mode);
        writer->owned_size += size;
    }
}

static bool write_folders(LayerWriter *writer, Level *level, Error *error) {
    if (level->is_written)
        return true;
    level->is_written = true;
    AUTO_FREE char *path = node_path(level->folder);
    return write_folders(writer, level->above, error) &&
           write_from_memory(writer, level->folder, path, error);
}

static bool has_other_names(const Node *file) {
    struct stat status;
    return lstat(file->data, &status) < 0 || status.st_nlink > 1;
}

/* Owners do not count, since the top layer lists them all. */
static bool is_unchanged(const LayerWriter *writer, const Node *node, const Node *old) {
    if (!old || old->kind != node->kind || stored_mode(old) != stored_mode(node) ||
        old->time != node->time)
        return false;
    if (node->kind == ENTRY_FILE && (node->place != DATA_IN_LAYER || node->is_linked ||
                                     (!writer->shares && has_other_names(old))))
        return false;
    return node->kind == ENTRY_FOLDER || same_text(old->data, node->data);
}

static bool write_whiteouts(LayerWriter *writer, Level *level, Error *error) {
    const Map *children = level->old ? level->old->children : nullptr;
    for (size_t i = 0; children && i < children->count; i++) {
        const Node *old = children->entries[i].value;
        if (node_child(level->folder, old->name))
            continue;
        AUTO_FREE char *path = node_path(old);
        if (!write_folders(writer, level, error) ||
            !write_from_memory(writer, &(Node){.kind = ENTRY_WHITEOUT}, path, error))
            return false;
    }
    return true;
}

/* proc/ is left to write_metadata, since what it holds is known only at the end. */
static bool write_node(LayerWriter *writer, Level *level, const Node *node, const char *path,
                       Error *error) {
    if (!write_folders(writer, level, error))
        return false;
    if (node->kind != ENTRY_FILE)
        return same_text(path, "proc") || write_from_memory(writer, node, path, error);
    entry_of_node(&writer->entry, node, path);
    return write_file(writer, node, error);
}

/* Even over a parent, an image has its own repos and its own copies of the unshared files. */
static bool is_written_anyway(const LayerWriter *writer, const Node *node) {
    return *writer->staging.parent.hex &&
           (node_is_repo(node->parent) || (node->kind == ENTRY_FILE && !writer->shares));
}

static bool write_children(LayerWriter *writer, Level *level, Error *error) {
    AUTO_NODES children = node_children(level->folder);
    for (size_t i = 0; i < children.count; i++) {
        const Node *node = children.items[i];
        AUTO_FREE char *path = node_path(node);
        writer->shares = !unshared_takes(&writer->unshared, path, size_on_disk, node);
        const Node *old = level->old && !is_written_anyway(writer, node)
                              ? node_child(level->old, node->name)
                              : nullptr;
        count_and_list_owner(writer, node, path);
        bool has_changed = !is_unchanged(writer, node, old);
        if (has_changed && !write_node(writer, level, node, path, error))
            return false;
        if (node->kind == ENTRY_FOLDER &&
            !write_children(writer, &(Level){node, old, has_changed, level}, error))
            return false;
    }
    return write_whiteouts(writer, level, error);
}

/* Mount points, and what Docker would supply at each start. */
static bool add_skeleton(MemTree *memtree, Error *error) {
    const char *mounted[] = {"dev", "proc"};
    for (size_t i = 0; i < LENGTH(mounted); i++) {
        Node *old = node_child(memtree->root, mounted[i]);
        if (old)
            node_remove(old);
        if (!memtree_make_folder(memtree, mounted[i], nullptr, error))
            return false;
    }
    if (!node_child(memtree->root, "tmp")) {
        Node *tmp = memtree_make_folder(memtree, "tmp", nullptr, error);
        if (!tmp)
            return false;
        tmp->mode = 01777;
    }
    const Node *etc = node_child(memtree->root, "etc");
    const Node *hosts = etc ? node_child(etc, "hosts") : nullptr;
    return (etc && etc->kind != ENTRY_FOLDER) ||
           (hosts && (hosts->size || hosts->kind != ENTRY_FILE)) ||
           memtree_add_text(memtree, "etc/hosts", ETC_HOSTS, strlen(ETC_HOSTS), 0644, error);
}

/* Images with the same shell most likely have the same base, whatever they were made from. This
 * cache key leads to the latest of them, or to the cached OCI layers of one. */
static bool find_family(MemTree *memtree, Digest *family) {
    const Node *shell = memtree_find(memtree, "bin/sh", true);
    if (!shell || shell->kind != ENTRY_FILE)
        return false;
    Hasher hasher = hasher_of("family");
    hasher_add_number(&hasher, shell->time);
    hasher_add_number(&hasher, shell->size);
    *family = hasher_finish(&hasher);
    return true;
}

static bool find_latest(const Store *store, const Digest *family, Digest *layer) {
    return store_read_link(store, "recipes", family->hex, layer);
}

static bool write_tree(LayerWriter *writer, Error *error) {
    MemTree *memtree = writer->memtree;
    AUTO_MEMTREE old = {};
    if (!writer->beneath && memtree_extends_parent(memtree, &old))
        writer->staging.parent = memtree->parent;
    if (writer->beneath && *writer->beneath->layer.hex &&
        !memtree_load(memtree->store, writer->beneath, &old, error))
        return false;
    for (size_t i = 0; i < LINK_SOURCES_MAX; i++) {
        AUTO_FREE char *path = store_layer_path(memtree->store, &memtree->link_sources[i]);
        writer->sources[i] = i < memtree->link_source_count ? open(path, FOLDER_FLAGS) : -1;
    }
    bool ok = write_children(writer, &(Level){memtree->root, old.root, .is_written = true}, error);
    for (size_t i = 0; i < LINK_SOURCES_MAX; i++)
        close_descriptor(&writer->sources[i]);
    return ok;
}

static void list_layers(const Image *image, cJSON *names) {
    AUTO(layers_free) Layers layers = {};
    if (*image->layer.hex)
        image_add_layers(image, &layers);
    for (size_t i = 0; i < layers.count; i++)
        cJSON_AddItemToArray(names, cJSON_CreateString(layers.items[i].name.hex));
}

static bool write_metadata(LayerWriter *writer, Error *error) {
    const MemTree *memtree = writer->memtree;
    AUTO_JSON *json = config_to_json(&memtree->config);
    json_set_number(json, "size", (double)writer->size);
    json_set_number(json, "entries", (double)writer->entries);
    json_set_number(json, "owned_size", (double)writer->owned_size);
    if (writer->beneath)
        list_layers(writer->beneath, cJSON_AddArrayToObject(json, "beneath"));
    AUTO_BUFFER config = {};
    json_print_indented(&config, json);
    if (config.length > CONFIG_SIZE_MAX)
        return fail(error, "the image's variables take more than 4 MiB");
    const Node *proc = node_child(memtree->root, "proc");
    Node files[] = {{.kind = ENTRY_FILE,
                     .mode = 0644,
                     .time = proc->time,
                     .size = config.length,
                     .data = config.data},
                    {.kind = ENTRY_FILE,
                     .mode = 0644,
                     .time = proc->time,
                     .size = writer->owners.length,
                     .data = writer->owners.data}};
    return write_from_memory(writer, proc, "proc", error) &&
           write_from_memory(writer, &files[0], writer->beneath ? STACK_FILE : CONFIG_FILE,
                             error) &&
           write_from_memory(writer, &files[1], OWNERS_FILE, error) &&
           (extractor_finish(&writer->staging.extractor) ||
            fail_errno(error, "can't write to your store"));
}

static void writer_free(LayerWriter *writer) {
    progress_end(&writer->progress);
    buffer_free(&writer->owners);
    buffer_free(&writer->last_folder_path);
    close_descriptor(&writer->last_folder);
    map_free(&writer->first_names);
    map_free(&writer->borrowed);
    staging_discard(&writer->staging);
}

static bool write_layer(MemTree *memtree, const Image *beneath, const Digest *cache_key,
                        Digest *name, Error *error) {
    AUTO(writer_free)
    LayerWriter writer = {.memtree = memtree, .beneath = beneath, .last_folder = -1};
    progress_start(&writer.progress, PROGRESS_ITEMS, memtree->entries, "writing the image");
    if (!staging_start_strict(memtree->store, &writer.staging, 0755, error) ||
        !write_tree(&writer, error))
        return false;
    /* The files that the layer did not take go now, so that the commit neither counts nor flushes
     * them. */
    staging_discard(&memtree->staging);
    return write_metadata(&writer, error) &&
           staging_finalize(&writer.staging, cache_key, name, error) &&
           store_commit(memtree->store, error);
}

/* A new link to a file moves its ctime, after which a process that is linking it too would have to
 * read it. So a family's images are written in turn, each with the digests of the one before. */
static bool write_in_turn(MemTree *memtree, const Image *beneath, const Digest *cache_key,
                          Digest *name, Error *error) {
    Digest family, latest;
    if (!find_family(memtree, &family))
        return write_layer(memtree, beneath, cache_key, name, error);
    AUTO_TURN turn = store_take_turn(memtree->store, &family, clock_now() + TURN_WAIT_MAX);
    if (find_latest(memtree->store, &family, &latest)) {
        memtree_add_link_source(memtree, &latest);
        store_load_digests(memtree->store, &latest);
    }
    return write_layer(memtree, beneath, cache_key, name, error) &&
           image_remember(memtree->store, &family, name, error);
}

bool memtree_finalize(MemTree *memtree, const Digest *cache_key, Image *image, Error *error) {
    Digest name;
    return add_skeleton(memtree, error) &&
           write_in_turn(memtree, nullptr, cache_key, &name, error) &&
           image_open_layer(memtree->store, &name, image, error);
}

bool memtree_finalize_stack(MemTree *memtree, const Image *beneath, const Digest *cache_key,
                            Image *image, Error *error) {
    if (!*beneath->layer.hex || beneath->stack.count >= STACK_HEIGHT_MAX)
        return memtree_finalize(memtree, cache_key, image, error);
    Digest own_key = cache_key ? stack_cache_key(cache_key) : (Digest){}, family, latest, name;
    if (find_family(memtree, &family) && find_latest(memtree->store, &family, &latest))
        memtree_add_link_source(memtree, &latest);
    return add_skeleton(memtree, error) &&
           write_layer(memtree, beneath, cache_key ? &own_key : nullptr, &name, error) &&
           stack_open(memtree->store, &name, image, error);
}

bool memtree_finalize_bare(MemTree *memtree, const Digest *cache_key, Image *image, Error *error) {
    Digest own_key = stack_cache_key(cache_key), name;
    return memtree_make_folder(memtree, "proc", nullptr, error) &&
           write_in_turn(memtree, &(Image){}, &own_key, &name, error) &&
           stack_open(memtree->store, &name, image, error);
}
