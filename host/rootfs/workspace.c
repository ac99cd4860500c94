/* A workspace that starts as a folder of the image. */
#include "rootfs/internal.h"

typedef struct {
    Rootfs *rootfs;
    bool keeps_history;
    uint32_t holder; /* the image's owner of the folder */
    Owners others;   /* what stays another's than the workspace's owner's */
    Strings repos;   /* as paths from / */
} Taking;

static void taking_free(Taking *taking) {
    owners_free(&taking->others);
    strings_free(&taking->repos);
}

static bool note_repo(Taking *taking, const char *folder) {
    AUTO_FREE char *objects = history_find(taking->rootfs, folder);
    if (objects)
        strings_add(&taking->repos, folder);
    return objects;
}

/* The user gets what is its holder's, and what is root's but no secret. */
static bool take_visit(WalkEntry *visit, void *context) {
    Taking *taking = context;
    const Rootfs *rootfs = taking->rootfs;
    AUTO_FREE char *path = path_join(rootfs->workdir + 1, visit->entry.path);
    AUTO_FREE char *parent = path_parent(path);
    if (!taking->keeps_history && same_text(visit->name, ".git") && note_repo(taking, parent)) {
        visit->skip = true;
        return false;
    }
    const Owner *listed = owners_find(&rootfs->owners, path);
    Owner owner = listed ? *listed : (Owner){.mode = visit->entry.mode};
    bool given =
        owner.uid == rootfs->owner.uid ||
        (rootfs->user.ids.uid && (owner.uid ? owner.uid == taking->holder : owner.mode & S_IROTH));
    if (!given)
        owners_put(&taking->others, path, owner.uid, owner.gid, owner.mode);
    else if (!owner_has_mode(&owner, &visit->status))
        owners_put(&taking->others, path, rootfs->owner.uid, rootfs->owner.gid, owner.mode);
    return true;
}

static bool cut_repos(const Taking *taking, Staging *staging, const char *top, Error *error) {
    for (size_t i = 0; i < taking->repos.count; i++) {
        const char *repo = taking->repos.items[i];
        AUTO_FREE char *to = path_join(staging->path, *top ? path_within(repo, top) : repo);
        if (!history_prune(taking->rootfs, repo, to, error))
            return fail_within(
                error, "can't cut the history of the image's /%s (`keep_history` leaves it whole)",
                repo);
    }
    return true;
}

/* Lists the folders that hold the repos' uncut histories, outside the workspace's mount. */
static void list_uncut(const Taking *taking, Buffer *list) {
    for (size_t i = 0; i < taking->repos.count; i++) {
        AUTO_FREE char *own = path_join(taking->repos.items[i], ".git");
        AUTO_FREE char *objects = history_find(taking->rootfs, taking->repos.items[i]);
        const char *const paths[] = {own, objects};
        for (size_t n = 0; n < LENGTH(paths); n++)
            if (!rootfs_within_workspace(taking->rootfs, paths[n]))
                buffer_add(list, paths[n], strlen(paths[n]) + 1);
    }
}

/* With / as the workspace, deeper repos are tools such as pyenv, which need their tags. */
static bool find_near_root(WalkEntry *visit, void *taking, Error *error) {
    (void)error;
    visit->skip = true;
    if (visit->entry.kind == ENTRY_FOLDER)
        note_repo(taking, visit->entry.path);
    return true;
}

/* A repo above the workspace knows its future too. */
static bool find_outer_repos(Taking *taking, Error *error) {
    const Rootfs *rootfs = taking->rootfs;
    const char *workdir = rootfs->workdir + 1;
    AUTO_FREE char *image = store_layer_path(rootfs->store, &rootfs->image);
    note_repo(taking, "");
    for (const char *slash = workdir; (slash = strchr(slash, '/')); slash++) {
        AUTO_FREE char *above = format_text("%.*s", (int)(slash - workdir), workdir);
        note_repo(taking, above);
    }
    return *workdir || tree_walk(AT_FDCWD, image, "", find_near_root, taking, error);
}

/* The folders above a cut .git must keep the image's modes. */
static bool take_modes(WalkEntry *visit, void *context, Error *error) {
    const Rootfs *rootfs = context;
    struct stat status;
    visit->skip = same_text(visit->name, ".git");
    return visit->skip ||
           !layer_lookup(rootfs->store, &rootfs->image, visit->entry.path, &status) ||
           fchmodat(visit->folder, visit->name, status.st_mode & 01777, 0) == 0 ||
           fail_errno(error, "%s", visit->entry.path);
}

