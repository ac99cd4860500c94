/* An overlay merges folders. If one repo lay over another, the commits of the lower one, which may
 * hold the task's solution, would stay readable. So the lower one's history is taken away. */
#include "rootfs/internal.h"

typedef struct {
    const char *top; /* where the new layer lies, as a path from / */
    Strings lower;   /* the folders of the layers that it merges with */
    Strings covered; /* as paths from / */
} Covering;

static bool is_folder_below(const Covering *covering, const char *path) {
    for (size_t i = 0; i < covering->lower.count; i++) {
        AUTO_CLOSE int layer = open(covering->lower.items[i], O_PATH | O_CLOEXEC);
        AUTO_CLOSE int found = open_beneath(layer, path, O_PATH | O_DIRECTORY);
        if (found >= 0)
            return true;
    }
    return false;
}

static bool has(const WalkEntry *visit, const char *name) {
    AUTO_FREE char *path = path_join(visit->name, name);
    return faccessat(visit->folder, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

static bool note_if_covered(WalkEntry *visit, void *context, Error *) {
    Covering *covering = context;
    const char *path = visit->entry.path;
    visit->skip = visit->entry.kind != ENTRY_FOLDER || !is_folder_below(covering, path);
    if (visit->skip || !has(visit, "HEAD") || !has(visit, "objects"))
        return true;
    AUTO_FREE char *objects = path_join(path, "objects");
    if ((visit->skip = is_folder_below(covering, objects)))
        strings_take(&covering->covered, path_join(covering->top, path));
    return true;
}

bool rootfs_remove_covered_repos(Rootfs *rootfs, LayerKind kind, const Digest *layer,
                                 Error *error) {
    Covering covering = {.top = kind == LAYER_WORK ? rootfs->workdir + 1 : ""};
    for (size_t i = 0; i < rootfs->layers.count; i++) {
        const struct Layer *lower = &rootfs->layers.items[i];
        if ((lower->kind == LAYER_WORK) == (kind == LAYER_WORK))
            strings_take(&covering.lower, store_layer_path_now(rootfs->store, &lower->name));
    }
    AUTO_FREE char *folder = store_layer_path_now(rootfs->store, layer);
    bool done = !covering.lower.count ||
                (tree_walk(AT_FDCWD, folder, "", note_if_covered, &covering, error) &&
                 (!covering.covered.count || rootfs_prune(rootfs, &covering.covered, error)));
    strings_free(&covering.lower);
    strings_free(&covering.covered);
    return done;
}
