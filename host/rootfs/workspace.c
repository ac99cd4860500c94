/* A workspace that starts as a folder of the image. Its files are put into a work layer, so
 * that the sandbox's user owns them. Unless the history is to be kept, each git repo in or above
 * the folder gets a pruned .git (history.c), and the full one is removed from the layers. */
#include "rootfs/history.h"
#include "rootfs/internal.h"

typedef struct {
    Rootfs *rootfs;
    KeptHistory kept;
    uint32_t folder_uid; /* the image's owner of the folder */
    Owners others;       /* paths that need another owner or mode than the work layer gives them */
    const char *image;   /* its layer's tree, which has all of each repo (image/parent.h) */
    Strings repos;       /* as paths from / */
} WorkspaceScan;

static void scan_free(WorkspaceScan *scan) {
    owners_free(&scan->others);
    strings_free(&scan->repos);
}

static bool find_history(const WorkspaceScan *scan, const char *repo, History *history) {
    AUTO_FREE char *git = format_text("/%s/.git", repo);
    return history_find(scan->image, git, history);
}

/* One that git might read and we can't is added too, so that it is refused and not left whole. */
static bool add_if_repo(WorkspaceScan *scan, const char *folder) {
    AUTO(history_free) History history = {};
    bool found =
        find_history(scan, folder, &history) || (history.has_objects && scan->kept == KEEPS_PAST);
    if (found)
        strings_add(&scan->repos, folder);
    return found;
}

/* Decides who owns an entry of the workspace. A user other than root is given the files of the
 * folder's owner in the image, and root's files that everyone may read. Others keep their owner. */
static bool scan_entry(WalkEntry *visit, void *context) {
    WorkspaceScan *scan = context;
    const Rootfs *rootfs = scan->rootfs;
    AUTO_FREE char *path = path_join(rootfs->workdir + 1, visit->entry.path);
    AUTO_FREE char *parent = path_parent(path);
    if (scan->kept != KEEPS_ALL && same_text(visit->name, ".git") && add_if_repo(scan, parent)) {
        visit->skip = true;
        return false;
    }
    const Owner *listed = owners_find(&rootfs->owners, path);
    Owner owner = listed ? *listed : (Owner){.mode = visit->entry.mode};
    bool to_user = owner.uid == rootfs->owner.uid ||
                   (rootfs->user.ids.uid && !(owner.mode & S_ISUID) &&
                    (owner.uid ? owner.uid == scan->folder_uid : owner.mode & S_IROTH));
    if (!to_user)
        owners_put(&scan->others, path, owner.uid, owner.gid, owner.mode);
    else if (!owner_has_mode(&owner, &visit->status))
        owners_put(&scan->others, path, rootfs->owner.uid, rootfs->owner.gid, owner.mode);
    return true;
}

typedef struct {
    Owners *owners;
    uint32_t uid, gid;
} NewOwner;

static bool list_owner(WalkEntry *visit, void *context, Error *) {
    const NewOwner *owner = context;
    owners_put(owner->owners, visit->entry.path, owner->uid, owner->gid, visit->entry.mode);
    return true;
}

/* Outside the workspace, a pruned .git is for whoever owned the full one. */
static bool list_repo_owners(const WorkspaceScan *scan, const Staging *staging, Owners *owners,
                             Error *error) {
    for (size_t i = 0; scan->kept == KEEPS_PAST && i < scan->repos.count; i++) {
        AUTO_FREE char *git = path_join(scan->repos.items[i], ".git");
        const Owner *old = owners_find(&scan->rootfs->owners, git);
        if (old && !tree_walk(staging->root, git, git, list_owner,
                              &(NewOwner){owners, old->uid, old->gid}, error))
            return false;
    }
    return true;
}

static bool fail_to_cut(const char *repo, Error *error) {
    return fail_within(
        error, "can't cut the history of the image's /%s (`keep_history` leaves it whole)", repo);
}