/* Makes a work layer, and a base layer of the repos outside it, whose notes say the rest. */
static bool make_layers(Rootfs *rootfs, bool keeps_history, const Digest recipes[2],
                        Digest layers[2], Error *error) {
    const char *top = rootfs->workdir + 1;
    const Owner *holder = owners_find(&rootfs->owners, top);
    AUTO(taking_free) Taking inner = {rootfs, keeps_history, holder ? holder->uid : 0, {0}, {0}};
    AUTO(taking_free) Taking outer = {.rootfs = rootfs};
    AUTO_FREE char *image = store_layer_path(rootfs->store, &rootfs->image);
    AUTO_FREE char *folder = path_join(image, top);
    AUTO_STAGING work = {0};
    AUTO_STAGING base = {0};
    AUTO_BUFFER owners = {0};
    AUTO_BUFFER uncut = {0};
    bool has_folder = *top && layer_lookup(rootfs->store, &rootfs->image, top, &(struct stat){0});
    if (!staging_start(rootfs->store, &work, error) ||
        !staging_start(rootfs->store, &base, error) ||
        (has_folder && !link_tree(&work, folder, take_visit, &inner, error)) ||
        (!keeps_history && !find_outer_repos(&outer, error)) ||
        !cut_repos(&inner, &work, top, error) || !cut_repos(&outer, &base, "", error) ||
        !tree_walk(AT_FDCWD, base.path, "", take_modes, rootfs, error))
        return false;
    owners_write(&inner.others, NULL, NULL, &owners);
    list_uncut(&inner, &uncut);
    list_uncut(&outer, &uncut);
    return staging_add_metadata(&base, "owners", &owners, error) &&
           staging_add_metadata(&base, "uncut", &uncut, error) &&
           link_tree_finalize(&work, &recipes[0], &layers[0], error) &&
           link_tree_finalize(&base, &recipes[1], &layers[1], error) &&
           store_commit(rootfs->store, error);
}

static bool lies_outside(const Owner *owner, void *rootfs) {
    return !rootfs_within_workspace(rootfs, owner->path);
}

/* The helper makes the workspace's own folder, with the mode 755. */
static bool take_owners(Rootfs *rootfs, const Digest *notes, Error *error) {
    const char *top = rootfs->workdir + 1;
    AUTO_BUFFER list = {0};
    struct stat status;
    owners_filter(&rootfs->owners, lies_outside, rootfs);
    if (*top && layer_lookup(rootfs->store, &rootfs->image, top, &status) &&
        (status.st_mode & 01777) != 0755)
        owners_put(&rootfs->owners, top, rootfs->owner.uid, rootfs->owner.gid, status.st_mode);
    return layer_read_metadata(rootfs->store, notes, "owners", &list, error) &&
           owners_read(&rootfs->owners, &list, error);
}

bool workspace_take(Rootfs *rootfs, bool keeps_history, Error *error) {
    AUTO_FREE char *what =
        format_text("workspace %d %d %u:%u %s", keeps_history, !rootfs->user.ids.uid,
                    rootfs->owner.uid, rootfs->owner.gid, rootfs->workdir);
    Digest work = recipe_after(&rootfs->image, what), layers[2];
    const Digest recipes[] = {work, recipe_after(&work, "outside")};
    AUTO_STRINGS uncut = {0};
    if ((!(store_cache_lookup(rootfs->store, &recipes[0], &layers[0]) &&
           store_cache_lookup(rootfs->store, &recipes[1], &layers[1])) &&
         !make_layers(rootfs, keeps_history, recipes, layers, error)) ||
        !take_owners(rootfs, &layers[1], error) ||
        !layer_read_paths(rootfs->store, &layers[1], "uncut", &uncut, error) ||
        !rootfs_prune(rootfs, &uncut, error))
        return false;
    if (uncut.count)
        layers_add_as(&rootfs->layers, &(struct Layer){LAYER_BASE, layers[1], recipes[1]});
    if (rootfs->workdir[1])
        layers_add_as(&rootfs->layers, &(struct Layer){LAYER_WORK, layers[0], recipes[0]});
    return true;
}
