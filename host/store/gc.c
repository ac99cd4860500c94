#include "store/gc.h"

#include "site/store_size.h"
#include "store/gc_roots.h"
#include "store/internal.h"
#include "store/parent.h"
#include "util/files.h"
#include "util/progress.h"

#include <sys/file.h>

bool gc_claim_run(Gc *gc, const char *id, Error *error) {
    Digest run;
    return !digest_parse(id, &run) || store_lock(gc->store, &run, F_WRLCK) ||
           fail(error, "it is still running, or a command is using it");
}

void gc_add_run(Gc *gc, const char *id, const cJSON *gc_root) {
    if (!gc_root)
        return;
    map_set(&gc->forgotten, id, "");
    root_add_entries(gc_root, &gc->candidates);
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

/* What the roots, the images' names and other processes' lease lists keep. */
typedef struct {
    StringMap needed, leased; /* entries */
    StringMap removed;        /* the entries that have gone, or would have in a dry run */
    StringMap freed_parents;  /* their parents, which may be needless now */
    StringMap kept_files;     /* the experiments that still have a run */
    int roots_lock;           /* while it is held, nobody can add a root or a lease list */
} Needs;

static void needs_free(Needs *needs) {
    map_free(&needs->needed);
    map_free(&needs->leased);
    map_free(&needs->removed);
    map_free(&needs->freed_parents);
    map_free(&needs->kept_files);
    close_descriptor(&needs->roots_lock);
}

static bool read_roots(const Gc *gc, Needs *needs, Error *error) {
    needs->roots_lock = store_lock_roots(gc->store, RUN_ROOTS, LOCK_SH);
    AUTO_JSON *runs = store_read_roots(gc->store, RUN_ROOTS, error);
    JSON_EACH (gc_root, runs) {
        if (map_get(&gc->forgotten, gc_root->string))
            continue;
        root_add_entries(gc_root, &needs->needed);
        map_set(&needs->kept_files, json_text(gc_root, "file", ""), "");
    }
    return runs && store_read_lease_lists(gc->store, &needs->leased, error);
}

static bool read_image_names(const Gc *gc, Needs *needs, Error *error) {
    AUTO_STRINGS images = {};
    if (!store_list(gc->store, "images", &images, error))
        return false;
    for (size_t i = 0; i < images.count; i++) {
        Digest layer;
        if (!store_read_link(gc->store, "images", images.items[i], &layer))
            continue;
        AUTO_FREE char *entry = path_join("layers", layer.hex);
        map_set(&needs->needed, entry, "");
    }
    return true;
}

static bool is_needed(const Gc *gc, const Needs *needs, const char *entry) {
    return map_get(&needs->needed, entry) &&
           !(gc->remove_mirrors && starts_with(entry, "mirrors/"));
}

/* A root may have been edited by hand, so only FOLDER/DIGEST counts as an entry. */
static bool parse_entry(const char *entry, Digest *name) {
    for (const char *const *folder = entry_folders; *folder; folder++)
        if (path_within(entry, *folder))
            return digest_parse(path_within(entry, *folder), name);
    return false;
}

/* Only an image can be a parent, and each has a proc/. */
static bool may_be_parent(const Gc *gc, const char *entry) {
    AUTO_FREE char *proc = format_text("%s/" LAYER_TREE "/proc", entry);
    return faccessat(gc->store->folder, proc, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static void add_parent(const Gc *gc, const char *entry, StringMap *parents) {
    Digest layer, parent;
    if (!starts_with(entry, "layers/") || !digest_parse(path_name(entry), &layer) ||
        !layer_parent(gc->store->folder, &layer, &parent))
        return;
    AUTO_FREE char *its_entry = path_join("layers", parent.hex);
    map_set(parents, its_entry, "");
}

/* Those of the layers that are left, unless none of the claimed entries could be among them. */
static bool read_parents(const Gc *gc, const Needs *needs, const Strings *claimed,
                         StringMap *parents, Error *error) {
    AUTO_STRINGS layers = {};
    size_t first = 0;
    while (first < claimed->count && !may_be_parent(gc, claimed->items[first]))
        first++;
    if (first < claimed->count && !store_list(gc->store, "layers", &layers, error))
        return false;
    for (size_t i = 0; i < layers.count; i++) {
        AUTO_FREE char *entry = path_join("layers", layers.items[i]);
        if (!map_get(&needs->removed, entry))
            add_parent(gc, entry, parents);
    }
    return true;
}

/* A layer's damaged copies go with it. */
static bool add_damaged_copies(Gc *gc, Error *error) {
    AUTO_STRINGS names = {};
    if (!store_list(gc->store, "damaged", &names, error))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *layer = path_join("layers", names.items[i]);
        AUTO_FREE char *copies = path_join("damaged", names.items[i]);
        if (map_get(&gc->candidates, layer))
            map_set(&gc->candidates, copies, "");
    }
    return true;
}

/* Locks the next batch of candidates that nothing needs. */
static void claim_entries(Gc *gc, const Needs *needs, size_t *next, Strings *claimed) {
    while (*next < gc->candidates.count && claimed->count < LOCKS_MAX) {
        const char *entry = map_key(&gc->candidates, (*next)++);
        Digest name;
        if (!parse_entry(entry, &name) || is_needed(gc, needs, entry) ||
            map_get(&needs->removed, entry) ||
            faccessat(gc->store->folder, entry, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if (!map_get(&needs->leased, entry) && store_lock(gc->store, &name, F_WRLCK))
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

static bool remove_entry(Gc *gc, Needs *needs, const char *entry, Error *error) {
    Store *store = gc->store;
    AUTO_FREE char *path = path_join(store->path, entry);
    gc->removed++;
    map_set(&needs->removed, entry, "");
    add_parent(gc, entry, &needs->freed_parents);
    if (gc->dry_run) {
        gc->bytes += store_size_of(path);
        return true;
    }
    if (starts_with(entry, "layers/"))
        map_set(&store->use->checked, path_name(entry), "it was removed");
    return store_discard(store, entry, &gc->bytes, error);
}

/* Since the needs were read, a process may have named or made an image and then ended its lease. So
 * names and parents are read once a batch is locked. So are the roots, if a full disk left no room
 * for the folder that would have locked them. */
static bool remove_candidates(Gc *gc, Needs *needs, Error *error) {
    bool ok = add_damaged_copies(gc, error);
    AUTO_PROGRESS progress = {};
    progress_start(&progress, PROGRESS_ITEMS, gc->candidates.count, "collecting the store");
    for (size_t next = 0; ok && next < gc->candidates.count; progress.done = next) {
        AUTO_STRINGS claimed = {};
        AUTO_MAP parents = {};
        claim_entries(gc, needs, &next, &claimed);
        ok = read_image_names(gc, needs, error) &&
             read_parents(gc, needs, &claimed, &parents, error) &&
             (needs->roots_lock >= 0 || read_roots(gc, needs, error));
        for (size_t i = 0; ok && i < claimed.count; i++) {
            const char *entry = claimed.items[i];
            ok = is_needed(gc, needs, entry) || map_get(&needs->leased, entry) ||
                 map_get(&parents, entry) || remove_entry(gc, needs, entry, error);
        }
        release_entries(gc, &claimed);
    }
    return ok;
}

static bool remove_freed_parents(Gc *gc, Needs *needs, Error *error) {
    map_free(&gc->candidates);
    gc->candidates = needs->freed_parents;
    needs->freed_parents = (StringMap){};
    return !gc->candidates.count || remove_candidates(gc, needs, error);
}

/* Discards cache links and manifests whose layer is gone. This needs no lock, since losing one only
 * costs time. */
static bool discard_leftovers(Store *store, Error *error) {
    for (const char *const *folder = ARGV("recipes", "manifests"); *folder; folder++) {
        AUTO_STRINGS names = {};
        if (!store_list(store, *folder, &names, error))
            return false;
        for (size_t i = 0; i < names.count; i++) {
            AUTO_FREE char *path = path_join(*folder, names.items[i]);
            AUTO_FREE char *layer = path_join(**folder == 'r' ? *folder : "layers", names.items[i]);
            if (faccessat(store->folder, layer, F_OK, 0) < 0 && errno == ENOENT &&
                !store_discard(store, path, &(uint64_t){}, error))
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
        root_add_entries(gc_root, &gc->candidates);
        strings_add(ids, gc_root->string);
    }
    return gc_roots;
}

/* The roots go last, so that a pass that was interrupted can be repeated. */
bool gc_finish(Gc *gc, Error *error) {
    Store *store = gc->store;
    Needs needs = {.roots_lock = -1};
    AUTO_STRINGS experiments = {};
    AUTO_STRINGS runs = {};
    map_list_keys(&gc->forgotten, &runs);
    bool ok = read_roots(gc, &needs, error) && read_image_names(gc, &needs, error) &&
              add_ended_experiments(gc, &needs.kept_files, &experiments, error) &&
              remove_candidates(gc, &needs, error) && remove_freed_parents(gc, &needs, error);
    needs_free(&needs);
    map_free(&gc->candidates);
    map_free(&gc->files);
    return ok && (gc->dry_run ||
                  (discard_leftovers(store, error) && store_empty_trash(store, &gc->bytes, error) &&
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
    AUTO_PROGRESS progress = {};
    progress_start(&progress, PROGRESS_ITEMS, names.count, "reading layers");
    for (size_t i = 0; i < names.count; progress.done = ++i) {
        Digest layer;
        if (!digest_parse(names.items[i], &layer))
            continue;
        ++*count;
        *damaged += !store_has_layer(store, &layer) && store_damage(store, &layer);
    }
    store->thorough = false;
    return true;
}
