#include "run/delete/deletion.h"

#include "results/output/call.h"
#include "run/lock.h"
#include "run/remote/remote.h"
#include "sandbox/etc_layer.h"
#include "site/native.h"
#include "store/gc_roots.h"
#include "util/files.h"

#include <time.h>

bool deletion_open(Deletion *deletion, const char *store, bool dry_run, Error *error) {
    deletion->gc = (Gc){.store = &deletion->store, .dry_run = dry_run};
    if (access(store, F_OK) < 0 && errno == ENOENT)
        return true;
    if (!store_open_path(store, &deletion->store, error) ||
        !(deletion->roots = store_read_roots(&deletion->store, RUN_ROOTS, error)))
        return false;
    JSON_EACH (root, deletion->roots)
        map_put(&deletion->by_id, root->string, strlen(root->string), &root, sizeof(cJSON *));
    return true;
}

/* Without their entries, which may be many. */
static cJSON *describe_roots(const cJSON *roots) {
    cJSON *list = cJSON_CreateArray();
    JSON_EACH (root, roots) {
        AUTO_STRINGS folders = json_strings(json_get(root, "folders"));
        cJSON *described = json_append_object(list);
        json_set_text(described, "id", root->string);
        json_set_text(described, "file", json_text(root, "file", ""));
        json_set_text(described, "name", json_text(root, "name", ""));
        json_set_number(described, "time", json_number(root, "time", 0));
        json_set(described, "folders", json_new_strings(&folders));
    }
    return list;
}

/* plugins/trialbox/delete/native.lua describes these. */

static cJSON *list_experiments(void *context, const cJSON *, Error *error) {
    const Store *store = &((Deletion *)context)->store;
    AUTO_JSON *roots = store->path ? store_read_roots(store, EXPERIMENT_ROOTS, error) : nullptr;
    return describe_roots(roots);
}

static cJSON *open_and_read_id(const cJSON *path, RunFolder *folder, Error *error) {
    return run_folder_open(json_as_text(path), folder, error)
               ? cJSON_CreateString(lock_id(folder->recorded))
               : nullptr;
}

static cJSON *read_id(void *, const cJSON *path, Error *error) {
    AUTO_RUN_FOLDER folder = {};
    return open_and_read_id(path, &folder, error);
}

static cJSON *open_folder(void *context, const cJSON *path, Error *error) {
    RunFolder *folder = &((Deletion *)context)->folder;
    run_folder_release(folder);
    return open_and_read_id(path, folder, error);
}

static cJSON *last_change(void *context, const cJSON *, Error *) {
    return cJSON_CreateNumber(run_folder_time(&((Deletion *)context)->folder));
}

static cJSON *check_idle(void *context, const cJSON *reconciles, Error *error) {
    const char *path = ((Deletion *)context)->folder.path;
    if (cJSON_IsTrue(reconciles))
        remote_reconcile(path, IGNORED);
    return native_done(remote_check_idle(path, error));
}

static cJSON *lock_folder(void *context, const cJSON *, Error *error) {
    return native_done(run_folder_lock(&((Deletion *)context)->folder, error));
}

static cJSON *delete_remote_copies(void *context, const cJSON *, Error *error) {
    const RunFolder *folder = &((Deletion *)context)->folder;
    return native_done(remote_delete_copies(folder->path, folder->recorded, error));
}

static cJSON *delete_folder(void *context, const cJSON *, Error *error) {
    return native_done(run_folder_delete(&((Deletion *)context)->folder, error));
}

static cJSON *is_live(void *context, const cJSON *id, Error *) {
    Digest run;
    return cJSON_CreateBool(digest_parse(json_as_text(id), &run) &&
                            store_run_is_live(&((Deletion *)context)->store, &run));
}

static cJSON *claim_run(void *context, const cJSON *id, Error *error) {
    Deletion *deletion = context;
    return native_done(!deletion->store.path ||
                       gc_claim_run(&deletion->gc, json_as_text(id), error));
}

