/* Writing a sketch out as a layer. A file that lies in the store as it should is linked, and is
 * never changed afterwards, since other layers have it too. */
#include "rootfs/image/layout.h"
#include "rootfs/image/names.h"
#include "rootfs/inputs/system_base.h"
#include "util/files.h"

#include <errno.h>

#define UNSHARED_MAX (2 * MIB)
#define DISK_BLOCK (4 * KIB)

typedef struct {
    MemTree *memtree;
    Staging staging;
    FILE *owners;
    uint64_t size, entries, owned_size;
    Map copied; /* a source file with several names, by device and inode, to its copy's path */
    uint64_t unshared; /* bytes on disk so far */
    bool shares;       /* for the entry of / that is being written */
} Sealing;

/* One folder, in the draft and in each donor that has it. */
typedef struct {
    int own, donors[DONORS_MAX];
} Folders;

static void close_folders(Folders *folders) {
    close_descriptor(&folders->own);
    for (size_t i = 0; i < DONORS_MAX; i++)
        close_descriptor(&folders->donors[i]);
}

static bool link_if_fit(const Node *node, int from, const char *name, int to) {
    struct stat status;
    return fstatat(from, name, &status, AT_SYMLINK_NOFOLLOW) == 0 && stored_as(node, &status) &&
           linkat(from, name, to, node->name, 0) == 0;
}

static bool take_from_donor(const Node *node, const Folders *folders) {
    for (size_t i = 0; i < DONORS_MAX; i++) {
        int donor = folders->donors[i];
        struct stat status;
        if (donor >= 0 && fstatat(donor, node->name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            stored_as(node, &status) && contents_match(node, donor, node->name) &&
            linkat(donor, node->name, folders->own, node->name, 0) == 0)
            return true;
    }
    return false;
}

/* Two names of a file that has to be copied become two names of one copy. */
static bool copy_file(Sealing *sealing, const Node *node, const char *path, int folder,
                      Error *error) {
    int fd = node_open(node, error);
    AUTO_FCLOSE FILE *data = fd < 0 ? NULL : fdopen(fd, "r");
    struct stat status;
    if (!data || fstat(fd, &status) < 0)
        return false;
    const uint64_t inode[] = {status.st_dev, status.st_ino};
    const char *first =
        status.st_nlink > 1 ? map_set_once(&sealing->copied, inode, sizeof inode, path) : NULL;
    if (first && link_if_fit(node, sealing->staging.root, first, folder))
        return true;
    if (!contents_store(sealing->memtree->store, node, data, folder, node->name, error))
        return fail_within(error, "%s", node->data);
    return fgetc(data) == EOF || fail(error, "%s changed while it was read", node->data);
}

static bool write_file(Sealing *sealing, const Node *node, const char *path, const Folders *folders,
                       Error *error) {
    bool may_link = node->place == DATA_STAGED || (node->place == DATA_IN_LAYER && sealing->shares);
    return (sealing->shares && node->place != DATA_IN_LAYER && take_from_donor(node, folders)) ||
           (may_link && link_if_fit(node, AT_FDCWD, node->data, folders->own)) ||
           copy_file(sealing, node, path, folders->own, error);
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
        Entry entry;
        struct stat status = {.st_mode = node->mode, .st_uid = node->uid, .st_gid = node->gid};
        entry_describe(&entry, ENTRY_OWNER, path, &status);
        tree_write_full_entry(sealing->owners, &entry);
        sealing->owned_size += size;
    }
}

static bool write_children(Sealing *sealing, const Node *folder, const Folders *folders,
                           Error *error);

static bool write_folder(Sealing *sealing, const Node *node, const Folders *above, Error *error) {
    AUTO(close_folders) Folders folders;
    for (size_t i = 0; i < DONORS_MAX; i++)
        folders.donors[i] = above->donors[i] < 0 || !node->children
                                ? -1
                                : openat(above->donors[i], node->name, FOLDER_FLAGS);
    folders.own = mkdirat(above->own, node->name, 0700) < 0
                      ? -1
                      : openat(above->own, node->name, FOLDER_FLAGS);
    if (folders.own < 0 || fchmod(folders.own, stored_mode(node)) < 0)
        return fail_errno(error, "can't write to your store");
    return write_children(sealing, node, &folders, error);
}

