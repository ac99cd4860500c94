#include "store/gc_roots.h"

#include "store/internal.h"
#include "util/files.h"

#include <sys/file.h>
#include <time.h>

#define ROOT_SIZE_MAX GIB

void root_add_entries(const cJSON *gc_root, StringMap *entries) {
    JSON_EACH (entry, json_get(gc_root, "entries"))
        if (cJSON_IsString(entry))
            map_set(entries, entry->valuestring, "");
}

/* Makes the root's list the sorted union of itself and `members`, to which it adds. */
static void merge_list(cJSON *gc_root, const char *key, StringMap *members) {
    AUTO_STRINGS sorted = {};
    JSON_EACH (item, json_get(gc_root, key))
        if (cJSON_IsString(item))
            map_set(members, item->valuestring, "");
    map_list_keys(members, &sorted);
    json_set(gc_root, key, json_new_strings(&sorted));
}

/* Also the text layers, which trials will write. */
static void list_entries(const Store *store, StringMap *entries) {
    for (size_t i = 0; i < store->use->entries.count; i++)
        map_set(entries, map_key(&store->use->entries, i), "");
    for (size_t i = 0; i < store->use->texts.count; i++) {
        AUTO_FREE char *entry = path_join("layers", map_key(&store->use->texts, i));
        map_set(entries, entry, "");
    }
}

static bool write_root(Store *store, const char *kind, const char *id, const char *folder,
                       const char *file, const char *name, Error *error) {
    AUTO_FREE char *path = format_text("%s/%s/%s", store->path, kind, id);
    AUTO_CLOSE int lock = store_lock_roots(store, kind, LOCK_EX);
    if (lock < 0)
        return fail_errno(error, "can't write to %s/%s", store->path, kind);
    AUTO_JSON *gc_root = json_read_file(path, ROOT_SIZE_MAX, error);
    if (!cJSON_IsObject(gc_root)) {
        json_free(&gc_root);
        gc_root = cJSON_CreateObject();
    }
    AUTO_MAP folders = {};
    if (folder)
        map_set(&folders, folder, "");
    json_set_text(gc_root, "file", file);
    json_set_text(gc_root, "name", name);
    json_set_number(gc_root, "time", (double)time(nullptr));
    merge_list(gc_root, "folders", &folders);
    AUTO_MAP entries = {};
    list_entries(store, &entries);
    merge_list(gc_root, "entries", &entries);
    return json_write_file(path, gc_root, error);
}

/* The lease comes before the root. Else gc could find a root whose folder has no run.json yet, and
 * take the run for lost. */
bool store_add_run_root(Store *store, const char *id, const char *folder, const char *file,
                        const char *name, Error *error) {
    Digest run;
    if (!digest_parse(id, &run))
        return fail(error, "the run's lock has no sound id");
    if (!store_lock(store, &run, F_RDLCK))
        return fail_errno(error, "can't lock %s/holds", store->path);
    AUTO_FREE char *absolute = folder ? realpath(folder, nullptr) : nullptr;
    if (folder && !absolute)
        return fail_errno(error, "%s", folder);
    return write_root(store, RUN_ROOTS, id, absolute, file, name, error);
}

bool store_knows_run(const Store *store, const char *id) {
    AUTO_FREE char *path = path_join(RUN_ROOTS, id);
    return digest_parse(id, &(Digest){}) && faccessat(store->folder, path, F_OK, 0) == 0;
}

bool store_add_experiment_root(Store *store, const char *file, const char *name, Error *error) {
    bool fetched = false;
    for (size_t i = 0; i < store->use->entries.count; i++)
        fetched |= starts_with(map_key(&store->use->entries, i), "mirrors/");
    return (!store->staging_folder && !fetched && !store->use->texts.count) ||
           write_root(store, EXPERIMENT_ROOTS, digest_of(file, strlen(file)).hex, nullptr, file,
                      name, error);
}

cJSON *store_read_roots(const Store *store, const char *kind, Error *error) {
    AUTO_CLOSE int folder = openat(store->folder, kind, FOLDER_FLAGS);
    AUTO_STRINGS ids = {};
    if (folder < 0 ? errno != ENOENT && !fail_errno(error, "%s/%s", store->path, kind)
                   : flock(folder, LOCK_SH) < 0 || !folder_list(folder, &ids, error))
        return nullptr;
    cJSON *gc_roots = cJSON_CreateObject();
    for (size_t i = 0; gc_roots && i < ids.count; i++) {
        AUTO_FREE char *path = format_text("%s/%s/%s", store->path, kind, ids.items[i]);
        if (!digest_parse(ids.items[i], &(Digest){}) || is_lease_list(ids.items[i]))
            continue;
        cJSON *gc_root = json_read_file(path, ROOT_SIZE_MAX, error);
        if (cJSON_IsArray(json_get(gc_root, "entries"))) {
            cJSON_AddItemToObject(gc_roots, ids.items[i], gc_root);
            continue;
        }
        json_free(&gc_root);
        if (same_text(kind, RUN_ROOTS) && access(path, F_OK) == 0) {
            error_set(error,
                      "%s is damaged, so what that run needs is not known; `trialbox resume` of "
                      "the run writes it anew, or delete it",
                      path);
            json_free(&gc_roots);
        }
    }
    return gc_roots;
}
