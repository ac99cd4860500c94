/* Finding paths in layers, which may hold links to anywhere. */
#include "rootfs/internal.h"

#define TEXT_SIZE_MAX GIB

bool layer_lookup(const Store *store, const Digest *layer, const char *path, struct stat *status) {
    AUTO_CLOSE int fd = layer_open(store, layer, path, O_PATH);
    return fd >= 0 && fstat(fd, status) == 0;
}

bool layer_read(const Store *store, const Digest *layer, const char *path, Buffer *out,
                Error *error) {
    AUTO_CLOSE int fd = layer_open(store, layer, path, O_RDONLY);
    if (fd < 0)
        return fail_errno(error, "/%s", path);
    return file_read_descriptor(fd, TEXT_SIZE_MAX, out, error) || fail_within(error, "/%s", path);
}

/* In the workspace, a whiteout or a file hides what lower layers have at its path and within it. */
const struct Layer *layers_lookup(const Store *store, const Layers *layers, LayerKind kind,
                                  const char *path, struct stat *status) {
    for (size_t i = layers->count; i-- > 0;) {
        const struct Layer *layer = &layers->items[i];
        if (layer->kind != kind)
            continue;
        mode_t mode = layer_mode_now(store, &layer->name, path);
        if (mode) {
            *status = (struct stat){.st_mode = mode};
            return S_ISCHR(mode) ? nullptr : layer;
        }
        if (kind == LAYER_WORK && (errno == ENOTDIR || errno == ELOOP))
            break;
    }
    return nullptr;
}

const struct Layer *rootfs_lookup_in(const Rootfs *rootfs, size_t count, LayerKind kind,
                                     const char *path, struct stat *status) {
    return layers_lookup(rootfs->store, &(Layers){rootfs->layers.items, count}, kind, path, status);
}

const char *rootfs_within_workspace(const Rootfs *rootfs, const char *path) {
    return rootfs->workdir[1] ? path_within(path, rootfs->workdir + 1) : nullptr;
}

const struct Layer *rootfs_lookup(const Rootfs *rootfs, const char *path, struct stat *status) {
    const char *inside = rootfs_within_workspace(rootfs, path);
    size_t count = rootfs->layers.count;
    if (inside)
        return rootfs_lookup_in(rootfs, count, LAYER_WORK, inside, status);
    const struct Layer *layer = rootfs_lookup_in(rootfs, count, LAYER_BASE, path, status);
    return layer ? layer : rootfs_lookup_in(rootfs, count, LAYER_HOME, path, status);
}

static bool read_image_link(void *context, const char *path, char target[PATH_MAX]) {
    const Rootfs *rootfs = context;
    AUTO_CLOSE int fd = layer_open(rootfs->store, &rootfs->image, path + 1, O_PATH);
    return fd >= 0 && readlinkat(fd, "", target, PATH_MAX - 1) > 0;
}

char *rootfs_resolve(const Rootfs *rootfs, const char *path) {
    return path_resolve_with(read_image_link, (void *)rootfs, path);
}
