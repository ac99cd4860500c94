/* Layers that are derived from another by hard links to its files: without some paths, or split by
 * owner. */
#include "rootfs/image/unshared.h"
#include "rootfs/internal.h"

#define WORKSPACE_COPY_MAX (256 * MIB)

typedef struct {
    Staging *staging;
    Keep keep;
    void *context;
    Unshared *unshared;      /* for a layer that starts at / */
    uint64_t workspace_room; /* for a work layer: the bytes that may still be copied */
    bool copies_all;
    Map copies; /* a source file, by its inode, to its copy's path */
} Linking;

static uint64_t whole_blocks(const Entry *entry) {
    return entry->kind == ENTRY_FILE ? (entry->size + DISK_BLOCK - 1) / DISK_BLOCK * DISK_BLOCK : 0;
}

static bool add_size(WalkEntry *visit, void *total, Error *) {
    return (*(uint64_t *)total += whole_blocks(&visit->entry)) <= UNSHARED_MAX;
}

static uint64_t size_on_disk(const void *entry) {
    const WalkEntry *visit = entry;
    uint64_t total = 0;
    tree_walk_merged(WALK_FILES, visit->folder, visit->lower, visit->name, ".", add_size, &total,
                     IGNORED);
    return total;
}

/* See unshared.h. Nobody compresses git's own files, so they stay links. */
static bool wants_copy(Linking *linking, const WalkEntry *visit) {
    if (linking->copies_all)
        return true;
    if (linking->unshared)
        return unshared_takes(linking->unshared, visit->entry.path, size_on_disk, visit);
    uint64_t size = whole_blocks(&visit->entry);
    if (!linking->workspace_room || size > linking->workspace_room ||
        strstr(visit->entry.path, ".git/"))
        return false;
    linking->workspace_room -= size;
    return true;
}

/* Two names of a file become two names of one copy. */
static bool copy_visit(Linking *linking, WalkEntry *visit, Error *error) {
    Staging *staging = linking->staging;
    const char *path = visit->entry.path;
    const ino_t *inode = &visit->status.st_ino;
    const char *first = map_set_once(&linking->copies, inode, sizeof *inode, path);
    return (first && extractor_link(&staging->extractor, path, staging->root, first, IGNORED)) ||
           staging_add_visit(visit, staging, error);
}

/* A file that has as many links as the file system allows is copied. */
static bool link_or_copy(WalkEntry *visit, void *context, Error *error) {
    Linking *linking = context;
    Staging *staging = linking->staging;
    bool copies = wants_copy(linking, visit);
    if (!linking->keep(visit, linking->context))
        return true;
    if (visit->entry.kind == ENTRY_WHITEOUT)
        return staging_add_whiteout(staging, visit->entry.path, error);
    if (visit->entry.kind != ENTRY_FILE)
        return staging_add_visit(visit, staging, error);
    if (copies)
        return copy_visit(linking, visit, error);
    return staging_link(staging, visit->entry.path, visit->folder, visit->name, &visit->status,
                        IGNORED) ||
           staging_add_visit(visit, staging, error);
}

bool link_tree(Staging *staging, const char *folder, Keep keep, void *context, Error *error) {
    Linking linking = {.staging = staging, .keep = keep, .context = context};
    return tree_walk(AT_FDCWD, folder, "", link_or_copy, &linking, error);
}

static bool walk_layer(const Digest *layer, const char *folder, Linking *linking, Error *error) {
    bool ok = layer_walk(linking->staging->store, layer, folder, link_or_copy, linking, error);
    map_free(&linking->copies);
    return ok;
}

bool link_layer(Staging *staging, const Digest *from, const char *folder, LayerKind kind, Keep keep,
                void *context, Error *error) {
    Unshared unshared = {};
    store_load_digests(staging->store, from);
    Linking linking = {.staging = staging,
                       .keep = keep,
                       .context = context,
                       .unshared = kind == LAYER_WORK ? nullptr : &unshared,
                       .workspace_room = WORKSPACE_COPY_MAX};
    return walk_layer(from, folder, &linking, error);
}

bool staging_add_metadata(Staging *staging, const char *name, const Buffer *text, Error *error) {
    AUTO_FREE char *path = path_join(METADATA_FOLDER, name);
    return staging_add_file(staging, path, text->data, text->length, 0644, error);
}

bool layer_read_metadata(const Store *store, const Digest *layer, const char *name, Buffer *text,
                         Error *error) {
    AUTO_FREE char *path = path_join(METADATA_FOLDER, name);
    return layer_read(store, layer, path, text, error);
}

