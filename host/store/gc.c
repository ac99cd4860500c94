#include "store/gc.h"

#include "site/store_size.h"
#include "store/gc_roots.h"
#include "store/internal.h"
#include "util/files.h"
#include "util/process.h"

#include <errno.h>

static void add_entries(StringMap *entries, const cJSON *note) {
    JSON_EACH (entry, json_get(note, "entries"))
        if (cJSON_IsString(entry))
            map_set(entries, entry->valuestring, "");
}

bool gc_claim_run(Gc *sweep, const char *id, Error *error) {
    Digest run;
    return !digest_parse(id, &run) || store_lock(sweep->store, &run, F_WRLCK) ||
           fail(error, "it is still running, or a command is using it");
}

void gc_add_run(Gc *sweep, const char *id, const cJSON *note) {
    if (!note)
        return;
    map_set(&sweep->forgotten, id, "");
    add_entries(&sweep->candidates, note);
    gc_add_experiment(sweep, json_text(note, "file", ""));
}

void gc_add_experiment(Gc *sweep, const char *file) {
    map_set(&sweep->files, file, "");
}

static const char *const *const entry_folders =
    ARGV("layers", "damaged", "mirrors", "proofs", "remote");

bool gc_add_everything(Gc *sweep, Error *error) {
    for (const char *const *folder = entry_folders; *folder; folder++) {
        AUTO_STRINGS names = {0};
        if (!store_list(sweep->store, *folder, &names, error))
            return false;
        for (size_t i = 0; i < names.count; i++) {
            AUTO_FREE char *entry = path_join(*folder, names.items[i]);
            map_set(&sweep->candidates, entry, "");
        }
    }
    AUTO_JSON *notes = store_read_roots(sweep->store, EXPERIMENT_ROOTS, error);
    JSON_EACH (note, notes)
        gc_add_experiment(sweep, json_text(note, "file", ""));
    return notes;
}

/* `needed` gets entries, and `kept_files` the experiments that still have a run. */
static bool find_needs(const Gc *sweep, StringMap *needed, StringMap *kept_files, Error *error) {
    AUTO_JSON *runs = store_read_roots(sweep->store, RUN_ROOTS, error);
    AUTO_STRINGS images = {0};
    if (!runs || !store_list(sweep->store, "images", &images, error))
        return false;
    JSON_EACH (note, runs) {
        if (map_get(&sweep->forgotten, note->string))
            continue;
        add_entries(needed, note);
        map_set(kept_files, json_text(note, "file", ""), "");
    }
    for (size_t i = 0; i < images.count; i++) {
        Digest layer;
        if (!store_read_link(sweep->store, "images", images.items[i], &layer))
            continue;
        AUTO_FREE char *entry = path_join("layers", layer.hex);
        map_set(needed, entry, "");
    }
    return true;
}

static bool is_needed(const Gc *sweep, const StringMap *needed, const char *entry) {
    return map_get(needed, entry) && !(sweep->spare_no_mirror && starts_with(entry, "mirrors/"));
}

/* A note may have been written by hand, so only FOLDER/DIGEST is taken for an entry. */
static bool parse_entry(const char *entry, Digest *name) {
    for (const char *const *folder = entry_folders; *folder; folder++)
        if (path_within(entry, *folder))
            return digest_parse(path_within(entry, *folder), name);
    return false;
}

