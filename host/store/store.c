
#include "site/store_size.h"
#include "store/internal.h"
#include "store/parent.h"
#include "store/staging.h"
#include "store/text_layers.h"
#include "util/files.h"
#include "util/interrupt.h"
#include "util/parallel.h"
#include "util/process.h"

#include <assert.h>
#include <sys/file.h>

/* A layer that is finalized, and still lies at `path` in the staging folder. */
typedef struct {
    Digest layer;
    char *path;
    Manifest manifest;
    Strings cache_keys;
    Digest parent;
} PendingLayer;

static bool finish_opening(Store *store, Error *error) {
    struct stat status;
    if (store->folder < 0 || fstat(store->folder, &status) < 0 ||
        (store->use->leases =
             openat(store->folder, "holds", O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)) < 0)
        return fail_errno(error, "can't open your store %s", store->path);
    store->group = status.st_gid;
    return true;
}

static void start_opening(Store *store, char *path) {
    *store = (Store){.path = path, .staging_lock = -1, .use = allocate(1, sizeof *store->use)};
    store->use->leases = -1;
    store->use->findings = findings_new();
    store->folder = open(path, FOLDER_FLAGS);
}

char *store_path_of(const Policy *policy, uid_t uid) {
    return format_text("%s/%u", policy->store, uid);
}

bool store_open(Store *store, Error *error) {
    const Site *site = site_load(error);
    if (!site)
        return false;
    start_opening(store, store_path_of(site->policy, getuid()));
    if (store->folder < 0) {
        if (!process_run(&(Program){.argv = ARGV(HELPER_PATH, "store")}, nullptr, nullptr, error))
            return false;
        store->folder = open(store->path, FOLDER_FLAGS);
    }
    return finish_opening(store, error);
}

bool store_open_path(const char *path, Store *store, Error *error) {
    start_opening(store, copy_text(path));
    return finish_opening(store, error);
}

char *store_layer_path(const Store *store, const Digest *layer) {
    return format_text("%s/layers/%s/" LAYER_TREE, store->path, layer->hex);
}

char *store_layer_path_now(const Store *store, const Digest *layer) {
    const PendingLayer *pending = map_lookup(&store->pending, layer->hex, strlen(layer->hex));
    return pending ? copy_text(pending->path) : store_layer_path(store, layer);
}

int layer_open_own(const Store *store, const Digest *layer, const char *path, int flags) {
    AUTO_FREE char *whole = format_text("layers/%s/" LAYER_TREE "/%s", layer->hex, path);
    return open_beneath(store->folder, whole, flags | O_NOFOLLOW);
}

mode_t layer_mode_now(const Store *store, const Digest *layer, const char *path) {
    if (text_layer_is_unwritten(store, layer))
        return text_layer_mode(store, layer, path);
    const PendingLayer *pending = map_lookup(&store->pending, layer->hex, strlen(layer->hex));
    AUTO_CLOSE int top = pending ? open(pending->path, FOLDER_FLAGS) : -1;
    AUTO_CLOSE int fd = pending ? open_beneath(top, path, O_PATH | O_NOFOLLOW)
                                : layer_open(store, layer, path, O_PATH);
    struct stat status;
    return fd >= 0 && fstat(fd, &status) == 0 ? status.st_mode : 0;
}

bool store_list(const Store *store, const char *folder, Strings *names, Error *error) {
    AUTO_CLOSE int fd = openat(store->folder, folder, FOLDER_FLAGS);
    if (fd < 0)
        return errno == ENOENT || fail_errno(error, "%s/%s", store->path, folder);
    return folder_list(fd, names, error);
}

bool store_read_link(const Store *store, const char *folder, const char *name, Digest *layer) {
    AUTO_FREE char *path = format_text("%s/%s", folder, name);
    char target[128] = "";
    return readlinkat(store->folder, path, target, sizeof target - 1) > 0 &&
           digest_parse(path_name(target), layer);
}

