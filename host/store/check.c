/* The check that a layer has the digest that names it. */
#include "store/internal.h"
#include "store/parent.h"
#include "util/files.h"

#include <time.h>

/* The manifest of about 5,000 files, which take a few milliseconds to check. */
#define LARGE_MANIFEST (512 * KIB)
#define TRUSTED_SECONDS (24 * 60 * 60)

/* A large manifest's time says when its layer last passed a check. */
static void note_passed(const Store *store, const Digest *layer, const Manifest *manifest) {
    AUTO_FREE char *listing = path_join("manifests", layer->hex);
    if (manifest->count * sizeof(Item) + manifest->paths.length >= LARGE_MANIFEST)
        utimensat(store->folder, listing, nullptr, 0);
}

static bool is_marked(const Store *store, const Digest *layer) {
    AUTO_FREE char *mark = path_join("damaged", layer->hex);
    return faccessat(store->folder, mark, F_OK, 0) == 0;
}

static bool is_large_and_trusted(const Store *store, const Digest *layer) {
    AUTO_FREE char *listing = path_join("manifests", layer->hex);
    struct stat status;
    return fstatat(store->folder, listing, &status, 0) == 0 &&
           (uint64_t)status.st_size >= LARGE_MANIFEST &&
           llabs(time(nullptr) - status.st_mtime) <= TRUSTED_SECONDS && !is_marked(store, layer);
}

/* One that has no manifest has failed a thorough check, or can't be checked quickly anyway. */
static bool has_trusted_parent(const Store *store, const Digest *layer) {
    Digest parent;
    return layer_parent(store->folder, layer, &parent) && is_large_and_trusted(store, &parent) &&
           !is_marked(store, layer) && manifest_peek_newest_time(store->folder, layer);
}

static bool check_can_wait(const Store *store, const Digest *layer) {
    if (store->defers == DEFERS_NONE ||
        (store->defers == DEFERS_LARGE && !is_large_and_trusted(store, layer) &&
         !has_trusted_parent(store, layer)))
        return false;
    AUTO_CLOSE int root = layer_open_top(store, layer);
    return root >= 0;
}

/* So that no later check of it is deferred. A quick check trusts the manifest, and would miss what
 * a thorough one has found. So then the manifest goes, and the next check reads every file too. */
void store_mark_damaged(const Store *store, const Digest *layer) {
    AUTO_FREE char *listing = path_join("manifests", layer->hex);
    AUTO_FREE char *mark = format_text("%s/damaged/%s", store->path, layer->hex);
    if (store->thorough || !folder_make_all(mark, 0700, IGNORED))
        unlinkat(store->folder, listing, 0);
}

/* The parent is neither leased nor counted as used: gc keeps it, and a pack does not need it. */
static char *check_parent(const Store *store, const Digest *parent) {
    if (map_get(&store->use->valid_parents, parent->hex))
        return nullptr;
    AUTO_MANIFEST manifest = {};
    bool is_whole = !layer_parent(store->folder, parent, &(Digest){});
    AUTO_FREE char *damage = is_whole ? store_check_layer(store, parent, &manifest) : copy_text("");
    if (!damage) {
        map_set(&store->use->valid_parents, parent->hex, "");
        return nullptr;
    }
    if (*damage)
        store_mark_damaged(store, parent);
    return *damage
               ? copy_text(damage)
               : format_text("the layer %.12s, which has most of its files, is gone", parent->hex);
}

char *store_check_layer(const Store *store, const Digest *layer, Manifest *manifest) {
    AUTO_CLOSE int root = layer_open_top(store, layer);
    if (root < 0)
        return copy_text(errno == ENOENT ? "" : strerror(errno));
    Digest parent, name;
    char *damage =
        layer_parent(store->folder, layer, &parent) ? check_parent(store, &parent) : nullptr;
    if (damage)
        return damage;
    bool listed = !store->thorough && manifest_load(store->folder, layer, manifest);
    if (listed && manifest_is_current(manifest, root)) {
        note_passed(store, layer, manifest);
        return nullptr;
    }
    AUTO_MANIFEST was = *manifest;
    Error error;
    *manifest = (Manifest){};
    digest_cache_add_all(&store->use->digests, &was);
    store_load_sharers(store, &was);
    if (!manifest_scan(root, &store->use->digests, nullptr, manifest, &error) ||
        !layer_name(store, manifest, &parent, &name, &error))
        return copy_text(error.text);
    if (same_text(name.hex, layer->hex)) {
        if (!store->use->expected)
            store_save_manifest(store, layer, manifest);
        return nullptr;
    }
    if (store->use->expected)
        return manifest_difference(store->use->expected, manifest);
    if (!listed && !manifest_load(store->folder, layer, &was))
        return copy_text("its files do not give its digest");
    return manifest_difference(&was, manifest);
}

bool store_has_layer(const Store *store, const Digest *layer) {
    store_note_use(store, layer);
    const char *checked = map_get(&store->use->checked, layer->hex);
    if (checked)
        return !*checked;
    store_lease(store, "layers", layer);
    if (check_can_wait(store, layer)) {
        strings_add(&store->use->unchecked, layer->hex);
        map_set(&store->use->checked, layer->hex, "");
        return true;
    }
    AUTO_MANIFEST manifest = {};
    AUTO_FREE char *damage = store_check_layer(store, layer, &manifest);
    if (damage && !*damage)
        return false;
    map_set(&store->use->checked, layer->hex, damage ? damage : "");
    if (!damage)
        return true;
    store_mark_damaged(store, layer);
    text_print(stderr, "trialbox: the layer %.12s in your store is damaged, and is not used: %s\n",
               layer->hex, damage);
    return false;
}

bool store_has_layers(const Store *store, const Strings *layers) {
    Digest layer;
    for (size_t i = 0; i < layers->count; i++)
        if (!digest_parse(layers->items[i], &layer) || !store_has_layer(store, &layer))
            return false;
    return true;
}

const char *store_damage(const Store *store, const Digest *layer) {
    const char *checked = map_get(&store->use->checked, layer->hex);
    return checked && *checked ? checked : nullptr;
}

void store_forget_damage(const Store *store, const Digest *layer) {
    if (store_damage(store, layer))
        map_remove(&store->use->checked, layer->hex, strlen(layer->hex));
}
