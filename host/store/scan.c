/* From a tree on the disk to its manifest. */
#include "store/manifest.h"
#include "util/files.h"
#include "util/parallel.h"

#include <sodium/core.h>

#define BLOCK_SIZE (128 << 10)
#define STATS_PER_BATCH 2048
#define FILES_WORTH_OPENING 12

static uint64_t nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * 1000000000 + (uint64_t)time.tv_nsec;
}

typedef struct {
    uint64_t inode, changed, size;
} CacheKey;

static void digest_cache_add(Map *cache, const Item *item) {
    CacheKey key = {item->inode, item->changed, item->size};
    if (!map_lookup(cache, &key, sizeof key))
        map_put(cache, &key, sizeof key, item->contents, sizeof item->contents);
}

void digest_cache_add_all(Map *cache, const Manifest *manifest) {
    for (size_t i = 0; i < manifest->count; i++)
        if (manifest->items[i].kind == ENTRY_FILE)
            digest_cache_add(cache, &manifest->items[i]);
}

static CacheKey key_of(const struct stat *status) {
    return (CacheKey){status->st_ino, nanoseconds(status->st_ctim), (uint64_t)status->st_size};
}

void digest_cache_carry(Map *cache, const struct stat *before, const struct stat *after) {
    CacheKey old = key_of(before), new = key_of(after);
    const void *known = map_lookup(cache, &old, sizeof old);
    if (known && old.inode == new.inode && old.size == new.size &&
        nanoseconds(before->st_mtim) == nanoseconds(after->st_mtim) &&
        !map_lookup(cache, &new, sizeof new))
        map_put(cache, &new, sizeof new, known, sizeof(Item){}.contents);
}

bool contents_digest(int fd, uint64_t size,
                     bool (*see)(const char *data, size_t length, void *context), void *context,
                     unsigned char digest[32]) {
    AUTO_FREE char *block = reallocate(nullptr, smaller(size, BLOCK_SIZE) + 1);
    /* Picks the processor's fastest code. */
    if (sodium_init() < 0)
        return false;
    Hasher hasher = hasher_new();
    for (size_t count; size; size -= count) {
        count = smaller(size, BLOCK_SIZE);
        if (!read_exactly(fd, block, count) || (see && !see(block, count, context)))
            return false;
        hasher_add(&hasher, block, count);
    }
    return crypto_generichash_final(&hasher, digest, 32) == 0;
}

static bool list_entry(WalkEntry *visit, void *context, Error *) {
    Manifest *manifest = context;
    const Entry *entry = &visit->entry;
    *APPEND(manifest->items, manifest->count) =
        (Item){.size = entry->size,
               .time = entry->time,
               .inode = visit->status.st_ino,
               .changed = nanoseconds(visit->status.st_ctim),
               .path = manifest->paths.length,
               .kind = entry->kind,
               .mode = entry->mode | entry->set_id,
               .links = visit->status.st_nlink};
    buffer_add(&manifest->paths, entry->path, strlen(entry->path) + 1);
    return true;
}

/* The top folder is listed with no time, which is no part of a layer's digest. */
bool manifest_list(int root, Manifest *manifest, Error *error) {
    WalkEntry top;
    if (fstat(root, &top.status) < 0)
        return fail_errno(error, ".");
    entry_describe(&top.entry, ENTRY_FOLDER, ".", &top.status);
    top.entry.time = 0;
    return list_entry(&top, manifest, error) &&
           tree_walk_in_mode(WALK_LAYER, root, ".", "", list_entry, manifest, error);
}

typedef struct {
    const Manifest *manifest;
    int root;
    const Map *cache;
    int *failures; /* an errno for each item */
    Progress *progress;
} Scan;

static bool count_block(const char *, size_t length, void *progress) {
    progress_add(progress, length);
    return true;
}