/* A .git may lead to a folder of another name in the workspace, which `work` then has too. */
static bool remove_copied_histories(const WorkspaceScan *scan, const Staging *work, Error *error) {
    for (size_t i = 0; scan->kept == KEEPS_PAST && i < scan->repos.count; i++) {
        const char *repo = scan->repos.items[i];
        AUTO(history_free) History history = {};
        find_history(scan, repo, &history);
        const char *copy = rootfs_within_workspace(scan->rootfs, history.common + 1);
        /* Outside the workspace, it is removed from the image's layer and not from `work`. */
        bool is_apart = !copy && rootfs_within_workspace(scan->rootfs, repo);
        if ((copy && !*copy) || (!is_apart && path_within(repo, history.common + 1))) {
            error_set(error, "%s holds both its history and the task's files", history.common);
            return fail_to_cut(repo, error);
        }
        if (copy && !remove_tree(work->root, copy, error))
            return false;
    }
    return true;
}

static bool prune_repos(const WorkspaceScan *scan, Staging *staging, const char *top,
                        Error *error) {
    for (size_t i = 0; i < scan->repos.count; i++) {
        const char *repo = scan->repos.items[i];
        AUTO_FREE char *to =
            format_text("%s/%s/.git", staging->path, *top ? path_within(repo, top) : repo);
        AUTO_FREE char *files = path_join(scan->image, repo);
        AUTO(history_free) History history = {};
        PrunedRepo pruned = {.to = to, .files = files, .drops_tags = scan->kept == KEEPS_NO_TAGS};
        bool is_valid = find_history(scan, repo, &history) ||
                        fail(error, "it has no HEAD, or that or its objects/ is a symbolic link");
        if (!is_valid || !history_prune(staging->store, &history, &pruned, error))
            return fail_to_cut(repo, error);
    }
    return true;
}

/* Lists the folders with the repos' full histories that the workspace's mount does not hide. */
static void list_full_histories(const WorkspaceScan *scan, Buffer *list) {
    for (size_t i = 0; i < scan->repos.count; i++) {
        AUTO_FREE char *own = path_join(scan->repos.items[i], ".git");
        AUTO(history_free) History history = {};
        find_history(scan, scan->repos.items[i], &history);
        const char *const paths[] = {own, history.common + 1};
        for (size_t n = 0; n < LENGTH(paths); n++)
            if (!rootfs_within_workspace(scan->rootfs, paths[n]))
                buffer_add(list, paths[n], strlen(paths[n]) + 1);
    }
}

/* With / as the workspace, any repo may be the task's. Where tags are dropped, only those directly
 * under it are pruned: deeper ones may be tools such as pyenv, which need theirs. */
static bool find_below_root(WalkEntry *visit, void *context, Error *) {
    WorkspaceScan *scan = context;
    visit->skip = scan->kept == KEEPS_NO_TAGS || same_text(visit->name, ".git");
    if (visit->entry.kind == ENTRY_FOLDER && folder_has(visit->folder, visit->name, ".git"))
        add_if_repo(scan, visit->entry.path);
    return true;
}

/* A repo that contains the workspace may hold later versions of its files too. */
static bool find_outer_repos(WorkspaceScan *scan, Error *error) {
    const char *workdir = scan->rootfs->workdir + 1;
    add_if_repo(scan, "");
    for (const char *slash = workdir; (slash = strchr(slash, '/')); slash++) {
        AUTO_FREE char *above = format_text("%.*s", (int)(slash - workdir), workdir);
        add_if_repo(scan, above);
    }
    return *workdir || tree_walk(AT_FDCWD, scan->image, "", find_below_root, scan, error);
}

/* The folders above a pruned .git must keep the image's modes. */
static bool copy_image_mode(WalkEntry *visit, void *context, Error *error) {
    const Rootfs *rootfs = context;
    struct stat status;
    visit->skip = same_text(visit->name, ".git");
    return visit->skip ||
           !layer_lookup(rootfs->store, &rootfs->image, visit->entry.path, &status) ||
           fchmodat(visit->folder, visit->name, status.st_mode & 01777, 0) == 0 ||
           fail_errno(error, "%s", visit->entry.path);
}

/* Makes layers[0], the work layer, and layers[1], a base layer with the pruned repos outside the
 * workspace. Its metadata lists the workspace's owners, and the full histories to remove. */
