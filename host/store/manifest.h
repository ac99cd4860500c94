/* A manifest lists all that a layer holds, and its digest is the layer's name. The store keeps a
 * copy with each file's inode and ctime, so that a later check reads only the files where those
 * have changed. A Manifest owns its items and paths. */
#pragma once

#include "util/archive/archive.h"
#include "util/digest.h"
#include "util/map.h"
#include "util/progress.h"

typedef struct {
    uint64_t size, time;     /* of a file's data or a link's target; nanoseconds since 1970 */
    uint64_t inode, changed; /* `changed` is the ctime; neither is in the digest */
    uint64_t path;           /* its offset in `paths` */
    uint16_t kind, mode;     /* ENTRY_FOLDER, ENTRY_FILE, ENTRY_LINK or ENTRY_WHITEOUT */
    uint32_t links;
    unsigned char contents[32]; /* the digest of that data */
} Item;

/* The top folder comes first, as ".". Each folder is followed by what it holds, by name. */
typedef struct {
    Item *items;
    size_t count;
    Buffer paths;
} Manifest;

#define AUTO_MANIFEST AUTO(manifest_free) Manifest

/* A digest cache maps a file's inode, ctime and size to the digest of its contents. */
void digest_cache_add_all(Map *cache, const Manifest *manifest);
/* Keeps a file's digest, if it has one, over the making of a hard link. */
void digest_cache_carry(Map *cache, const struct stat *before, const struct stat *after);

/* Lists the tree at `root`, with no digests. */
bool manifest_list(int root, Manifest *manifest, Error *error);
/* Lists the tree at `root`, and reads the files that are not in the digest cache. It adds those
 * that have other links, so that trees which share files cost no more than one. `progress` counts
 * bytes, and may be nullptr. */
bool manifest_scan(int root, Map *cache, Progress *progress, Manifest *manifest, Error *error);
/* Whether each path still has its inode and ctime. It costs one stat for each but links, and
 * reads nothing. */
bool manifest_is_current(const Manifest *manifest, int root);
/* Reads the top folder's ctime again, since moving the folder changes it. */
void manifest_update_root(Manifest *manifest, int root);
Digest manifest_digest(const Manifest *manifest);
/* As strcmp, for the order of items: all that a folder holds comes before the folder's next name.
 */
int manifest_compare_paths(const char *first, const char *second);
/* Names the first path that is not as it was. The caller frees it. */
char *manifest_difference(const Manifest *was, const Manifest *is);

/* The latest time of an item that is not past the limit, in seconds. */
time_t manifest_newest_time(const Manifest *manifest, time_t limit);

/* A file that is missing, torn or another layer's is simply not loaded. */
bool manifest_load(int store, const Digest *layer, Manifest *manifest);
/* Its manifest_newest_time with no limit, from the start of the file alone; or 0 if not known. */
time_t manifest_peek_newest_time(int store, const Digest *layer);
void manifest_save(int store, const Digest *layer, const Manifest *manifest);
void manifest_free(Manifest *manifest);

static inline const char *item_path(const Manifest *manifest, const Item *item) {
    return manifest->paths.data + item->path;
}

/* Hashes `size` bytes of a file, and shows each block to `see` unless that is nullptr. Sets errno.
 */
bool contents_digest(int fd, uint64_t size,
                     bool (*see)(const char *data, size_t length, void *context), void *context,
                     unsigned char digest[32]);