/* Locks the candidates that nothing needs. A layer's damaged copies go with it. */
static void claim_entries(Gc *sweep, const StringMap *needed, Strings *claimed) {
    for (size_t i = 0; i < sweep->candidates.count; i++) {
        const char *layer = path_within(map_key(&sweep->candidates, i), "layers");
        AUTO_FREE char *copies = layer ? format_text("damaged/%s", layer) : NULL;
        if (copies)
            map_set(&sweep->candidates, copies, "");
    }
    for (size_t i = 0; i < sweep->candidates.count; i++) {
        const char *entry = map_key(&sweep->candidates, i);
        Digest name;
        if (!parse_entry(entry, &name) || is_needed(sweep, needed, entry) ||
            faccessat(sweep->store->folder, entry, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (store_lock(sweep->store, &name, F_WRLCK))
            strings_add(claimed, entry);
        else
            sweep->in_use++;
    }
}

static void release_entries(const Gc *sweep, const Strings *claimed) {
    for (size_t i = 0; i < claimed->count; i++) {
        Digest name;
        parse_entry(claimed->items[i], &name);
        AUTO_FREE char *layer = path_join("layers", name.hex);
        const StringMap *held = &sweep->store->use->entries;
        store_lock(sweep->store, &name,
                   map_get(held, claimed->items[i]) || map_get(held, layer) ? F_RDLCK : F_UNLCK);
    }
}

static bool remove_entry(Gc *sweep, const char *entry, Error *error) {
    Store *store = sweep->store;
    AUTO_FREE char *path = path_join(store->path, entry);
    sweep->removed++;
    if (sweep->dry_run) {
        sweep->bytes += store_size_of(path);
        return true;
    }
    if (starts_with(entry, "layers/"))
        map_set(&store->use->verdicts, path_name(entry), "it was removed");
    return store_discard(store, entry, error);
}

/* A run may have been noted, and have let go of its layers, since the needs were first read. So
 * they are read again once the entries are locked. */
static bool remove_suspects(Gc *sweep, StringMap *needed, Error *error) {
    AUTO_STRINGS claimed = {0};
    AUTO_MAP kept_files = {0};
    claim_entries(sweep, needed, &claimed);
    bool ok = !claimed.count || find_needs(sweep, needed, &kept_files, error);
    for (size_t i = 0; ok && i < claimed.count; i++)
        ok = is_needed(sweep, needed, claimed.items[i]) ||
             remove_entry(sweep, claimed.items[i], error);
    release_entries(sweep, &claimed);
    return ok;
}

/* Recipes and manifests whose layer is gone. To take one too many costs only time. */
static bool remove_leftovers(const Store *store, Error *error) {
    for (const char *const *folder = ARGV("recipes", "manifests"); *folder; folder++) {
        AUTO_STRINGS names = {0};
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

static bool remove_notes(const Store *store, const char *kind, const Strings *ids, Error *error) {
    for (size_t i = 0; i < ids->count; i++) {
        AUTO_FREE char *path = path_join(kind, ids->items[i]);
        if (!remove_tree(store->folder, path, error))
            return false;
    }
    return true;
}

/* Suspects all that was made for the experiments that have no run left. */
static bool end_experiments(Gc *sweep, const StringMap *kept_files, Strings *ids, Error *error) {
    AUTO_JSON *notes = store_read_roots(sweep->store, EXPERIMENT_ROOTS, error);
    JSON_EACH (note, notes) {
        const char *file = json_text(note, "file", "");
        if (!map_get(&sweep->files, file) || map_get(kept_files, file))
            continue;
        add_entries(&sweep->candidates, note);
        strings_add(ids, note->string);
    }
    return notes;
}

/* The notes go last, so that a sweep that was cut short can be made again. */
bool gc_finish(Gc *sweep, Error *error) {
    Store *store = sweep->store;
    AUTO_MAP needed = {0};
    AUTO_MAP kept_files = {0};
    AUTO_STRINGS experiments = {0};
    AUTO_STRINGS runs = {0};
    map_list_keys(&sweep->forgotten, &runs);
    bool swept = find_needs(sweep, &needed, &kept_files, error) &&
                 end_experiments(sweep, &kept_files, &experiments, error) &&
                 remove_suspects(sweep, &needed, error);
    map_free(&sweep->candidates);
    map_free(&sweep->files);
    return swept &&
           (sweep->dry_run ||
            (store_empty_trash(store, &sweep->bytes, error) && remove_leftovers(store, error) &&
             remove_notes(store, EXPERIMENT_ROOTS, &experiments, error) &&
             remove_notes(store, RUN_ROOTS, &runs, error)));
}

void gc_free(Gc *sweep) {
    map_free(&sweep->forgotten);
    map_free(&sweep->candidates);
    map_free(&sweep->files);
}

bool store_forget_foreign_run(Store *store, const char *id, Error *error) {
    AUTO_GC sweep = {.store = store};
    AUTO_JSON *notes = store_read_roots(store, RUN_ROOTS, error);
    const cJSON *note = json_get(notes, id);
    if (!note || json_first(json_get(note, "folders")))
        return notes;
    gc_add_run(&sweep, id, note);
    return gc_claim_run(&sweep, id, error) && gc_finish(&sweep, error);
}

bool store_release_layer(Store *store, const Digest *layer, Error *error) {
    AUTO_GC sweep = {.store = store};
    AUTO_FREE char *entry = path_join("layers", layer->hex);
    map_set(&sweep.candidates, entry, "");
    return gc_finish(&sweep, error);
}

bool store_verify(Store *store, size_t *count, size_t *damaged, Error *error) {
    AUTO_STRINGS names = {0};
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