void store_note_use(const Store *store, const Digest *layer) {
    StringMap *intermediates = &store->use->intermediates;
    if (!store->makes_image && map_get(intermediates, layer->hex))
        map_remove(intermediates, layer->hex, strlen(layer->hex));
    if (store->makes_image && !map_get(&store->use->checked, layer->hex) &&
        !store_is_pending(store, layer))
        map_set(intermediates, layer->hex, "");
}

static bool look_up_on_disk(const Store *store, const Digest *cache_key, Digest *layer) {
    const char *preferred = map_get(&store->use->preferred, cache_key->hex);
    if (preferred && digest_parse(preferred, layer) && store_has_layer(store, layer))
        return true;
    return store_read_link(store, "recipes", cache_key->hex, layer) &&
           store_has_layer(store, layer);
}

bool store_cache_lookup(const Store *store, const Digest *cache_key, Digest *layer) {
    const char *known = map_get(&store->use->cache, cache_key->hex);
    if (known && digest_parse(known, layer)) {
        store_note_use(store, layer);
        return true;
    }
    if (!look_up_on_disk(store, cache_key, layer))
        return false;
    map_set(&store->use->cache, cache_key->hex, layer->hex);
    return true;
}

cJSON *store_cache_entries(const Store *store) {
    AUTO_MAP used = {};
    for (size_t i = 0; i < store->use->cache.count; i++) {
        const char *layer = store->use->cache.entries[i].value;
        if (!map_get(&store->use->intermediates, layer))
            map_set(&used, map_key(&store->use->cache, i), layer);
    }
    return map_to_json(&used);
}

void store_prefer_cache_entries(Store *store, const cJSON *cache) {
    map_load(&store->use->preferred, cache, "");
}

void store_list_used(const Store *store, Strings *layers) {
    AUTO_STRINGS entries = {};
    map_list_keys(&store->use->entries, &entries);
    for (size_t i = 0; i < entries.count; i++) {
        const char *name = path_within(entries.items[i], "layers");
        if (!name || map_get(&store->use->intermediates, name))
            continue;
        const char *checked = map_get(&store->use->checked, name);
        if ((checked && !*checked) || map_lookup(&store->pending, name, strlen(name)))
            strings_add(layers, name);
    }
}

/* A live process keeps its folder locked, so an unlocked one was left by a process that was killed.
 */
static void remove_abandoned_staging(int staging_folder) {
    AUTO_STRINGS names = {};
    folder_list(staging_folder, &names, IGNORED);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_CLOSE int fd = openat(staging_folder, names.items[i], FOLDER_FLAGS);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            remove_tree(staging_folder, names.items[i], IGNORED);
    }
}

static bool make_staging_folder(Store *store, Error *error) {
    interrupt_expect_drafts();
    const char *folders[] = {"layers", "recipes", "drafts", "mirrors"};
    for (size_t i = 0; i < LENGTH(folders); i++)
        if (mkdirat(store->folder, folders[i], 0700) < 0 && errno != EEXIST)
            return fail_errno(error, "can't write to your store %s", store->path);
    AUTO_CLOSE int staging_folder = openat(store->folder, "drafts", FOLDER_FLAGS);
    AUTO_FREE char *path = format_text("%s/drafts/XXXXXX", store->path);
    /* Under this lock no other process is between making its folder and locking it. */
    if (staging_folder < 0 || flock(staging_folder, LOCK_EX) < 0)
        return fail_errno(error, "can't write to your store %s", store->path);
    remove_abandoned_staging(staging_folder); /* first, since that may be what fills the disk */
    /* A set-gid bit from above would be passed on to layers, and change their digests. */
    if (!mkdtemp(path) || chmod(path, 0700) < 0 ||
        (store->staging_lock = open(path, FOLDER_FLAGS)) < 0 ||
        flock(store->staging_lock, LOCK_EX) < 0)
        return fail_errno(error, "can't write to your store %s", store->path);
    store->staging_folder = copy_text(path);
    return true;
}

