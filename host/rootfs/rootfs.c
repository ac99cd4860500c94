#include "rootfs/internal.h"

#include <assert.h>

/* The helper renames the workspace into place, and an overlay renames no folder of a longer path.
 */
#define WORKDIR_LENGTH_MAX 255

static const Account root = {.name = "root", .home = "/root"};
static const Account agent = {{SANDBOX_USER, SANDBOX_USER, 0, {}}, "agent", HOME_PATH};

static bool is_within_any(const char *path, const char *const *folders) {
    while (*folders && !path_within(path, *folders))
        folders++;
    return *folders;
}

static bool check_unmounted(const Rootfs *rootfs, const char *path, Error *error) {
    return !is_within_any(path, ARGV("/proc", "/sys", "/dev", OWN_PATH,
                                     rootfs->has_shared ? "/shared" : nullptr)) ||
           fail(error, "%s is the sandbox's own; use a folder such as /opt", path);
}

static const char *first_given(const char *options, const char *image, const char *fallback) {
    return options ? options : image ? image : fallback;
}

static bool start_on_system(Rootfs *rootfs, const Layers *system, const RootfsOptions *options,
                            Error *error) {
    const char *workdir = rootfs->workdir =
        copy_text(options->workdir ? options->workdir : DEFAULT_WORKDIR);
    if (is_one_of(workdir, ARGV("/", "/etc", "/tmp", "/run", "/var", "/home", VERIFY_PATH)))
        return fail(error, "workdir: the workspace would hide the sandbox's own %s", workdir);
    if (strlen(workdir) > WORKDIR_LENGTH_MAX)
        return fail(error, "workdir: %.100s… is too long", workdir);
    if (!base_check_path(workdir, error))
        return fail_within(error, "workdir");
    rootfs->cwd = copy_text(workdir);
    rootfs->has_bash = true;
    rootfs->user = options->user && same_text(options->user, "root") ? root : agent;
    layers_add_all(&rootfs->layers, system);
    if (options->user && !same_text(options->user, rootfs->user.name) &&
        !rootfs_find_account(rootfs, options->user, &rootfs->user, error))
        return fail_within(error, "user");
    rootfs->owner = rootfs->user.ids.uid ? rootfs->user.ids : agent.ids;
    return base_add_folders(rootfs->store, workdir, options->shared, &rootfs->layers, error);
}

/* The workspace covers what lies at its path. At /etc, /run or /home it would hide files that the
 * sandbox needs, so there / becomes the workspace, and commands still start in the folder that was
 * asked for. */
static bool choose_workdir(Rootfs *rootfs, const Image *image, const RootfsOptions *options,
                           Error *error) {
    const char *own = image->config.workdir;
    const char *workdir =
        first_given(options->workdir, own && own[1] ? own : nullptr, options->default_workdir);
    struct stat status;
    rootfs->cwd = rootfs_resolve(rootfs, workdir ? workdir : DEFAULT_WORKDIR);
    bool hides = is_one_of(rootfs->cwd, ARGV("/etc", "/run", "/home"));
    rootfs->workdir = copy_text(hides ? "/" : rootfs->cwd);
    if (layer_lookup(rootfs->store, &rootfs->image, rootfs->cwd + 1, &status) &&
        !S_ISDIR(status.st_mode))
        return fail(error, "workdir: %s is not a folder in the image", rootfs->cwd);
    if (strlen(rootfs->workdir) > WORKDIR_LENGTH_MAX || same_text(rootfs->workdir, VERIFY_PATH))
        return fail(error, "workdir: %.100s is too long, or the verifier's own", rootfs->workdir);
    return check_unmounted(rootfs, rootfs->workdir, error) || fail_within(error, "workdir");
}

/* Root can use anyone's files, so for root the workspace stays with whoever has it. */
static bool choose_user(Rootfs *rootfs, const Image *image, const RootfsOptions *options,
                        Error *error) {
    const char *user = first_given(nullptr, image->config.user, options->default_user);
    AUTO_FREE char *bash = rootfs_resolve(rootfs, "/bin/bash");
    rootfs->has_bash = layer_lookup(rootfs->store, &rootfs->image, bash + 1, &(struct stat){});
    if (!accounts_read(rootfs, error))
        return false;
    accounts_add_root(rootfs);
    /* An account that nobody uses would take the id that `useradd` is expected to give. */
    const char *chosen = options->user ? options->user : options->avoid_root ? nullptr : user;
    rootfs->adds_agent = options->needs_agent || !chosen ||
                         !accounts_find(rootfs, chosen, &rootfs->user, IGNORED) ||
                         !*rootfs->user.name;
    if (rootfs->adds_agent)
        accounts_add_agent(rootfs);
    bool known = accounts_find(rootfs, user ? user : "0", &rootfs->user, error);
    rootfs->image_uid = rootfs->user.ids.uid;
    if (options->user || !user || (known && options->avoid_root && !rootfs->image_uid))
        known = accounts_find(rootfs, options->user ? options->user : "1000", &rootfs->user, error);
    if (!known)
        return fail_within(error, "user");
    const Owner *top = owners_find(&rootfs->owners, rootfs->workdir + 1);
    bool theirs = !rootfs->user.ids.uid && top && top->uid < UINT16_MAX && top->gid < UINT16_MAX;
    rootfs->owner = theirs ? (Ids){.uid = top->uid, .gid = top->gid} : rootfs->user.ids;
    return true;
}

