/* How a run's layers get into another machine's store. */
#include "run/remote/driver.h"

#include "results/run_folder.h"
#include "results/shards.h"
#include "rootfs/image/image.h"
#include "run/lock.h"
#include "store/gc_roots.h"
#include "store/transfer.h"
#include "util/files.h"

#include <sys/file.h>

static bool stage_layer(Store *store, const char *folder, char *layer, char *had, Error *error) {
    AUTO_FREE char *path = path_join(folder, layer);
    AUTO_FCLOSE FILE *file = fopen(path, "we");
    if (!file)
        return fail_errno(error, "%s", path);
    return layers_export(store, &(Strings){&layer, 1}, &(Strings){&had, had != nullptr}, nullptr,
                         file, error) &&
           ((fflush(file) == 0 && !ferror(file) && fdatasync(fileno(file)) == 0) ||
            fail_errno(error, "can't write %s", path));
}

/* Nodes import in the same order, so an image leaves out what it shares with the one before. */
bool inputs_stage(const char *run_folder, Error *error) {
    AUTO_JSON *recorded = run_folder_read_plan(run_folder, error);
    AUTO_FREE char *folder = path_join(run_folder, "work/layers");
    AUTO_STORE store = {};
    AUTO_STRINGS layers = {};
    bool ok = recorded && lock_layers(recorded, &layers, error) && store_open(&store, error) &&
              folder_make_all(folder, 0700, error);
    char *last_image = nullptr;
    for (size_t i = 0; ok && i < layers.count; i++) {
        Digest layer;
        bool image = digest_parse(layers.items[i], &layer) && layer_is_image(&store, &layer);
        ok = stage_layer(&store, folder, layers.items[i], image ? last_image : nullptr, error);
        last_image = image ? layers.items[i] : last_image;
    }
    return ok;
}

static bool import_layer(Store *store, const char *run_folder, const char *layer, Error *error) {
    AUTO_FREE char *path = format_text("%s/work/layers/%s", run_folder, layer);
    int fd = open_fresh(path);
    AUTO_FCLOSE FILE *file = fd < 0 ? nullptr : fdopen(fd, "r");
    return file ? layers_import(store, file, error) : fail_errno(error, "%s", path);
}

/* Of the jobs that start on a node together, one reads a layer while the others wait for it. */
bool inputs_fill(Store *store, const char *run_folder, const cJSON *recorded, Error *error) {
    AUTO_STRINGS layers = {};
    AUTO_CLOSE int turn = openat(store->folder, "filling", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (turn < 0)
        return fail_errno(error, "can't write to your store %s", store->path);
    if (!lock_layers(recorded, &layers, error))
        return false;
    for (size_t i = 0; i < layers.count; i++) {
        Digest layer;
        if (!digest_parse(layers.items[i], &layer) || store_has_layer(store, &layer))
            continue;
        if (flock(turn, LOCK_EX) < 0)
            return fail_errno(error, "can't lock your store %s", store->path);
        if (!store_has_layer(store, &layer) &&
            !import_layer(store, run_folder, layers.items[i], error))
            return false;
        flock(turn, LOCK_UN);
    }
    return inputs_keep(store, recorded, error);
}

bool inputs_keep(Store *store, const cJSON *recorded, Error *error) {
    return store_add_run_root(store, lock_id(recorded), nullptr, json_text(recorded, "file", ""),
                              json_text(recorded, "name", ""), error);
}
