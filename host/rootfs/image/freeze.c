#include "rootfs/obtain_image.h"

#include "rootfs/image/memtree.h"
#include "rootfs/inputs/system_base.h"
#include "util/glob.h"

static bool is_wanted(WalkEntry *visit, void *exclude) {
    visit->skip = !entry_is_public(&visit->entry) || globs_match(exclude, visit->entry.path);
    return !visit->skip;
}

bool system_freeze(Store *store, const Strings *exclude, Image *image, Error *error) {
    AUTO(layers_free) Layers layers = {};
    if (!base_add_system(store, &layers, error) || !store_commit(store, error))
        return false;
    AUTO_FREE char *skeleton = store_layer_path(store, &layers.items[0].name);
    AUTO_MEMTREE memtree = memtree_empty(store);
    return memtree_add_outside(&memtree, skeleton, "", nullptr, nullptr, error) &&
           memtree_add_outside(&memtree, "/usr", "usr", is_wanted, (void *)exclude, error) &&
           memtree_finalize(&memtree, nullptr, image, error);
}
