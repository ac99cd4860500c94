#include "store/gc.h"

#include "site/store_size.h"
#include "store/gc_roots.h"
#include "store/internal.h"
#include "util/files.h"
#include "util/process.h"

#include <errno.h>

/* A folder that was never made is empty. */
static bool list_folder(const Store *store, const char *name, Strings *names, Error *error) {
    AUTO_CLOSE int folder = openat(store->folder, name, FOLDER_FLAGS);
    if (folder < 0)
        return errno == ENOENT || fail_errno(error, "%s/%s", store->path, name);
    return folder_list(folder, names, error);
}

static void add_entries(Pins *entries, const cJSON *note) {
    JSON_EACH (entry, json_get(note, "entries"))
        if (cJSON_IsString(entry))
            pins_set(entries, entry->valuestring, "");
}

bool sweep_claim_run(Sweep *sweep, const char *id, Error *error) {
    Digest run;
    return !digest_parse(id, &run) || store_lock(sweep->store, &run, F_WRLCK) ||
           fail(error, "it is still running, or a command is using it");
}

void sweep_add_run(Sweep *sweep, const char *id, const cJSON *note) {
    if (!note)
        return;
    pins_set(&sweep->forgotten, id, "");
    add_entries(&sweep->suspects, note);
    sweep_add_experiment(sweep, json_text(note, "file", ""));
}

void sweep_add_experiment(Sweep *sweep, const char *file) {
    pins_set(&sweep->files, file, "");
}

static const char *const *const entry_folders =
    ARGV("layers", "damaged", "mirrors", "proofs", "remote");

bool sweep_add_everything(Sweep *sweep, Error *error) {
    for (const char *const *folder = entry_folders; *folder; folder++) {
        AUTO_STRINGS names = {0};
        if (!list_folder(sweep->store, *folder, &names, error))
            return false;
        for (size_t i = 0; i < names.count; i++) {
            AUTO_FREE char *entry = path_join(*folder, names.items[i]);
            pins_set(&sweep->suspects, entry, "");
        }
    }
    AUTO_JSON *notes = store_read_notes(sweep->store, EXPERIMENT_NOTES, error);
    JSON_EACH (note, notes)
        sweep_add_experiment(sweep, json_text(note, "file", ""));
    return notes;
}

/* `needed` gets entries, and `kept_files` the experiments that still have a run. */
static bool find_needs(const Sweep *sweep, Pins *needed, Pins *kept_files, Error *error) {
    AUTO_JSON *runs = store_read_notes(sweep->store, RUN_NOTES, error);
    AUTO_STRINGS images = {0};
    if (!runs || !list_folder(sweep->store, "images", &images, error))
        return false;
    JSON_EACH (note, runs) {
        if (pins_get(&sweep->forgotten, note->string))
            continue;
        add_entries(needed, note);
        pins_set(kept_files, json_text(note, "file", ""), "");
    }
    for (size_t i = 0; i < images.count; i++) {
        AUTO_FREE char *link = path_join("images", images.items[i]);
        char target[128] = "";
        if (readlinkat(sweep->store->folder, link, target, sizeof target - 1) > 0 &&
            starts_with(target, "../"))
            pins_set(needed, target + strlen("../"), "");
    }
    return true;
}

static bool is_needed(const Sweep *sweep, const Pins *needed, const char *entry) {
    return pins_get(needed, entry) && !(sweep->spare_no_mirror && starts_with(entry, "mirrors/"));
}

/* A note may have been written by hand, so only FOLDER/DIGEST is taken for an entry. */
static bool parse_entry(const char *entry, Digest *name) {
    for (const char *const *folder = entry_folders; *folder; folder++)
        if (path_within(entry, *folder))
            return digest_parse(path_within(entry, *folder), name);
    return false;
}

static void suspect_damaged_copies(Sweep *sweep) {
    AUTO_JSON *suspects = pins_to_json(&sweep->suspects);
    JSON_EACH (suspect, suspects) {
        AUTO_FREE char *copy = path_join("damaged", path_name(suspect->string));
        if (starts_with(suspect->string, "layers/"))
            pins_set(&sweep->suspects, copy, "");
    }
}

