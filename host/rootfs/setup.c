/* A setup's layers, which hold only what it changed: a base layer for outside the workspace, and a
 * work layer for inside. The base layer's metadata names the work layer, and lists what was deleted
 * and who owns what. */
#include "rootfs/internal.h"
#include "util/blocking.h"

#define TURN_CHECK 10 /* milliseconds */

typedef struct {
    const Rootfs *rootfs;
    Owners owners;
    Buffer deleted;
} SetupMetadata;

static void metadata_free(SetupMetadata *metadata) {
    owners_free(&metadata->owners);
    buffer_free(&metadata->deleted);
}

/* Lists an entry whose owner or mode is not what its layer gives it anyway. A base layer's files
 * are root's, and a work layer's are the user's. In the workspace, the user is also given what root
 * made readable to all. */
static void list_owner(SetupMetadata *metadata, const Entry *entry, const char *path,
                       bool in_workspace, mode_t stored) {
    const Ids *owner = &metadata->rootfs->owner;
    mode_t mode = entry->mode | entry->set_id;
    bool is_public = entry->kind != ENTRY_OWNER && mode & S_IROTH && !(mode & S_ISUID);
    bool given = in_workspace && (entry->uid == owner->uid || (!entry->uid && is_public));
    bool usual = given || (!in_workspace && !entry->uid && !entry->gid);
    if (!usual || mode != stored || entry->kind == ENTRY_OWNER)
        owners_put(&metadata->owners, path, given ? owner->uid : entry->uid,
                   given ? owner->gid : entry->gid, mode);
}

static bool stage_entry(SetupMetadata *metadata, Staging *staging, Entry *entry, FILE *stream,
                        bool in_workspace, Error *error) {
    AUTO_FREE char *path =
        path_join(in_workspace ? metadata->rootfs->workdir + 1 : "", entry->path);
    if (strlen(path) >= PATH_MAX || entry->uid >= IMAGE_ID_COUNT || entry->gid >= IMAGE_ID_COUNT ||
        path_within(path, METADATA_FOLDER))
        return fail(error, "/%.200s: its path or its owner can't be kept", path);
    if (entry->kind == ENTRY_DELETED) {
        buffer_add(&metadata->deleted, path, strlen(path) + 1);
        return true;
    }
    mode_t stored = entry->mode | (entry->kind == ENTRY_FOLDER ? 0700 : 0400);
    list_owner(metadata, entry, path, in_workspace, stored);
    entry->mode = stored;
    return entry->kind == ENTRY_OWNER || extractor_add(&staging->extractor, entry, stream, error);
}

static bool stage_changes(SetupMetadata *metadata, Staging *staging, FILE *stream,
                          bool in_workspace, Error *error) {
    Entry entry;
    int state;
    if (!staging_start(metadata->rootfs->store, staging, error))
        return false;
    if (!stream)
        return true;
    rewind(stream);
    while ((state = entry_read(stream, TREE_OWNERS, &entry, error)) > 0)
        if (!stage_entry(metadata, staging, &entry, stream, in_workspace, error))
            return false;
    return state == 0;
}

static FILE *open_spool(const Staging *folder, const char *name) {
    AUTO_FREE char *path = path_join(folder->path, name);
    return fopen(path, "w+e");
}

typedef struct {
    const Rootfs *rootfs;
    const Digest *cache_key;
    Digest *setup;
    Sandbox *sandbox;
} Snapshot;

static bool store_snapshot(void *context, Error *error) {
    const Snapshot *snapshot = context;
    const Rootfs *rootfs = snapshot->rootfs;
    AUTO(metadata_free) SetupMetadata metadata = {.rootfs = rootfs};
    AUTO_STAGING spools = {};
    AUTO_STAGING base = {};
    AUTO_STAGING work = {};
    AUTO_BUFFER owners = {};
    Digest workspace;
    if (!staging_start(rootfs->store, &spools, error))
        return false;
    AUTO_FCLOSE FILE *outside = open_spool(&spools, "outside");
    AUTO_FCLOSE FILE *inside = rootfs->workdir[1] ? open_spool(&spools, "inside") : nullptr;
    if (!outside || (rootfs->workdir[1] && !inside))
        return fail_errno(error, "%s", spools.path);
    if (!sandbox_diff_rootfs(snapshot->sandbox, outside, inside, error) ||
        !stage_changes(&metadata, &base, outside, false, error) ||
        !stage_changes(&metadata, &work, inside, true, error) ||
        !staging_finalize_shared(&work, nullptr, &workspace, error))
        return false;
    owners_write(&metadata.owners, nullptr, nullptr, &owners);
    return staging_add_metadata(&base, "owners", &owners, error) &&
           staging_add_metadata(&base, "deleted", &metadata.deleted, error) &&
           staging_add_metadata(&base, "workspace",
                                &(Buffer){workspace.hex, strlen(workspace.hex), 0}, error) &&
           staging_finalize_shared(&base, snapshot->cache_key, snapshot->setup, error) &&
           store_commit(rootfs->store, error);
}

