#include "store/gc.h"

#include "site/store_size.h"
#include "store/gc_roots.h"
#include "store/internal.h"
#include "util/files.h"

static void add_entries(StringMap *entries, const cJSON *gc_root) {
    JSON_EACH (entry, json_get(gc_root, "entries"))
        if (cJSON_IsString(entry))
            map_set(entries, entry->valuestring, "");
}

bool gc_claim_run(Gc *gc, const char *id, Error *error) {
    Digest run;
    return !digest_parse(id, &run) || store_lock(gc->store, &run, F_WRLCK) ||
           fail(error, "it is still running, or a command is using it");
}

void gc_add_run(Gc *gc, const char *id, const cJSON *gc_root) {
    if (!gc_root)
        return;
    map_set(&gc->forgotten, id, "");
    add_entries(&gc->candidates, gc_root);
    gc_add_experiment(gc, json_text(gc_root, "file", ""));
}

void gc_add_experiment(Gc *gc, const char *file) {
    map_set(&gc->files, file, "");
}

static const char *const *const entry_folders =
    ARGV("layers", "damaged", "mirrors", "proofs", "remote");

bool gc_add_everything(Gc *gc, Error *error) {
    for (const char *const *folder = entry_folders; *folder; folder++) {
        AUTO_STRINGS names = {};
        if (!store_list(gc->store, *folder, &names, error))
            return false;
        for (size_t i = 0; i < names.count; i++) {
            AUTO_FREE char *entry = path_join(*folder, names.items[i]);
            map_set(&gc->candidates, entry, "");
        }
    }
    AUTO_JSON *gc_roots = store_read_roots(gc->store, EXPERIMENT_ROOTS, error);
    JSON_EACH (gc_root, gc_roots)
        gc_add_experiment(gc, json_text(gc_root, "file", ""));
    return gc_roots;
}

/* `needed` gets entries, and `kept_files` the experiments that still have a run. */
static bool find_needs(const Gc *gc, StringMap *needed, StringMap *kept_files, Error *error) {
    AUTO_JSON *runs = store_read_roots(gc->store, RUN_ROOTS, error);
    AUTO_STRINGS images = {};
    if (!runs || !store_list(gc->store, "images", &images, error))
        return false;
    JSON_EACH (gc_root, runs) {
        if (map_get(&gc->forgotten, gc_root->string))
            continue;
        add_entries(needed, gc_root);
        map_set(kept_files, json_text(gc_root, "file", ""), "");
    }
    for (size_t i = 0; i < images.count; i++) {
        Digest layer;
        if (!store_read_link(gc->store, "images", images.items[i], &layer))
            continue;
        AUTO_FREE char *entry = path_join("layers", layer.hex);
        map_set(needed, entry, "");
    }
    return true;
}

static bool is_needed(const Gc *gc, const StringMap *needed, const char *entry) {
    return map_get(needed, entry) && !(gc->remove_mirrors && starts_with(entry, "mirrors/"));
}

/* A root may have been edited by hand, so only FOLDER/DIGEST counts as an entry. */
static bool parse_entry(const char *entry, Digest *name) {
    for (const char *const *folder = entry_folders; *folder; folder++)
        if (path_within(entry, *folder))
            return digest_parse(path_within(entry, *folder), name);
    return false;
}