bool layer_read_paths(const Store *store, const Digest *layer, const char *name, Strings *paths,
                      Error *error) {
    AUTO_BUFFER list = {};
    if (!layer_read_metadata(store, layer, name, &list, error))
        return false;
    for (size_t at = 0; at < list.length; at += strlen(list.data + at) + 1)
        strings_add(paths, list.data + at);
    return true;
}

Digest cache_key_after(const Digest *cache_key, const char *step) {
    AUTO_FREE char *text = format_text("ground " ROOTFS_VERSION " %s %s", cache_key->hex, step);
    return digest_of(text, strlen(text));
}

static bool is_metadata(const WalkEntry *visit) {
    return starts_with(visit->entry.path, METADATA_FOLDER "/");
}

typedef struct {
    StringMap paths; /* a set */
    bool has_metadata;
} Pruning;

static bool is_not_pruned(WalkEntry *visit, void *context) {
    const Pruning *pruning = context;
    visit->skip = map_get(&pruning->paths, visit->entry.path) ||
                  (pruning->has_metadata && is_metadata(visit));
    return !visit->skip;
}

/* Makes a layer of what `keep` accepts from another, unless the store has it. */
static bool derive(Store *store, const struct Layer *from, const char *step, Keep keep,
                   void *context, struct Layer *layer, Error *error) {
    Digest cache_key = cache_key_after(&from->identity, step);
    AUTO_STAGING staging = {};
    layer->identity = cache_key;
    return store_cache_lookup(store, &cache_key, &layer->name) ||
           (staging_start(store, &staging, error) &&
            link_layer(&staging, &from->name, ".", from->kind, keep, context, error) &&
            staging_finalize_shared(&staging, &cache_key, &layer->name, error));
}

/* Adds to `pruning` those of the paths that a sandbox on these layers would have. Returns their
 * digest. */
static Digest choose_pruned(const Rootfs *rootfs, const Layers *layers, const Strings *paths,
                            Pruning *pruning) {
    LayerKind kind = layers->items->kind;
    Hasher hasher = hasher_new();
    pruning->has_metadata = kind != LAYER_WORK;
    for (size_t i = 0; i < paths->count; i++) {
        const char *inside = rootfs_within_workspace(rootfs, paths->items[i]);
        const char *path = inside ? inside : paths->items[i];
        if ((kind == LAYER_WORK) == !!inside &&
            layers_lookup(rootfs->store, layers, kind, path, &(struct stat){})) {
            map_set(&pruning->paths, path, "");
            hasher_add_text(&hasher, path);
        }
    }
    return hasher_finish(&hasher);
}

/* For one of a repo's several layers. It is copied, since a link to a file would show in the
 * sandboxes of other commits. Those that lose the same paths share the copy. */
static bool prune_part(Store *store, Digest *name, const StringMap *paths, Error *error) {
    Pruning pruning = {};
    Hasher hasher = hasher_new();
    for (size_t i = 0; i < paths->count; i++)
        if (layer_lookup(store, name, map_key(paths, i), &(struct stat){})) {
            map_set(&pruning.paths, map_key(paths, i), "");
            hasher_add_text(&hasher, map_key(paths, i));
        }
    Digest cache_key = cache_key_after(name, hasher_finish(&hasher).hex);
    AUTO_STAGING staging = {};
    Linking linking = {&staging, is_not_pruned, &pruning, .copies_all = true};
    bool pruned =
        !pruning.paths.count || store_cache_lookup(store, &cache_key, name) ||
        (staging_start(store, &staging, error) && walk_layer(name, ".", &linking, error) &&
         staging_finalize_shared(&staging, &cache_key, name, error));
    map_free(&pruning.paths);
    return pruned;
}

typedef struct {
    const Store *store;
    const Layers *layers;
    const struct Layer *walked;
    Pruning *pruning;
} Merging;

static bool is_shown(WalkEntry *visit, void *context) {
    const Merging *merging = context;
    return is_not_pruned(visit, merging->pruning) &&
           layers_lookup(merging->store, merging->layers, LAYER_WORK, visit->entry.path,
                         &(struct stat){}) == merging->walked;
}

/* It is copied once more at the end, so that inode numbers and ctimes follow the paths alone. */
static bool merge_parts(Store *store, const Layers *layers, Pruning *pruning,
                        const Digest *cache_key, Digest *name, Error *error) {
    AUTO_STAGING merged = {};
    AUTO_STAGING copy = {};
    if (!staging_start(store, &merged, error) || !staging_start(store, &copy, error))
        return false;
    for (size_t i = layers->count; i-- > 0;) {
        Merging merging = {store, layers, &layers->items[i], pruning};
        if (!walk_layer(&merging.walked->name, ".",
                        &(Linking){&merged, is_shown, &merging, .copies_all = true}, error))
            return false;
    }
    return tree_walk(AT_FDCWD, merged.path, "", staging_add_visit, &copy, error) &&
           staging_finalize_shared(&copy, cache_key, name, error);
}