static void start_unbuilt(Rootfs *rootfs, const RootfsOptions *options) {
    rootfs->unbuilt = true;
    rootfs->image = digest_of("", 0);
    rootfs->workdir = copy_text(first_given(options->workdir, nullptr, DEFAULT_WORKDIR));
    rootfs->cwd = copy_text(rootfs->workdir);
    rootfs->user = agent;
    rootfs->owner = agent.ids;
}

static bool start_on_image(Rootfs *rootfs, const Image *image, const RootfsOptions *options,
                           Error *error) {
    rootfs->on_image = true;
    if (!*image->layer.hex) {
        start_unbuilt(rootfs, options);
        return true;
    }
    rootfs->image = image->layer;
    rootfs->has_parent = layer_parent(rootfs->store->folder, &image->layer, &(Digest){});
    strings_add(&rootfs->built_layers, image->layer.hex);
    layers_add(&rootfs->layers, LAYER_BASE, &image->layer);
    strings_add_all(&rootfs->variables, &image->config.variables);
    rootfs->startup = cJSON_Duplicate(image->config.startup, true);
    return owners_read(&rootfs->owners, &image->owners, error) &&
           choose_workdir(rootfs, image, options, error) &&
           choose_user(rootfs, image, options, error) &&
           workspace_from_image(rootfs, options->keeps_history, error) &&
           rootfs_split_by_owner(rootfs, 0, error) && skeleton_add(rootfs, options->shared, error);
}

bool rootfs_start(Rootfs *rootfs, Store *store, const Layers *system, const Image *image,
                  const RootfsOptions *options, Error *error) {
    *rootfs = (Rootfs){.site = site_load(error),
                       .store = store,
                       .sets_locale = !image || options->sets_locale,
                       .has_shared = options->shared->count};
    if (!rootfs->site || !(image ? start_on_image(rootfs, image, options, error)
                                 : start_on_system(rootfs, system, options, error)))
        return false;
    rootfs->checked_layers = rootfs->layers.count;
    return true;
}

Rootfs rootfs_copy(const Rootfs *rootfs) {
    assert(!rootfs->resolved_paths.count && !rootfs->chown_list.data);
    Rootfs copy = *rootfs;
    copy.layers = (Layers){};
    for (size_t i = 0; i < rootfs->layers.count; i++)
        *APPEND(copy.layers.items, copy.layers.count) = rootfs->layers.items[i];
    copy.built_layers = copy.variables = (Strings){};
    strings_add_all(&copy.built_layers, &rootfs->built_layers);
    strings_add_all(&copy.variables, &rootfs->variables);
    copy.owners = (Owners){};
    for (size_t i = 0; i < rootfs->owners.count; i++) {
        const Owner *owner = rootfs->owners.entries[i].value;
        owners_put(&copy.owners, owner->path, owner->uid, owner->gid, owner->mode);
    }
    copy.workdir = copy_text(rootfs->workdir);
    copy.cwd = copy_text(rootfs->cwd);
    copy.startup = cJSON_Duplicate(rootfs->startup, true);
    copy.passwd = copy.group = (Buffer){};
    buffer_add(&copy.passwd, rootfs->passwd.data, rootfs->passwd.length);
    buffer_add(&copy.group, rootfs->group.data, rootfs->group.length);
    return copy;
}