static bool hash_data(const Scan *scan, Item *item) {
    const char *path = item_path(scan->manifest, item);
    if (item->kind == ENTRY_LINK) {
        char target[PATH_MAX];
        ssize_t length = readlinkat(scan->root, path, target, sizeof target);
        return length >= 0 &&
               crypto_generichash(item->contents, sizeof item->contents, (unsigned char *)target,
                                  (size_t)length, nullptr, 0) == 0;
    }
    CacheKey key = {item->inode, item->changed, item->size};
    const void *known = map_lookup(scan->cache, &key, sizeof key);
    if (known) {
        progress_add(scan->progress, item->size);
        return memcpy(item->contents, known, sizeof item->contents);
    }
    AUTO_CLOSE int fd = openat(scan->root, path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && contents_digest(fd, item->size, count_block, scan->progress, item->contents);
}

static bool hash_item(size_t index, void *context) {
    const Scan *scan = context;
    Item *item = &scan->manifest->items[index];
    if (!item->size || hash_data(scan, item))
        return true;
    scan->failures[index] = errno ? errno : EIO;
    return false;
}

bool manifest_scan(int root, Map *cache, Progress *progress, Manifest *manifest, Error *error) {
    if (!manifest_list(root, manifest, error))
        return false;
    for (size_t i = 0; progress && i < manifest->count; i++)
        progress->total += manifest->items[i].size;
    AUTO_FREE int *failures = allocate(manifest->count, sizeof(int));
    parallel_for(manifest->count, 8, hash_item, &(Scan){manifest, root, cache, failures, progress});
    for (size_t i = 0; i < manifest->count; i++)
        if ((errno = failures[i]))
            return fail_errno(error, "%s", item_path(manifest, &manifest->items[i]));
    for (const Item *item = manifest->items; item < manifest->items + manifest->count; item++)
        if (item->kind == ENTRY_FILE && item->links > 1)
            digest_cache_add(cache, item);
    return true;
}

static bool item_is_current(const Item *item, int folder, const char *name) {
    struct stat status;
    return fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
           status.st_ino == item->inode && nanoseconds(status.st_ctim) == item->changed &&
           (item->kind != ENTRY_FILE || (uint64_t)status.st_size == item->size);
}

static bool starts_long_run(const Manifest *manifest, size_t index, size_t folder_length) {
    size_t last = index + FILES_WORTH_OPENING - 1;
    const char *path = item_path(manifest, &manifest->items[index]);
    return last < manifest->count && manifest->items[last].kind == ENTRY_FILE &&
           strncmp(path, item_path(manifest, &manifest->items[last]), folder_length) == 0;
}

/* A folder's ctime changes whenever a name is added or removed, so no folder needs to be listed. A
 * link can't be changed without being replaced, so links need no stat. A folder with many files is
 * opened, to spare the kernel the whole path of each. */
static bool batch_is_current(size_t batch, void *context) {
    const Scan *scan = context;
    const Manifest *manifest = scan->manifest;
    AUTO_CLOSE int folder = -1;
    const char *opened = "";
    size_t opened_length = 0, first = batch * STATS_PER_BATCH;
    for (size_t i = first; i < smaller(first + STATS_PER_BATCH, manifest->count); i++) {
        const Item *item = &manifest->items[i];
        if (item->kind == ENTRY_LINK)
            continue;
        const char *path = item_path(manifest, item);
        size_t length = (size_t)(path_name(path) - path);
        if (strncmp(path, opened, opened_length) != 0)
            opened_length = 0;
        if (length > opened_length && starts_long_run(manifest, i, length)) {
            AUTO_FREE char *parent = path_parent(path);
            close_descriptor(&folder);
            folder = openat(scan->root, parent, O_PATH | O_DIRECTORY | O_CLOEXEC);
            opened = path;
            opened_length = length;
        }
        if (!item_is_current(item, opened_length ? folder : scan->root, path + opened_length))
            return false;
    }
    return true;
}

bool manifest_is_current(const Manifest *manifest, int root) {
    return parallel_for((manifest->count + STATS_PER_BATCH - 1) / STATS_PER_BATCH, 1,
                        batch_is_current, &(Scan){.manifest = manifest, .root = root});
}

void manifest_update_root(Manifest *manifest, int root) {
    struct stat status;
    if (fstat(root, &status) == 0)
        manifest->items->changed = nanoseconds(status.st_ctim);
}