static bool removes_history(const StringMap *paths) {
    for (size_t i = 0; i < paths->count; i++)
        if (same_text(path_name(map_key(paths, i)), ".git") ||
            strstr(map_key(paths, i), ".git/objects"))
            return true;
    return false;
}

/* `layers` are one layer, or all of one repo. That gets the identity that it would as one layer.
 * Its layers tell which files its last commits changed, so they become one if it loses history. */
static bool prune_layers(Rootfs *rootfs, const Layers *layers, const Strings *paths, Error *error) {
    Pruning pruning = {};
    Digest step = choose_pruned(rootfs, layers, paths, &pruning);
    AUTO_MAP chosen = pruning.paths;
    struct Layer *top = &layers->items[layers->count - 1], whole = *top;
    if (!chosen.count)
        return true;
    if (layers->count == 1)
        return derive(rootfs->store, &whole, step.hex, is_not_pruned, &pruning, top, error);
    top->identity = cache_key_after(&whole.identity, step.hex);
    Digest merged = {};
    if (removes_history(&chosen) && !store_cache_lookup(rootfs->store, &top->identity, &merged) &&
        !merge_parts(rootfs->store, layers, &pruning, &top->identity, &merged, error))
        return false;
    /* Callers count on the layers' places. A sandbox mounts a repeated one only once. */
    for (size_t i = 0; i < layers->count; i++)
        if (*merged.hex)
            layers->items[i].name = merged;
        else if (!prune_part(rootfs->store, &layers->items[i].name, &chosen, error))
            return false;
    return true;
}

bool rootfs_prune(Rootfs *rootfs, const Strings *paths, Error *error) {
    struct Layer *all = rootfs->layers.items;
    if (!store_commit(rootfs->store, error))
        return false;
    for (size_t i = 0, first = 0; paths->count && i < rootfs->layers.count; i++) {
        if (layer_is_shared(&all[i]))
            continue;
        if (!prune_layers(rootfs, &(Layers){all + first, i + 1 - first}, paths, error))
            return false;
        first = i + 1;
    }
    return store_commit(rootfs->store, error);
}

typedef struct {
    Rootfs *rootfs;
    size_t index;
    StringMap moving; /* a set */
    Hasher hasher;
} Split;

/* Chooses the paths that move to a home layer, whose files are the user's, and returns whether the
 * path must stay in the list of owners. Base layers lie over home layers, so a path can move only
 * if no lower base layer would then hide it. */
static bool choose_moving(const Owner *owner, void *context) {
    Split *split = context;
    const Rootfs *rootfs = split->rootfs;
    const struct Layer *layer = &rootfs->layers.items[split->index];
    struct stat status, below;
    if (owner->uid != rootfs->owner.uid || rootfs_within_workspace(rootfs, owner->path) ||
        !layer_lookup(rootfs->store, &layer->name, owner->path, &status) ||
        (!S_ISDIR(status.st_mode) && rootfs_lookup(rootfs, owner->path, &below) != layer) ||
        (rootfs_lookup_in(rootfs, split->index, LAYER_BASE, owner->path, &below) &&
         !(S_ISDIR(status.st_mode) && S_ISDIR(below.st_mode))))
        return true;
    map_set(&split->moving, owner->path, "");
    hasher_add_text(&split->hasher, owner->path);
    /* A folder stays listed, since a later layer may have the same folder with another owner. */
    return S_ISDIR(status.st_mode) || !owner_has_mode(owner, &status);
}

static bool moves(WalkEntry *visit, void *moving) {
    return map_get(moving, visit->entry.path);
}

static bool stays(WalkEntry *visit, void *moving) {
    return !moves(visit, moving) && !is_metadata(visit);
}

bool rootfs_split_by_owner(Rootfs *rootfs, size_t index, Error *error) {
    Split split = {.rootfs = rootfs, .index = index, .hasher = hasher_new()};
    if (!rootfs->owner.uid)
        return true;
    owners_filter(&rootfs->owners, choose_moving, &split);
    AUTO_MAP moving = split.moving;
    if (!moving.count)
        return true;
    Digest chosen = hasher_finish(&split.hasher);
    struct Layer whole = rootfs->layers.items[index], home = {.kind = LAYER_HOME};
    if (!derive(rootfs->store, &whole, cache_key_after(&chosen, "stays").hex, stays, &moving,
                &rootfs->layers.items[index], error) ||
        !derive(rootfs->store, &whole, cache_key_after(&chosen, "moves").hex, moves, &moving, &home,
                error))
        return false;
    layers_add_as(&rootfs->layers, &home);
    return store_commit(rootfs->store, error);
}