const char *rootfs_locate(Rootfs *rootfs, const char *path, LayerKind *kind, Error *error) {
    if (rootfs->on_image) {
        AUTO_FREE char *real = rootfs_resolve(rootfs, path);
        strings_add(&rootfs->resolved_paths, real);
        path = rootfs->resolved_paths.items[rootfs->resolved_paths.count - 1];
    }
    const char *inside = rootfs_within_workspace(rootfs, path + 1);
    const char *home = rootfs->user.ids.uid && rootfs->user.home[1] ? rootfs->user.home : HOME_PATH;
    bool users = is_within_any(path, ARGV(HOME_PATH, home, "/tmp", "/var/tmp"));
    struct stat status;
    /* Base layers lie over home layers, so only a base layer can replace a base layer's file. */
    if (users && (rootfs->on_image || rootfs->has_setup) &&
        rootfs_lookup_in(rootfs, rootfs->checked_layers, LAYER_BASE, path + 1, &status))
        users = S_ISDIR(status.st_mode);
    *kind = inside ? LAYER_WORK : users ? LAYER_HOME : LAYER_BASE;
    if (inside)
        return inside;
    bool is_free =
        rootfs->on_image ? check_unmounted(rootfs, path, error) : base_check_path(path, error);
    return is_free ? path + 1 : nullptr;
}

bool rootfs_remove_image_git_dir(Rootfs *rootfs, const char *path, Error *error) {
    AUTO_FREE char *real = rootfs->on_image ? rootfs_resolve(rootfs, path) : nullptr;
    AUTO_FREE char *git = real ? path_join(real + 1, ".git") : nullptr;
    return !git || !layer_lookup(rootfs->store, &rootfs->image, git, &(struct stat){}) ||
           rootfs_prune(rootfs, &(Strings){&git, 1}, error);
}

void rootfs_offer_layers(const Rootfs *rootfs, LayerKind kind, Repo *repo) {
    repo->spare_layers = kind == LAYER_WORK ? rootfs->spare_layers : 0;
    repo->lower = &rootfs->layers;
}

void rootfs_add_shared_layers(Rootfs *rootfs, const RepoPin *pin) {
    rootfs->spare_layers -= pin->shared.count;
    layers_add_all(&rootfs->layers, &pin->shared);
}

/* The folders that both a new layer and an earlier base layer have. */
typedef struct {
    const Rootfs *rootfs;
    Owners modes; /* as the earlier layers have them */
    bool differ;  /* a new layer has another mode for one of them */
} CoveredFolders;

static bool collect_covered(WalkEntry *visit, void *context, Error *error) {
    CoveredFolders *covered = context;
    const Rootfs *rootfs = covered->rootfs;
    const char *path = visit->entry.path;
    struct stat below;
    visit->skip = visit->entry.kind != ENTRY_FOLDER ||
                  !rootfs_lookup_in(rootfs, rootfs->checked_layers, LAYER_BASE, path, &below);
    if (visit->skip)
        return true;
    if (S_ISLNK(below.st_mode))
        return fail(error,
                    "a fixture's folder would hide the image's link /%s; give the files in it "
                    "a fixture of their own",
                    path);
    if ((visit->skip = !S_ISDIR(below.st_mode)))
        return true;
    owners_put(&covered->modes, path, 0, 0, below.st_mode);
    covered->differ |= (below.st_mode & 01777) != visit->entry.mode;
    return true;
}

/* Adds a layer that holds only these folders, with these modes. */
static bool add_mode_layer(Rootfs *rootfs, LayerKind kind, Owners *modes, Error *error) {
    AUTO_BUFFER list = {};
    owners_write(modes, nullptr, nullptr, &list);
    Digest listed = digest_of(list.data, list.length),
           cache_key = cache_key_after(&listed, "modes"), layer;
    if (!store_cache_lookup(rootfs->store, &cache_key, &layer)) {
        AUTO_STAGING staging = {};
        AUTO_FREE size_t *sorted = map_sorted(modes);
        bool ok = staging_start(rootfs->store, &staging, error);
        for (size_t i = 0; ok && i < modes->count; i++) {
            const Owner *folder = modes->entries[sorted[i]].value;
            ok = staging_add_folder(&staging, folder->path, folder->mode, error);
        }
        if (!ok || !staging_finalize_shared(&staging, &cache_key, &layer, error))
            return false;
    }
    layers_add(&rootfs->layers, kind, &layer);
    return true;
}