static bool store_is_busy; /* with another fiber's snapshot */

bool rootfs_snapshot(const Rootfs *rootfs, Sandbox *sandbox, const Digest *cache_key, Digest *setup,
                     Error *error) {
    while (store_is_busy)
        fiber_wait(clock_now() + TURN_CHECK);
    store_is_busy = true;
    bool stored =
        blocking_run(store_snapshot, &(Snapshot){rootfs, cache_key, setup, sandbox}, error);
    store_is_busy = false;
    return stored;
}

static bool take_snapshot(Sandbox *sandbox, void *context, Error *error) {
    const Snapshot *wanted = context;
    return rootfs_snapshot(wanted->rootfs, sandbox, wanted->cache_key, wanted->setup, error);
}

bool setup_build(const Rootfs *rootfs, const SandboxSpec *spec, const Builder *builder,
                 const Digest *cache_key, Digest *setup, Error *error) {
    inputs_wait_until_past();
    return store_commit(rootfs->store, error) &&
           builder_run(spec, builder, take_snapshot, &(Snapshot){rootfs, cache_key, setup, nullptr},
                       error);
}

static bool find_workspace(const Store *store, const Digest *setup, Digest *workspace) {
    AUTO_BUFFER name = {};
    return store_has_layer(store, setup) &&
           layer_read_metadata(store, setup, "workspace", &name, IGNORED) &&
           digest_parse(buffer_text(&name), workspace) && store_has_layer(store, workspace);
}

bool setup_is_whole(const Store *store, const Digest *setup) {
    return find_workspace(store, setup, &(Digest){});
}

typedef struct {
    const Rootfs *rootfs;
    Digest layers[2]; /* outside the workspace, and in it */
} SetupLayers;

/* An earlier owner still holds unless the setup wrote that path. One for a deleted path can stay,
 * since rootfs_finish passes over it. */
static bool is_untouched(const Owner *owner, void *context) {
    const SetupLayers *setup = context;
    const char *inside = rootfs_within_workspace(setup->rootfs, owner->path);
    return (inside && !*inside) || !layer_lookup(setup->rootfs->store, &setup->layers[!!inside],
                                                 inside ? inside : owner->path, &(struct stat){});
}

bool rootfs_add_setup(Rootfs *rootfs, const Digest *name, Error *error) {
    SetupLayers setup = {rootfs, {*name}};
    AUTO_STRINGS deleted = {};
    AUTO_BUFFER owners = {};
    if (!find_workspace(rootfs->store, name, &setup.layers[1]))
        return fail(error, "your store has no undamaged copy of its layers");
    owners_filter(&rootfs->owners, is_untouched, &setup);
    if (!store_commit(rootfs->store, error) ||
        !layer_read_paths(rootfs->store, name, "deleted", &deleted, error) ||
        !layer_read_metadata(rootfs->store, name, "owners", &owners, error) ||
        !owners_read(&rootfs->owners, &owners, error) || !rootfs_prune(rootfs, &deleted, error))
        return false;
    if (rootfs->workdir[1])
        layers_add(&rootfs->layers, LAYER_WORK, &setup.layers[1]);
    layers_add(&rootfs->layers, LAYER_BASE, name);
    /* It may also have given the user files that lie in lower layers. */
    for (size_t i = rootfs->layers.count; i-- > !rootfs->on_image;)
        if (rootfs->layers.items[i].kind == LAYER_BASE && !rootfs_split_by_owner(rootfs, i, error))
            return false;
    strings_add_each(&rootfs->built_layers, ARGV(name->hex, setup.layers[1].hex));
    rootfs->has_setup = true;
    rootfs->checked_layers = rootfs->layers.count;
    return true;
}