static cJSON *forget_run(void *context, const cJSON *id, Error *) {
    Deletion *deletion = context;
    const cJSON **root = map_lookup(&deletion->by_id, json_as_text(id), strlen(json_as_text(id)));
    gc_add_run(&deletion->gc, json_as_text(id), root ? *root : nullptr);
    return cJSON_CreateTrue();
}

static cJSON *forget_experiment(void *context, const cJSON *file, Error *) {
    gc_add_experiment(&((Deletion *)context)->gc, json_as_text(file));
    return cJSON_CreateTrue();
}

/* Takes over `given`. */
static bool call_lua(Deletion *deletion, const char *function, cJSON *given, Error *error) {
    static const NativeFunction natives[] = {
        {"experiments", list_experiments},
        {"read_id", read_id},
        {"open", open_folder},
        {"last_change", last_change},
        {"check_idle", check_idle},
        {"lock", lock_folder},
        {"delete_remote_copies", delete_remote_copies},
        {"delete", delete_folder},
        {"is_live", is_live},
        {"claim", claim_run},
        {"forget_run", forget_run},
        {"forget_experiment", forget_experiment},
        {"real_path", real_path},
        {"list", list_folder},
        {},
    };
    json_set(given, "roots", describe_roots(deletion->roots));
    json_set(given, "dry_run", cJSON_CreateBool(deletion->gc.dry_run));
    json_set(given, "local_only", cJSON_CreateBool(deletion->local_only));
    AUTO_JSON *errors =
        built_in_call(&(BuiltIn){"trialbox.delete", natives, deletion}, function, given, error);
    run_folder_release(&deletion->folder);
    deletion->error_count += errors ? (size_t)errors->valueint : 0;
    return errors;
}

bool deletion_add_named(Deletion *deletion, const Strings *folders, const Strings *experiments,
                        Error *error) {
    cJSON *given = cJSON_CreateObject();
    json_set(given, "folders", json_new_strings(folders));
    json_set(given, "experiments", json_new_strings(experiments));
    return call_lua(deletion, "named", given, error);
}

bool deletion_add_expired(Deletion *deletion, uint64_t age, Error *error) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    cJSON *given = cJSON_CreateObject();
    json_set_number(given, "before",
                    (double)now.tv_sec + (double)now.tv_nsec / 1e9 - (double)age / SECOND);
    return call_lua(deletion, "expired", given, error);
}

/* All sandboxes use these layers and no run lists them, so they go with the last run. */
static bool remove_etc_layers(Gc *gc, Error *error) {
    AUTO_STRINGS runs = {};
    Digest layer;
    if (gc->dry_run || !store_list(gc->store, RUN_ROOTS, &runs, IGNORED) || runs.count)
        return true;
    for (int on_image = 0; on_image < 2; on_image++) {
        if (!store_read_link(gc->store, "recipes", etc_layer_cache_key(on_image).hex, &layer))
            continue;
        AUTO_FREE char *entry = path_join("layers", layer.hex);
        map_set(&gc->candidates, entry, "");
    }
    return gc_finish(gc, error);
}

bool deletion_finish(Deletion *deletion, Error *error) {
    Gc *gc = &deletion->gc;
    if (deletion->store.path && !(gc_finish(gc, error) && remove_etc_layers(gc, error)))
        return false;
    printf("%s %zu %s of the store, %s", gc->dry_run ? "would remove" : "removed", gc->removed,
           gc->removed == 1 ? "entry" : "entries", format_size(gc->bytes).text);
    if (gc->in_use)
        printf("; %zu that other commands are using stay until the next `trialbox gc`", gc->in_use);
    putchar('\n');
    return true;
}

void deletion_close(Deletion *deletion) {
    gc_free(&deletion->gc);
    json_free(&deletion->roots);
    map_free(&deletion->by_id);
    store_close(&deletion->store);
}
