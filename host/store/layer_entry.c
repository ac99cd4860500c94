/* A layer's entry in layers/ is a folder that has the layer's tree at LAYER_TREE, as the helper
 * needs it. In format 1 of the store the entry was the tree itself. */
#include "store/internal.h"
#include "util/files.h"

#include <sys/file.h>

/* The entry's mode lets the helper in whatever its group is. The store itself is closed to others.
 */
bool layer_wrap(int folder, const char *tree, const char *entry) {
    AUTO_FREE char *place = path_join(entry, LAYER_TREE);
    return (mkdirat(folder, entry, 0700) == 0 || errno == EEXIST) &&
           fchmodat(folder, entry, 0755, 0) == 0 && renameat(folder, tree, folder, place) == 0;
}

/* Between the two renames the layer is at NAME.new, where the next call finds it after a crash. */
static bool convert(int layers, const char *name) {
    AUTO_FREE char *tree = path_join(name, LAYER_TREE);
    AUTO_FREE char *entry = format_text("%s.new", name);
    if (flock(layers, LOCK_EX) < 0)
        return false;
    /* In this order, since another process may publish the layer at any time. */
    bool is_there = faccessat(layers, name, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
    if (faccessat(layers, tree, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return true;
    if (is_there && !layer_wrap(layers, name, entry))
        return false;
    return renameat2(layers, entry, layers, name, RENAME_NOREPLACE) == 0 ||
           (errno == EEXIST && remove_tree(layers, entry, IGNORED));
}

int layer_open_top(const Store *store, const Digest *layer) {
    int top = layer_open_own(store, layer, ".", FOLDER_FLAGS);
    if (top >= 0 || errno != ENOENT)
        return top;
    AUTO_CLOSE int layers = openat(store->folder, "layers", FOLDER_FLAGS);
    return layers >= 0 && convert(layers, layer->hex)
               ? layer_open_own(store, layer, ".", FOLDER_FLAGS)
               : -1;
}