bool staging_start(Store *store, Staging *staging, Error *error) {
    *staging = (Staging){};
    if (!store_finish_checks(store, error) ||
        (!store->staging_folder && !make_staging_folder(store, error)))
        return false;
    staging->store = store;
    staging->path = format_text("%s/%zu", store->staging_folder, store->staging_count++);
    staging->root = mkdir(staging->path, 0700) < 0 ? -1 : open(staging->path, FOLDER_FLAGS);
    staging->extractor = extractor_start(staging->root, true);
    return staging->root >= 0 || fail_errno(error, "%s", staging->path);
}

static void drop_last_pending(Store *store) {
    PendingLayer *pending = store->pending.entries[store->pending.count - 1].value;
    free(pending->path);
    manifest_free(&pending->manifest);
    strings_free(&pending->cache_keys);
    map_remove(&store->pending, pending->layer.hex, strlen(pending->layer.hex));
}

bool staging_finalize(Staging *staging, const Digest *cache_key, Digest *name, Error *error) {
    assert(staging->path /* it is finalized only once */);
    Store *store = staging->store;
    AUTO_MANIFEST manifest = {};
    AUTO_PROGRESS progress = {};
    progress_start(&progress, PROGRESS_BYTES, 0, "hashing files");
    if (!store_finish_checks(store, error) ||
        !manifest_scan(staging->root, &store->use->digests, &progress, &manifest, error) ||
        !layer_name(store, &manifest, &staging->parent, name, error))
        return false;
    store_note_use(store, name);
    PendingLayer *pending = map_lookup(&store->pending, name->hex, strlen(name->hex));
    if (!pending) {
        PendingLayer added = {*name, staging->path, manifest, {}, staging->parent};
        pending = map_put(&store->pending, name->hex, strlen(name->hex), &added, sizeof added);
        staging->path = nullptr;
        manifest = (Manifest){};
    }
    store_lease(store, "layers", name);
    if (cache_key) {
        strings_add(&pending->cache_keys, cache_key->hex);
        map_set(&store->use->cache, cache_key->hex, name->hex);
    }
    return true;
}

void staging_discard(Staging *staging) {
    if (!staging->store)
        return;
    extractor_finish(&staging->extractor);
    close_descriptor(&staging->root);
    if (staging->path)
        remove_tree(AT_FDCWD, staging->path, IGNORED);
    free(staging->path);
    *staging = (Staging){};
}

/* A folder can be moved only if it can be written. Sets errno. */
static bool make_movable(const Store *store, const char *entry) {
    return faccessat(store->folder, entry, W_OK, AT_SYMLINK_NOFOLLOW) == 0 ||
           fchmodat(store->folder, entry, 0700, 0) == 0;
}

/* The trash lies in this process's staging folder, so it is cleaned up even if the process is
 * killed. */
static char *make_trash(Store *store, Error *error) {
    if (!store->staging_folder && !make_staging_folder(store, error))
        return nullptr;
    AUTO_FREE char *trash = path_join(store->staging_folder, "trash");
    return folder_make_all(trash, 0700, error) ? copy_text(trash) : nullptr;
}

static bool is_out_of_room(const Error *error) {
    return error->code == ENOSPC || error->code == EDQUOT;
}

bool store_empty_trash(Store *store, uint64_t *bytes, Error *error) {
    AUTO_FREE char *trash = make_trash(store, error);
    struct stat status;
    if (!trash)
        return is_out_of_room(error);
    if (stat(trash, &status) < 0)
        return fail_errno(error, "%s", trash);
    uint64_t size = store_size_of(trash);
    *bytes += size - smaller(size, (uint64_t)status.st_blocks * S_BLKSIZE);
    return parallel_remove(trash, error);
}

static bool move_to_trash(Store *store, const char *entry, Error *error) {
    AUTO_FREE char *trash = make_trash(store, error);
    if (!trash)
        return false;
    AUTO_FREE char *path = format_text("%s/%zu", trash, store->staging_count++);
    return (make_movable(store, entry) && renameat(store->folder, entry, AT_FDCWD, path) == 0) ||
           errno == ENOENT || fail_errno(error, "can't remove %s/%s", store->path, entry);
}

/* On a full disk there is no room even for the trash, so the entry is deleted where it lies. If
 * that is cut short, the check of a layer finds the rest of it damaged. */