static void claim_entries(Sweep *sweep, const Pins *needed, Strings *claimed) {
    suspect_damaged_copies(sweep);
    AUTO_JSON *suspects = pins_to_json(&sweep->suspects);
    JSON_EACH (suspect, suspects) {
        Digest name;
        if (!parse_entry(suspect->string, &name) || is_needed(sweep, needed, suspect->string) ||
            faccessat(sweep->store->folder, suspect->string, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (store_lock(sweep->store, &name, F_WRLCK))
            strings_add(claimed, suspect->string);
        else
            sweep->in_use++;
    }
}

static void release_entries(const Sweep *sweep, const Strings *claimed) {
    for (size_t i = 0; i < claimed->count; i++) {
        Digest name;
        parse_entry(claimed->items[i], &name);
        AUTO_FREE char *layer = path_join("layers", name.hex);
        const Pins *held = &sweep->store->use->entries;
        store_lock(sweep->store, &name,
                   pins_get(held, claimed->items[i]) || pins_get(held, layer) ? F_RDLCK : F_UNLCK);
    }
}

static bool remove_entry(Sweep *sweep, const char *entry, Error *error) {
    Store *store = sweep->store;
    AUTO_FREE char *path = path_join(store->path, entry);
    sweep->removed++;
    if (sweep->dry_run) {
        sweep->bytes += store_size_of(path);
        return true;
    }
    if (starts_with(entry, "layers/"))
        pins_set(&store->use->verdicts, path_name(entry), "it was removed");
    return store_discard(store, entry, error);
}

/* A run may have been noted, and have let go of its layers, since the needs were first read. So
 * they are read again once the entries are locked. */
static bool remove_suspects(Sweep *sweep, Pins *needed, Error *error) {
    AUTO_STRINGS claimed = {0};
    AUTO(pins_free) Pins kept_files = {0};
    claim_entries(sweep, needed, &claimed);
    bool sound = !claimed.count || find_needs(sweep, needed, &kept_files, error);
    for (size_t i = 0; sound && i < claimed.count; i++)
        sound = is_needed(sweep, needed, claimed.items[i]) ||
                remove_entry(sweep, claimed.items[i], error);
    release_entries(sweep, &claimed);
    return sound;
}

/* Recipes and manifests whose layer is gone. To take one too many costs only time. */
static bool remove_leftovers(const Store *store, Error *error) {
    for (const char *const *folder = ARGV("recipes", "manifests"); *folder; folder++) {
        AUTO_STRINGS names = {0};
        if (!list_folder(store, *folder, &names, error))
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
static bool end_experiments(Sweep *sweep, const Pins *kept_files, Strings *ids, Error *error) {
    AUTO_JSON *notes = store_read_notes(sweep->store, EXPERIMENT_NOTES, error);
    JSON_EACH (note, notes) {
        const char *file = json_text(note, "file", "");
        if (!pins_get(&sweep->files, file) || pins_get(kept_files, file))
            continue;
        add_entries(&sweep->suspects, note);
        strings_add(ids, note->string);
    }
    return notes;
}

/* The notes go last, so that a sweep that was cut short can be made again. */
bool sweep_finish(Sweep *sweep, Error *error) {
    Store *store = sweep->store;
    AUTO(pins_free) Pins needed = {0};
    AUTO(pins_free) Pins kept_files = {0};
    AUTO_STRINGS experiments = {0};
    AUTO_STRINGS runs = {0};
    AUTO_JSON *forgotten = pins_to_json(&sweep->forgotten);
    JSON_EACH (run, forgotten)
        strings_add(&runs, run->string);
    bool swept = find_needs(sweep, &needed, &kept_files, error) &&
                 end_experiments(sweep, &kept_files, &experiments, error) &&
                 remove_suspects(sweep, &needed, error);
    pins_free(&sweep->suspects);
    pins_free(&sweep->files);
    return swept &&
           (sweep->dry_run ||
            (store_empty_trash(store, &sweep->bytes, error) && remove_leftovers(store, error) &&
             remove_notes(store, EXPERIMENT_NOTES, &experiments, error) &&
             remove_notes(store, RUN_NOTES, &runs, error)));
}

void sweep_free(Sweep *sweep) {
    pins_free(&sweep->forgotten);
    pins_free(&sweep->suspects);
    pins_free(&sweep->files);
}

bool store_forget_foreign_run(Store *store, const char *id, Error *error) {
    AUTO_SWEEP sweep = {.store = store};
    AUTO_JSON *notes = store_read_notes(store, RUN_NOTES, error);
    const cJSON *note = json_get(notes, id);
    if (!note || json_first(json_get(note, "folders")))
        return notes;
    sweep_add_run(&sweep, id, note);
    return sweep_claim_run(&sweep, id, error) && sweep_finish(&sweep, error);
}

bool store_release_layer(Store *store, const Digest *layer, Error *error) {
    AUTO_SWEEP sweep = {.store = store};
    AUTO_FREE char *entry = path_join("layers", layer->hex);
    pins_set(&sweep.suspects, entry, "");
    return sweep_finish(&sweep, error);
}

bool store_verify(Store *store, size_t *count, size_t *damaged, Error *error) {
    AUTO_STRINGS names = {0};
    if (!list_folder(store, "layers", &names, error))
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
