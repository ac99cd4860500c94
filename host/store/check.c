/* The check that a layer has the digest that names it. */
#include "store/internal.h"
#include "util/files.h"

char *store_check_layer(const Store *store, const Digest *layer, Manifest *manifest) {
    AUTO_CLOSE int root = layer_open_top(store, layer);
    if (root < 0)
        return copy_text(errno == ENOENT ? "" : strerror(errno));
    bool listed = !store->thorough && manifest_load(store->folder, layer, manifest);
    if (listed && manifest_is_current(manifest, root))
        return nullptr;
    AUTO_MANIFEST was = *manifest;
    Error error;
    *manifest = (Manifest){};
    digest_cache_add_all(&store->use->digests, &was);
    store_recall_sharers(store, &was);
    if (!manifest_scan(root, &store->use->digests, manifest, &error))
        return copy_text(error.text);
    if (same_text(manifest_digest(manifest).hex, layer->hex)) {
        store_save_manifest(store, layer, manifest);
        return nullptr;
    }
    if (!listed && !manifest_load(store->folder, layer, &was))
        return copy_text("its files do not give its digest");
    return manifest_difference(&was, manifest);
}

bool store_has_layer(const Store *store, const Digest *layer) {
    const char *checked = map_get(&store->use->checked, layer->hex);
    if (checked)
        return !*checked;
    store_lease(store, "layers", layer);
    AUTO_MANIFEST manifest = {};
    AUTO_FREE char *damage = store_check_layer(store, layer, &manifest);
    if (damage && !*damage)
        return false;
    map_set(&store->use->checked, layer->hex, damage ? damage : "");
    if (damage)
        text_print(stderr,
                   "trialbox: the layer %.12s in your store is damaged, and is not used: %s\n",
                   layer->hex, damage);
    /* A quick check trusts the manifest, and would miss this damage. So the manifest goes, and the
     * next check reads every file too. */
    AUTO_FREE char *listing = format_text("manifests/%s", layer->hex);
    if (damage && store->thorough)
        unlinkat(store->folder, listing, 0);
    return !damage;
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