char *rootfs_add_mount_point(Rootfs *rootfs, const char *wanted, Error *error) {
    LayerKind kind;
    const char *inside = rootfs_locate(rootfs, wanted, &kind, error);
    if (!inside)
        return nullptr;
    /* The system base has no image to give its user a folder. */
    if (kind == LAYER_BASE && !rootfs->on_image)
        kind = LAYER_HOME;
    const char *top = kind == LAYER_WORK ? rootfs->workdir : "/";
    AUTO(map_free) Owners modes = {};
    bool is_there = true;
    for (size_t length = 0; inside[length];) {
        length += 1 + strcspn(inside + length + 1, "/");
        AUTO_FREE char *folder = format_text("%.*s", (int)length, inside);
        AUTO_FREE char *path = path_join(top, folder);
        struct stat status;
        if ((is_there = rootfs_lookup(rootfs, path + 1, &status)) && !S_ISDIR(status.st_mode))
            return fail_as(nullptr, error, "%s is not a folder", path);
        owners_put(&modes, folder, 0, 0, is_there ? status.st_mode & 01777 : 0755);
    }
    if (!is_there && !add_mode_layer(rootfs, kind, &modes, error))
        return nullptr;
    rootfs->checked_layers = rootfs->layers.count;
    return path_join(top, inside);
}

bool rootfs_preserve_modes(Rootfs *rootfs, Error *error) {
    assert(rootfs->checked_layers <= rootfs->layers.count);
    CoveredFolders covered = {.rootfs = rootfs};
    bool ok = true;
    for (size_t i = rootfs->checked_layers;
         ok && (rootfs->on_image || rootfs->has_setup) && i < rootfs->layers.count; i++) {
        AUTO_FREE char *folder = store_layer_path(rootfs->store, &rootfs->layers.items[i].name);
        ok = rootfs->layers.items[i].kind != LAYER_BASE ||
             (store_commit(rootfs->store, error) &&
              tree_walk(AT_FDCWD, folder, "", collect_covered, &covered, error));
    }
    ok = ok && (!covered.differ || add_mode_layer(rootfs, LAYER_BASE, &covered.modes, error));
    owners_free(&covered.modes);
    rootfs->checked_layers = rootfs->layers.count;
    return ok;
}

typedef struct {
    const Rootfs *rootfs;
    const char *essential; /* a path whose owner must change to or from the sandbox's user */
} ChownCheck;

/* Whether the layers give a path another owner or mode than it should have. */
static bool needs_chown(const Owner *owner, void *context) {
    ChownCheck *check = context;
    const Rootfs *rootfs = check->rootfs;
    const char *inside = rootfs_within_workspace(rootfs, owner->path);
    struct stat status = {.st_mode = S_IFDIR | 0755};
    const struct Layer *layer =
        inside && !*inside ? nullptr : rootfs_lookup(rootfs, owner->path, &status);
    if (!layer && !(inside && !*inside))
        return false;
    bool in_base = layer && layer->kind == LAYER_BASE;
    uint32_t uid = in_base ? 0 : rootfs->owner.uid;
    if (uid != owner->uid && (uid == rootfs->user.ids.uid || owner->uid == rootfs->user.ids.uid))
        check->essential = owner->path;
    return uid != owner->uid || (in_base && owner->gid) || !owner_has_mode(owner, &status);
}

bool rootfs_finish(Rootfs *rootfs, const char *reason, bool prefer_root, Error *error) {
    ChownCheck check = {.rootfs = rootfs};
    buffer_free(&rootfs->chown_list);
    owners_write(&rootfs->owners, needs_chown, &check, &rootfs->chown_list);
    if (!rootfs->user.ids.uid && !site_check_root(rootfs->site, error))
        return rootfs->on_image && fail_within(error, "its user is root");
    if (reason && !site_check_root(rootfs->site, error))
        return fail_within(error, "%s", reason);
    if (check.essential && !site_check_root(rootfs->site, error))
        return fail_within(error, "to give /%s its owner", check.essential);
    rootfs->root = !rootfs->user.ids.uid || reason ||
                   (rootfs->site->rule->root &&
                    (prefer_root || rootfs->chown_list.length || rootfs->user.ids.group_count));
    return true;
}

void rootfs_fill_spec(const Rootfs *rootfs, SandboxSpec *spec) {
    spec->root = rootfs->root;
    spec->workdir = rootfs->workdir;
    spec->layers = &rootfs->layers;
    spec->on_image = rootfs->on_image;
    spec->owner = &rootfs->owner;
    spec->owners = rootfs->root ? &rootfs->chown_list : nullptr;
}

void rootfs_free(Rootfs *rootfs) {
    layers_free(&rootfs->layers);
    strings_free(&rootfs->built_layers);
    owners_free(&rootfs->owners);
    free(rootfs->workdir);
    free(rootfs->cwd);
    strings_free(&rootfs->variables);
    cJSON_Delete(rootfs->startup);
    strings_free(&rootfs->resolved_paths);
    buffer_free(&rootfs->passwd);
    buffer_free(&rootfs->group);
    buffer_free(&rootfs->chown_list);
    *rootfs = (Rootfs){};
}
