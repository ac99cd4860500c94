/* Manifests as digests, and as files of the store. */
#include "store/manifest.h"

#include "store/parent.h"
#include "util/files.h"

#include <zlib.h>

#define NANOSECONDS 1000000000

/* The items and then the paths follow, as they lie in memory. */
typedef struct {
    char layer[64];
    uint32_t item_size;
    uint32_t newest; /* the latest time of an item, in seconds; 0 in a file of trialbox 0.1 */
    uint64_t count, paths_length, checksum;
} Header;

Digest manifest_digest(const Manifest *manifest) {
    Hasher hasher = hasher_of("layer 1");
    for (const Item *item = manifest->items; item < manifest->items + manifest->count; item++) {
        hasher_add_text(&hasher, item_path(manifest, item));
        hasher_add_number(&hasher, (uint64_t)item->kind << 16 | item->mode);
        hasher_add_number(&hasher, item->size);
        hasher_add_number(&hasher, item->time);
        hasher_add(&hasher, item->contents, sizeof item->contents);
    }
    return hasher_finish(&hasher);
}

int manifest_compare_paths(const char *first, const char *second) {
    while (*first && *first == *second) {
        first++;
        second++;
    }
    if (*first && *second && (*first == '/' || *second == '/'))
        return *first == '/' ? -1 : 1;
    return strcmp(first, second);
}

static bool has_path(const Manifest *manifest, const char *path) {
    for (size_t i = 0; i < manifest->count; i++)
        if (same_text(item_path(manifest, &manifest->items[i]), path))
            return true;
    return false;
}

/* A folder's time changes when a file is added or deleted. So a changed time is named only if
 * nothing else differs. */
char *manifest_difference(const Manifest *was, const Manifest *is) {
    const char *touched = ".";
    size_t i = 0;
    for (; i < was->count && i < is->count; i++) {
        const Item *a = &was->items[i], *b = &is->items[i];
        if (!same_text(item_path(was, a), item_path(is, b)))
            break;
        if (a->kind != b->kind || a->mode != b->mode || a->size != b->size ||
            memcmp(a->contents, b->contents, sizeof a->contents) != 0)
            return format_text("%s was changed", item_path(is, b));
        if (a->time != b->time)
            touched = item_path(is, b);
    }
    if (i < is->count && !has_path(was, item_path(is, &is->items[i])))
        return format_text("%s was added", item_path(is, &is->items[i]));
    return i < was->count ? format_text("%s was deleted", item_path(was, &was->items[i]))
                          : format_text("%s has another time", touched);
}

/* It covers the parent's name, so that a manifest does not vouch for a layer that has lost it. */
static uint64_t checksum_of(int store, const Digest *layer, const Manifest *manifest) {
    Digest parent;
    layer_parent(store, layer, &parent);
    uLong sum = crc32_z(0, (const Bytef *)parent.hex, strlen(parent.hex));
    sum = crc32_z(sum, (const Bytef *)manifest->items, manifest->count * sizeof(Item));
    return crc32_z(sum, (const Bytef *)manifest->paths.data, manifest->paths.length);
}

time_t manifest_newest_time(const Manifest *manifest, time_t limit) {
    time_t newest = 0;
    for (size_t i = 0; i < manifest->count; i++) {
        time_t changed = (time_t)(manifest->items[i].time / NANOSECONDS);
        if (changed > newest && changed <= limit)
            newest = changed;
    }
    return newest;
}

static bool read_header(int store, const Digest *layer, int *fd, Header *header) {
    AUTO_FREE char *path = format_text("manifests/%s", layer->hex);
    *fd = openat(store, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return *fd >= 0 && read_exactly(*fd, header, sizeof *header) &&
           memcmp(header->layer, layer->hex, sizeof header->layer) == 0;
}

time_t manifest_peek_newest_time(int store, const Digest *layer) {
    AUTO_CLOSE int fd = -1;
    Header header;
    return read_header(store, layer, &fd, &header) ? header.newest : 0;
}

bool manifest_load(int store, const Digest *layer, Manifest *manifest) {
    AUTO_CLOSE int fd = -1;
    Header header;
    struct stat status;
    if (!read_header(store, layer, &fd, &header) || fstat(fd, &status) < 0)
        return false;
    uint64_t rest = (uint64_t)status.st_size - sizeof header;
    if (header.item_size != sizeof(Item) || !header.count || header.count > rest / sizeof(Item) ||
        header.paths_length != rest - header.count * sizeof(Item))
        return false;
    manifest->count = header.count;
    manifest->items = reallocate(nullptr, header.count * sizeof(Item));
    bool ok = read_exactly(fd, manifest->items, header.count * sizeof(Item)) &&
              read_exactly(fd, buffer_reserve(&manifest->paths, header.paths_length),
                           header.paths_length);
    buffer_resize(&manifest->paths, ok ? header.paths_length : 0);
    for (size_t i = 0; ok && i < manifest->count; i++)
        ok = manifest->items[i].path < header.paths_length;
    if (ok && checksum_of(store, layer, manifest) == header.checksum)
        return true;
    manifest_free(manifest);
    return false;
}

/* There is no need to flush: a reader finds a half-written file by its checksum. */
void manifest_save(int store, const Digest *layer, const Manifest *manifest) {
    AUTO_FREE char *path = format_text("manifests/%s", layer->hex);
    mkdirat(store, "manifests", 0700);
    unlinkat(store, path, 0);
    AUTO_CLOSE int fd = openat(store, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    Header header = {"",
                     sizeof(Item),
                     (uint32_t)manifest_newest_time(manifest, UINT32_MAX),
                     manifest->count,
                     manifest->paths.length,
                     checksum_of(store, layer, manifest)};
    memcpy(header.layer, layer->hex, sizeof header.layer);
    if (fd >= 0 && write_all(fd, &header, sizeof header) &&
        write_all(fd, manifest->items, manifest->count * sizeof(Item)))
        write_all(fd, manifest->paths.data, manifest->paths.length);
}

void manifest_free(Manifest *manifest) {
    free(manifest->items);
    buffer_free(&manifest->paths);
    *manifest = (Manifest){};
}
