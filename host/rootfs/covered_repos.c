/* An overlay merges folders. If one repo lay over another, the commits of the lower one, which may
 * hold the task's solution, would stay readable. So the lower one's history is taken away. */
#include "rootfs/internal.h"

typedef struct {
    const Rootfs *rootfs;
    LayerKind kind;  /* of the new layer */
    const char *top; /* where that lies, as a path from / */
    Strings covered; /* as paths from / */
} Covering;

static bool is_folder_below(const Covering *covering, const char *path) {
    const Layers *layers = &covering->rootfs->layers;
    for (const struct Layer *lower = layers->items; lower < layers->items + layers->count; lower++)
        if ((lower->kind == LAYER_WORK) == (covering->kind == LAYER_WORK) &&
            S_ISDIR(layer_mode_now(covering->rootfs->store, &lower->name, path)))
            return true;
    return false;
}

static bool note_if_covered(WalkEntry *visit, void *context, Error *) {
    Covering *covering = context;
    const char *path = visit->entry.path;
    visit->skip = visit->entry.kind != ENTRY_FOLDER || !is_folder_below(covering, path);
    if (visit->skip || !folder_has(visit->folder, visit->name, "HEAD") ||
        !folder_has(visit->folder, visit->name, "objects"))
        return true;
    AUTO_FREE char *objects = path_join(path, "objects");
    if ((visit->skip = is_folder_below(covering, objects)))
        strings_take(&covering->covered, path_join(covering->top, path));
    return true;
}

bool rootfs_remove_covered_repos(Rootfs *rootfs, LayerKind kind, const Digest *layer,
                                 Error *error) {
    Covering covering = {rootfs, kind, kind == LAYER_WORK ? rootfs->workdir + 1 : "", {}};
    bool covers = false;
    for (size_t i = 0; i < rootfs->layers.count; i++)
        covers |= (rootfs->layers.items[i].kind == LAYER_WORK) == (kind == LAYER_WORK);
    AUTO_FREE char *folder = store_layer_path_now(rootfs->store, layer);
    bool done =
        !covers || (tree_walk(AT_FDCWD, folder, "", note_if_covered, &covering, error) &&
                    (!covering.covered.count || rootfs_prune(rootfs, &covering.covered, error)));
    strings_free(&covering.covered);
    return done;
}