static bool write_children(Sealing *sealing, const Node *folder, const Folders *folders,
                           Error *error) {
    AUTO_NODES children = node_children(folder);
    for (size_t i = 0; i < children.count; i++) {
        Node *node = children.items[i];
        AUTO_FREE char *path = node_path(node);
        if (!folder->parent)
            decide_sharing(sealing, node);
        if (node->kind == ENTRY_FILE && !write_file(sealing, node, path, folders, error))
            return false;
        record(sealing, node, path);
        if (node->kind == ENTRY_FOLDER && !write_folder(sealing, node, folders, error))
            return false;
        if ((node->kind == ENTRY_LINK && symlinkat(node->data, folders->own, node->name) < 0) ||
            (node->kind != ENTRY_FILE &&
             !contents_stamp(sealing->memtree->store, node, folders->own, node->name)))
            return fail_errno(error, "can't write to your store");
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
    AUTO(close_folders) Folders top = {.own = fcntl(sealing->staging.root, F_DUPFD_CLOEXEC, 0)};
    for (size_t i = 0; i < DONORS_MAX; i++) {
        AUTO_FREE char *path = store_layer_path(memtree->store, &memtree->donors[i]);
        top.donors[i] = i < memtree->donor_count ? open(path, FOLDER_FLAGS) : -1;
    }
    return write_children(sealing, memtree->root, &top, error);
}

static bool write_records(Sealing *sealing, const Buffer *owners, Error *error) {
    const MemTree *memtree = sealing->memtree;
    AUTO_JSON *json = config_to_json(&memtree->config);
    json_set_number(json, "size", (double)sealing->size);
    json_set_number(json, "entries", (double)sealing->entries);
    json_set_number(json, "owned_size", (double)sealing->owned_size);
    AUTO_BUFFER config = {0};
    json_print_indented(&config, json);
    if (config.length > CONFIG_SIZE_MAX)
        return fail(error, "the image's variables take more than 4 MiB");
    const Buffer *parts[] = {&config, owners};
    const char *paths[] = {CONFIG_FILE, OWNERS_FILE};
    const Node *proc = node_child(memtree->root, "proc");
    int root = sealing->staging.root;
    for (size_t i = 0; i < LENGTH(parts); i++) {
        AUTO_CLOSE int fd = openat(root, paths[i], O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
        if (fd < 0 || !write_all(fd, parts[i]->data, parts[i]->length) || fchmod(fd, 0644) < 0 ||
            !contents_stamp(memtree->store, proc, root, paths[i]))
            return fail_errno(error, "can't write to your store");
    }
    return (contents_stamp(memtree->store, proc, root, "proc") && fchmod(root, 0755) == 0 &&
            contents_stamp(memtree->store, proc, root, ".")) ||
           fail_errno(error, "can't write to your store");
}

static void end_sealing(Sealing *sealing) {
    close_file(&sealing->owners);
    map_free(&sealing->copied);
    staging_discard(&sealing->staging);
}

static bool write_layer(MemTree *memtree, const Digest *recipe, Digest *name, Error *error) {
    AUTO_BUFFER owners = {0};
    AUTO(end_sealing)
    Sealing sealing = {.memtree = memtree, .owners = open_memstream(&owners.data, &owners.length)};
    if (sealing.owners &&
        !(staging_start(memtree->store, &sealing.staging, error) && write_tree(&sealing, error)))
        return false;
    if (!sealing.owners || fflush(sealing.owners) || ferror(sealing.owners))
        return fail(error, "out of memory");
    /* Now, so that what no layer has is neither counted nor written out. */
    staging_discard(&memtree->staging);
    return write_records(&sealing, &owners, error) &&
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
