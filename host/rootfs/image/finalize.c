/* Writing a sketch out as a layer. A file that lies in the store as it should is linked, and is
 * never changed afterwards, since other layers have it too. */
#include "rootfs/image/layout.h"
#include "rootfs/image/names.h"
#include "rootfs/inputs/system_base.h"
#include "util/files.h"

#define UNSHARED_MAX (2 * MIB)
#define DISK_BLOCK (4 * KIB)

typedef struct {
    MemTree *memtree;
    Staging staging;
    Entry entry; /* the one that is being written */
    Buffer owners;
    uint64_t size, entries, owned_size;
    Map copied; /* a source file with several names, by device and inode, to its copy's path */
    uint64_t unshared; /* bytes on disk so far */
    bool shares;       /* for the entry of / that is being written */
} Sealing;

/* One folder of the tree, opened in each donor that has it, or -1. */
typedef struct {
    int in[DONORS_MAX];
} Folders;

static void close_folders(Folders *folders) {
    for (size_t i = 0; i < DONORS_MAX; i++)
        close_descriptor(&folders->in[i]);
}

/* Links to a file that has the node's size, mode and time; with `compare`, its bytes too. */
static bool link_if_same(Sealing *sealing, const Node *node, int from, const char *name,
                         bool compare) {
    struct stat status;
    Error ignored;
    return fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && stored_as(node, &status) &&
           (!compare || contents_match(node, from, name)) &&
           extractor_link(&sealing->staging.extractor, sealing->entry.path, from, name, &ignored);
}

/* Two names of a file that has to be copied become two names of one copy. */
static bool copy_file(Sealing *sealing, const Node *node, Error *error) {
    int fd = node_open(node, error);
    AUTO_FCLOSE FILE *data = fd < 0 ? NULL : fdopen(fd, "r");
    struct stat status;
    if (!data || fstat(fd, &status) < 0)
        return false;
    const uint64_t inode[] = {status.st_dev, status.st_ino};
    const char *path = sealing->entry.path;
    const char *first =
        status.st_nlink > 1 ? map_set_once(&sealing->copied, inode, sizeof inode, path) : NULL;
    if (first && link_if_same(sealing, node, sealing->staging.root, first, false))
        return true;
    if (!extractor_add(&sealing->staging.extractor, &sealing->entry, data, error))
        return fail_within(error, "%s", node->data);
    return fgetc(data) == EOF || fail(error, "%s changed while it was read", node->data);
}

static bool write_file(Sealing *sealing, const Node *node, const Folders *folders, Error *error) {
    for (size_t i = 0; sealing->shares && node->place != DATA_IN_LAYER && i < DONORS_MAX; i++)
        if (folders->in[i] >= 0 && link_if_same(sealing, node, folders->in[i], node->name, true))
            return true;
    bool may_link = node->place == DATA_STAGED || (node->place == DATA_IN_LAYER && sealing->shares);
    return (may_link && link_if_same(sealing, node, AT_FDCWD, node->data, false)) ||
           copy_file(sealing, node, error);
}

/* For anything but a file whose data is on disk. */
static bool write_from_memory(Sealing *sealing, const Node *node, const char *path, Error *error) {
    entry_of_node(&sealing->entry, node, path);
    return extractor_add_bytes(&sealing->staging.extractor, &sealing->entry, node->data, error) ||
           fail_within(error, "can't write to your store");
}

/* A sandbox sees how many links a file has, and gzip and its like refuse one that has several. So
 * the small folders of /, which is where a task keeps its own files, are not shared. */
static void decide_sharing(Sealing *sealing, const Node *top) {
    const char *system[] = {"bin", "etc", "lib", "sbin", "usr"};
    sealing->shares = true;
    for (size_t i = 0; i < LENGTH(system); i++)
        if (same_text(top->name, system[i]))
            return;
    uint64_t total = sealing->unshared + node_size(top, DISK_BLOCK);
    if (!(sealing->shares = total > UNSHARED_MAX))
        sealing->unshared = total;
}

static void record(Sealing *sealing, const Node *node, const char *path) {
    uint64_t size = node->kind == ENTRY_FILE ? node->size : 0;
    sealing->entries++;
    sealing->size += size;
    if (node->uid || node->gid || node->mode != stored_mode(node)) {
        tree_append_owner(&sealing->owners, path, node->uid, node->gid, node->mode);
        sealing->owned_size += size;
    }
}