/* Locks the candidates that nothing needs. A layer's damaged copies go with it. */
static void claim_entries(Gc *gc, const StringMap *needed, Strings *claimed) {
    for (size_t i = 0; i < gc->candidates.count; i++) {
        const char *layer = path_within(map_key(&gc->candidates, i), "layers");
        AUTO_FREE char *copies = layer ? format_text("damaged/%s", layer) : nullptr;
        if (copies)
            map_set(&gc->candidates, copies, "");
    }
    for (size_t i = 0; i < gc->candidates.count; i++) {
        const char *entry = map_key(&gc->candidates, i);
        Digest name;
        if (!parse_entry(entry, &name) || is_needed(gc, needed, entry) ||
            faccessat(gc->store->folder, entry, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (store_lock(gc->store, &name, F_WRLCK))
            strings_add(claimed, entry);
        else
            gc->in_use++;
    }
}

static void release_entries(const Gc *gc, const Strings *claimed) {
    for (size_t i = 0; i < claimed->count; i++) {
        Digest name;
        parse_entry(claimed->items[i], &name);
        AUTO_FREE char *layer = path_join("layers", name.hex);
        const StringMap *leased = &gc->store->use->entries;
        store_lock(gc->store, &name,
                   map_get(leased, claimed->items[i]) || map_get(leased, layer) ? F_RDLCK
                                                                                : F_UNLCK);
    }
}

static bool remove_entry(Gc *gc, const char *entry, Error *error) {
    Store *store = gc->store;
    AUTO_FREE char *path = path_join(store->path, entry);
    gc->removed++;
    if (gc->dry_run) {
        gc->bytes += store_size_of(path);
        return true;
    }
    if (starts_with(entry, "layers/"))
        map_set(&store->use->checked, path_name(entry), "it was removed");
    return store_discard(store, entry, &gc->bytes, error);
}

/* Since the roots were first read, a run may have added its root and then ended its leases. So they
 * are read again once the candidates are locked. */
static bool remove_candidates(Gc *gc, StringMap *needed, Error *error) {
    AUTO_STRINGS claimed = {};
    AUTO_MAP kept_files = {};
    claim_entries(gc, needed, &claimed);
    bool ok = !claimed.count || find_needs(gc, needed, &kept_files, error);
    for (size_t i = 0; ok && i < claimed.count; i++)
        ok = is_needed(gc, needed, claimed.items[i]) || remove_entry(gc, claimed.items[i], error);
    release_entries(gc, &claimed);
    return ok;
}

/* Removes cache links and manifests whose layer is gone. This needs no lock, since losing one only
 * costs time. */
static bool remove_leftovers(const Store *store, Error *error) {
    for (const char *const *folder = ARGV("recipes", "manifests"); *folder; folder++) {
        AUTO_STRINGS names = {};
        if (!store_list(store, *folder, &names, error))
            return false;
        for (size_t i = 0; i < names.count; i++) {
            AUTO_FREE char *path = path_join(*folder, names.items[i]);
            AUTO_FREE char *layer = path_join(**folder == 'r' ? *folder : "layers", names.items[i]);
            if (faccessat(store->folder, layer, F_OK, 0) < 0 && errno == ENOENT &&
                !remove_tree(store->folder, path, error))
                return false;
        }
    }
    return true;
}

static bool remove_roots(const Store *store, const char *kind, const Strings *ids, Error *error) {
    for (size_t i = 0; i < ids->count; i++) {
        AUTO_FREE char *path = path_join(kind, ids->items[i]);
        if (!remove_tree(store->folder, path, error))
            return false;
    }
    return true;
}

/* Makes candidates of all that was made for the experiments that have no run left. */
static bool add_ended_experiments(Gc *gc, const StringMap *kept_files, Strings *ids, Error *error) {
    AUTO_JSON *gc_roots = store_read_roots(gc->store, EXPERIMENT_ROOTS, error);
    JSON_EACH (gc_root, gc_roots) {
        const char *file = json_text(gc_root, "file", "");
        if (!map_get(&gc->files, file) || map_get(kept_files, file))
            continue;
        add_entries(&gc->candidates, gc_root);
        strings_add(ids, gc_root->string);
    }
    return gc_roots;
}

/* The roots go last, so that a pass that was interrupted can be repeated. */
bool gc_finish(Gc *gc, Error *error) {
    Store *store = gc->store;
    AUTO_MAP needed = {};
    AUTO_MAP kept_files = {};
    AUTO_STRINGS experiments = {};
    AUTO_STRINGS runs = {};
    map_list_keys(&gc->forgotten, &runs);
    bool ok = find_needs(gc, &needed, &kept_files, error) &&
              add_ended_experiments(gc, &kept_files, &experiments, error) &&
              remove_candidates(gc, &needed, error);
    map_free(&gc->candidates);
    map_free(&gc->files);
    return ok && (gc->dry_run ||
                  (store_empty_trash(store, &gc->bytes, error) && remove_leftovers(store, error) &&
                   remove_roots(store, EXPERIMENT_ROOTS, &experiments, error) &&
                   remove_roots(store, RUN_ROOTS, &runs, error)));
}

void gc_free(Gc *gc) {
    map_free(&gc->forgotten);
    map_free(&gc->candidates);
    map_free(&gc->files);
}

bool store_forget_foreign_run(Store *store, const char *id, Error *error) {
    AUTO_GC gc = {.store = store};
    AUTO_JSON *gc_roots = store_read_roots(store, RUN_ROOTS, error);
    const cJSON *gc_root = json_get(gc_roots, id);
    if (!gc_root || json_first(json_get(gc_root, "folders")))
        return gc_roots;
    gc_add_run(&gc, id, gc_root);
    return gc_claim_run(&gc, id, error) && gc_finish(&gc, error);
}

bool store_release_layer(Store *store, const Digest *layer, Error *error) {
    AUTO_GC gc = {.store = store};
    AUTO_FREE char *entry = path_join("layers", layer->hex);
    map_set(&gc.candidates, entry, "");
    return gc_finish(&gc, error);
}

bool store_verify(Store *store, size_t *count, size_t *damaged, Error *error) {
    AUTO_STRINGS names = {};
    if (!store_list(store, "layers", &names, error))
        return false;
    store->thorough = true;
    for (size_t i = 0; i < names.count; i++) {
        Digest layer;
        if (!digest_parse(names.items[i], &layer))
            continue;
        ++*count;
        *damaged += !store_has_layer(store, &layer) && store_damage(store, &layer);
    }
    store->thorough = false;
    return true;
}