static bool make_layers(Rootfs *rootfs, KeptHistory kept, const Digest cache_keys[2],
                        Digest layers[2], Error *error) {
    const char *top = rootfs->workdir + 1;
    const Owner *own = owners_find(&rootfs->owners, top);
    AUTO_FREE char *image = store_layer_path(rootfs->store, &rootfs->image);
    AUTO(scan_free)
    WorkspaceScan inner = {rootfs, kept, own ? own->uid : 0, .image = image};
    AUTO(scan_free) WorkspaceScan outer = {rootfs, kept, .image = image};
    AUTO_STAGING work = {};
    AUTO_STAGING base = {};
    AUTO_BUFFER owners = {};
    AUTO_BUFFER full_histories = {};
    bool has_folder = *top && layer_lookup(rootfs->store, &rootfs->image, top, &(struct stat){});
    if (!staging_start(rootfs->store, &work, error) ||
        !staging_start(rootfs->store, &base, error) ||
        (has_folder &&
         !link_layer(&work, &rootfs->image, top, LAYER_WORK, scan_entry, &inner, error)) ||
        (kept != KEEPS_ALL && !find_outer_repos(&outer, error)) ||
        !remove_copied_histories(&inner, &work, error) ||
        !remove_copied_histories(&outer, &work, error) || !prune_repos(&inner, &work, top, error) ||
        !prune_repos(&outer, &base, "", error) ||
        !list_repo_owners(&outer, &base, &inner.others, error) ||
        !tree_walk(AT_FDCWD, base.path, "", copy_image_mode, rootfs, error))
        return false;
    owners_write(&inner.others, nullptr, nullptr, &owners);
    list_full_histories(&inner, &full_histories);
    list_full_histories(&outer, &full_histories);
    return staging_add_metadata(&base, "owners", &owners, error) &&
           staging_add_metadata(&base, "uncut", &full_histories, error) &&
           staging_finalize_shared(&work, &cache_keys[0], &layers[0], error) &&
           staging_finalize_shared(&base, &cache_keys[1], &layers[1], error) &&
           store_commit(rootfs->store, error);
}

static bool lies_outside(const Owner *owner, void *rootfs) {
    return !rootfs_within_workspace(rootfs, owner->path);
}

/* Replaces the image's owners within the workspace by those that make_layers chose. The helper
 * makes the workspace's top folder with mode 755, so any other mode must be listed too. */
static bool load_owners(Rootfs *rootfs, const Digest *metadata_layer, Error *error) {
    const char *top = rootfs->workdir + 1;
    AUTO_BUFFER list = {};
    struct stat status;
    owners_filter(&rootfs->owners, lies_outside, rootfs);
    if (*top && layer_lookup(rootfs->store, &rootfs->image, top, &status) &&
        (status.st_mode & 01777) != 0755)
        owners_put(&rootfs->owners, top, rootfs->owner.uid, rootfs->owner.gid, status.st_mode);
    return layer_read_metadata(rootfs->store, metadata_layer, "owners", &list, error) &&
           owners_read(&rootfs->owners, &list, error);
}

bool workspace_from_image(Rootfs *rootfs, KeptHistory kept, Error *error) {
    /* The cache keys are in a run's digests, so these never change. */
    static const char *const rules[] = {
        [KEEPS_NO_TAGS] = "0", [KEEPS_ALL] = "1", [KEEPS_PAST] = "2"};
    AUTO_FREE char *what =
        format_text("workspace %s %d %u:%u %s", rules[kept], !rootfs->user.ids.uid,
                    rootfs->owner.uid, rootfs->owner.gid, rootfs->workdir);
    Digest work = cache_key_after(&rootfs->image, what), layers[2];
    const Digest cache_keys[] = {work, cache_key_after(&work, "outside")};
    AUTO_STRINGS full_histories = {};
    if ((!(store_cache_lookup(rootfs->store, &cache_keys[0], &layers[0]) &&
           store_cache_lookup(rootfs->store, &cache_keys[1], &layers[1])) &&
         !make_layers(rootfs, kept, cache_keys, layers, error)) ||
        !load_owners(rootfs, &layers[1], error) ||
        !layer_read_paths(rootfs->store, &layers[1], "uncut", &full_histories, error) ||
        !rootfs_prune(rootfs, &full_histories, error))
        return false;
    if (full_histories.count)
        layers_add_as(&rootfs->layers, &(struct Layer){LAYER_BASE, layers[1], cache_keys[1]});
    if (full_histories.count && kept == KEEPS_PAST &&
        !rootfs_split_by_owner(rootfs, rootfs->layers.count - 1, error))
        return false;
    if (rootfs->workdir[1])
        layers_add_as(&rootfs->layers, &(struct Layer){LAYER_WORK, layers[0], cache_keys[0]});
    return true;
}