/* proc/ is left to write_records, since what it holds is known only at the end. */
static bool write_children(Sealing *sealing, const Node *folder, const Folders *folders,
                           Error *error) {
    AUTO_NODES children = node_children(folder);
    for (size_t i = 0; i < children.count; i++) {
        const Node *node = children.items[i];
        AUTO_FREE char *path = node_path(node);
        if (!folder->parent)
            decide_sharing(sealing, node);
        record(sealing, node, path);
        entry_of_node(&sealing->entry, node, path);
        if (node->kind == ENTRY_FILE
                ? !write_file(sealing, node, folders, error)
                : !same_text(path, "proc") && !write_from_memory(sealing, node, path, error))
            return false;
        if (!node->children)
            continue;
        AUTO(close_folders) Folders inner;
        for (size_t j = 0; j < DONORS_MAX; j++)
            inner.in[j] =
                folders->in[j] < 0 ? -1 : openat(folders->in[j], node->name, FOLDER_FLAGS);
        if (!write_children(sealing, node, &inner, error))
            return false;
    }
    return true;
}

/* Mount points, and what Docker would supply at each start. */
static bool complete(MemTree *memtree, Error *error) {
    const char *mounted[] = {"dev", "proc"};
    for (size_t i = 0; i < LENGTH(mounted); i++) {
        Node *old = node_child(memtree->root, mounted[i]);
        if (old)
            node_remove(old);
        if (!memtree_make_folder(memtree, mounted[i], NULL, error))
            return false;
    }
    if (!node_child(memtree->root, "tmp")) {
        Node *tmp = memtree_make_folder(memtree, "tmp", NULL, error);
        if (!tmp)
            return false;
        tmp->mode = 01777;
    }
    const Node *etc = node_child(memtree->root, "etc");
    const Node *hosts = etc ? node_child(etc, "hosts") : NULL;
    return (etc && etc->kind != ENTRY_FOLDER) ||
           (hosts && (hosts->size || hosts->kind != ENTRY_FILE)) ||
           memtree_add_text(memtree, "etc/hosts", ETC_HOSTS, strlen(ETC_HOSTS), 0644, error);
}

/* Images with the same shell most likely have the same base, whatever they were made from. */
static bool family_of(MemTree *memtree, Digest *family) {
    Node *shell = memtree_find(memtree, "bin/sh", true);
    Error ignored;
    Hasher hasher;
    if (!shell || shell->kind != ENTRY_FILE)
        return false;
    hasher_start(&hasher);
    hasher_add_text(&hasher, "family");
    hasher_add_number(&hasher, shell->time);
    bool read = node_hash(shell, &hasher, &ignored);
    *family = hasher_finish(&hasher);
    return read;
}

static bool write_tree(Sealing *sealing, Error *error) {
    const MemTree *memtree = sealing->memtree;
    AUTO(close_folders) Folders top;
    for (size_t i = 0; i < DONORS_MAX; i++) {
        AUTO_FREE char *path = store_layer_path(memtree->store, &memtree->donors[i]);
        top.in[i] = i < memtree->donor_count ? open(path, FOLDER_FLAGS) : -1;
    }
    return write_children(sealing, memtree->root, &top, error);
}

static bool write_records(Sealing *sealing, Error *error) {
    const MemTree *memtree = sealing->memtree;
    AUTO_JSON *json = config_to_json(&memtree->config);
    json_set_number(json, "size", (double)sealing->size);
    json_set_number(json, "entries", (double)sealing->entries);
    json_set_number(json, "owned_size", (double)sealing->owned_size);
    AUTO_BUFFER config = {0};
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
                     .size = sealing->owners.length,
                     .data = sealing->owners.data}};
    return write_from_memory(sealing, proc, "proc", error) &&
           write_from_memory(sealing, &files[0], CONFIG_FILE, error) &&
           write_from_memory(sealing, &files[1], OWNERS_FILE, error) &&
           (extractor_finish(&sealing->staging.extractor) ||
            fail_errno(error, "can't write to your store"));
}

static void end_sealing(Sealing *sealing) {
    buffer_free(&sealing->owners);
    map_free(&sealing->copied);
    staging_discard(&sealing->staging);
}

static bool write_layer(MemTree *memtree, const Digest *recipe, Digest *name, Error *error) {
    AUTO(end_sealing) Sealing sealing = {.memtree = memtree};
    if (!staging_start_strict(memtree->store, &sealing.staging, 0755, error) ||
        !write_tree(&sealing, error))
        return false;
    /* Now, so that what no layer has is neither counted nor written out. */
    staging_discard(&memtree->staging);
    return write_records(&sealing, error) &&
           staging_finalize(&sealing.staging, recipe, name, error);
}

bool memtree_finalize(MemTree *memtree, const Digest *recipe, Image *image, Error *error) {
    Store *store = memtree->store;
    Digest family, relative, name;
    if (!complete(memtree, error))
        return false;
    bool has_family = family_of(memtree, &family);
    if (has_family && image_find_hint(store, &family, &relative))
        memtree_add_donor(memtree, &relative);
    return write_layer(memtree, recipe, &name, error) && store_commit(store, error) &&
           (!has_family || image_remember(store, &family, &name, error)) &&
           image_open_layer(store, &name, image, error);
}