bool store_discard(Store *store, const char *entry, uint64_t *bytes, Error *error) {
    if (move_to_trash(store, entry, error))
        return true;
    if (!is_out_of_room(error))
        return false;
    AUTO_FREE char *path = path_join(store->path, entry);
    *bytes += store_size_of(path);
    return remove_tree(store->folder, entry, error);
}

/* Another process may have made the same layer meanwhile, and either serves. A damaged one is only
 * moved aside, since a sandbox may have it mounted. Sets errno. */
static bool move_into_place(const Store *store, PendingLayer *pending, const char *place) {
    AUTO_CLOSE int root = open(pending->path, FOLDER_FLAGS);
    AUTO_FREE char *entry = format_text("%s.layer", pending->path);
    AUTO_FREE char *link = path_join(entry, PARENT_LINK);
    AUTO_FREE char *parent = path_join("..", pending->parent.hex);
    if (!layer_wrap(AT_FDCWD, pending->path, entry) ||
        (*pending->parent.hex && symlink(parent, link) < 0))
        return false;
    if (renameat2(AT_FDCWD, entry, store->folder, place, RENAME_NOREPLACE) < 0) {
        if (errno != EEXIST)
            return false;
        if (store_has_layer(store, &pending->layer))
            return true;
        AUTO_FREE char *aside = format_text("%s/damaged/%s", store->path, pending->layer.hex);
        AUTO_FREE char *own = format_text("%s/XXXXXX", aside);
        if (!make_movable(store, place) || !folder_make_all(aside, 0700, IGNORED) ||
            !mkdtemp(own) || renameat2(AT_FDCWD, entry, store->folder, place, RENAME_EXCHANGE) < 0)
            return false;
        rename(entry, own);
    }
    manifest_update_root(&pending->manifest, root);
    if (!store->thorough)
        store_save_manifest(store, &pending->layer, &pending->manifest);
    return true;
}

static bool publish(const Store *store, PendingLayer *pending, Error *error) {
    AUTO_FREE char *target = format_text("../layers/%s", pending->layer.hex);
    AUTO_FREE char *link = format_text("%s.link", pending->path);
    bool written = move_into_place(store, pending, target + strlen("../"));
    for (size_t i = 0; written && i < pending->cache_keys.count; i++) {
        AUTO_FREE char *cache_key = format_text("recipes/%s", pending->cache_keys.items[i]);
        written =
            symlinkat(target, store->folder, cache_key) == 0 ||
            (symlink(target, link) == 0 && renameat(AT_FDCWD, link, store->folder, cache_key) == 0);
    }
    if (written)
        map_set(&store->use->checked, pending->layer.hex, "");
    return written || fail_errno(error, "can't write to your store %s", store->path);
}

bool store_commit(Store *store, Error *error) {
    if (store->pending.count && !store_size_check(store->path, error))
        return false;
    if (store->pending.count && !store->thorough && syncfs(store->folder) < 0)
        return fail_errno(error, "can't write to your store %s", store->path);
    for (; store->pending.count; drop_last_pending(store))
        if (!publish(store, store->pending.entries[store->pending.count - 1].value, error))
            return false;
    return true;
}

void store_close(Store *store) {
    if (!store->path)
        return;
    while (store->pending.count)
        drop_last_pending(store);
    if (store->staging_folder)
        remove_tree(AT_FDCWD, store->staging_folder, IGNORED);
    close_descriptor(&store->staging_lock);
    text_layers_free(store);
    store_end_leases(store);
    findings_release(store->use->findings);
    strings_free(&store->use->unchecked);
    close_descriptor(&store->folder);
    Map *const tables[] = {
        &store->use->entries,   &store->use->checked,       &store->use->cache,
        &store->use->preferred, &store->use->digests,       &store->use->loaded,
        &store->pending,        &store->use->valid_parents, &store->use->intermediates};
    for (size_t i = 0; i < LENGTH(tables); i++)
        map_free(tables[i]);
    free(store->use);
    free(store->staging_folder);
    free(store->path);
    *store = (Store){};
}
