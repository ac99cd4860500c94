#include "rootfs/image/freeze.h"

#include "rootfs/image/memtree.h"
#include "rootfs/inputs/system_base.h"
#include "util/files.h"
#include "util/glob.h"

static bool is_wanted(Visit *visit, void *exclude) {
    visit->skip = !entry_is_public(&visit->entry) || globs_match(exclude, visit->entry.path);
    return !visit->skip;
}

bool system_freeze(Store *store, const Strings *exclude, Image *image, Error *error) {
    AUTO(layers_free) Layers layers = {0};
    if (!base_add_system(store, &layers, error) || !store_commit(store, error))
        return false;
    AUTO_FREE char *made_up = store_layer_path(store, &layers.items[0].name);
    AUTO_SKETCH sketch = sketch_empty(store);
    return sketch_add_outside(&sketch, made_up, "", NULL, NULL, error) &&
           sketch_add_outside(&sketch, "/usr", "usr", is_wanted, (void *)exclude, error) &&
           sketch_seal(&sketch, NULL, image, error);
}
