/* Sparing the reading of files that layers share.
 *
 * A new hard link moves a file's ctime, so the manifests of all other layers with that file no
 * longer vouch for it. The newest one does. To find that, a sample of the shared inodes each have a
 * cache link to the layer whose manifest was saved last. It is only a hint: a digest is still taken
 * for nothing but the same inode, ctime and size. */
#include "store/internal.h"
#include "store/parent.h"
#include "store/staging.h"
#include "util/files.h"

#define SAMPLE_BITS 8 /* one inode in 256 */
#define LARGE_FILE (4 * MIB)

static bool is_in_sample(const Item *item) {
    uint64_t mixed = item->inode * UINT64_C(0x9e3779b97f4a7c15);
    return item->kind == ENTRY_FILE && (item->size >= LARGE_FILE || !(mixed >> (64 - SAMPLE_BITS)));
}

static Digest hint_key(const Item *item) {
    Hasher hasher = hasher_of("inode");
    hasher_add_number(&hasher, item->inode);
    return hasher_finish(&hasher);
}

void store_save_manifest(const Store *store, const Digest *layer, const Manifest *manifest) {
    manifest_save(store->folder, layer, manifest);
    AUTO_FREE char *target = path_join("../layers", layer->hex);
    for (const Item *item = manifest->items; item < manifest->items + manifest->count; item++) {
        if (item->links == 1 || !is_in_sample(item))
            continue;
        AUTO_FREE char *hint = path_join("recipes", hint_key(item).hex);
        unlinkat(store->folder, hint, 0);
        if (symlinkat(target, store->folder, hint) < 0 && errno != EEXIST)
            return;
    }
}

/* Returns false for a manifest that this Store has loaded before, or that can't be loaded. */
static bool load_once(const Store *store, const Digest *layer, Manifest *manifest) {
    if (map_set_once(&store->use->loaded, layer->hex, strlen(layer->hex), "") ||
        !manifest_load(store->folder, layer, manifest))
        return false;
    digest_cache_add_all(&store->use->digests, manifest);
    return true;
}

void store_load_sharers(const Store *store, const Manifest *manifest) {
    for (const Item *item = manifest->items; item < manifest->items + manifest->count; item++) {
        AUTO_MANIFEST newest = {};
        Digest sharer;
        if (is_in_sample(item) && store_read_link(store, "recipes", hint_key(item).hex, &sharer))
            load_once(store, &sharer, &newest);
    }
}

void store_load_digests(const Store *store, const Digest *layer) {
    AUTO_MANIFEST manifest = {};
    Digest parent;
    if (!load_once(store, layer, &manifest))
        return;
    store_load_sharers(store, &manifest);
    if (layer_parent(store->folder, layer, &parent))
        store_load_digests(store, &parent);
}

bool staging_link(Staging *staging, const char *path, int from, const char *name,
                  const struct stat *before, Error *error) {
    struct stat after;
    if (!extractor_link(&staging->extractor, path, from, name, error))
        return false;
    if (fstatat(staging->extractor.parent, path_name(path), &after, AT_SYMLINK_NOFOLLOW) == 0)
        digest_cache_carry(&staging->store->use->digests, before, &after);
    return true;
}
