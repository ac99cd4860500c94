#include "rootfs/obtain_image.h"

#include "rootfs/image/import.h"
#include "rootfs/inputs/fixture.h"
#include "util/files.h"

/* How much larger a root file system is than its compressed archive, as a rule. */
#define COMPRESSION 3

typedef struct {
    Hasher hasher;
    uint64_t bytes;
    bool is_fresh; /* a file has just changed, so the import must not be cached */
} ArchiveScan;

static bool scan_entry(WalkEntry *visit, void *context, Error *) {
    ArchiveScan *scan = context;
    const struct stat *status = &visit->status;
    uint64_t fields[] = {status->st_dev,
                         status->st_ino,
                         visit->entry.size,
                         visit->entry.time,
                         (uint64_t)status->st_ctime,
                         (uint64_t)status->st_ctim.tv_nsec};
    hasher_add_text(&scan->hasher, visit->entry.path);
    hasher_add(&scan->hasher, fields, sizeof fields);
    scan->is_fresh = scan->is_fresh || just_changed(status);
    scan->bytes += visit->entry.size;
    return true;
}

static bool scan_archive(const char *path, ArchiveScan *scan, Digest *cache_key, Error *error) {
    AUTO_FREE char *real = realpath(path, nullptr);
    *scan = (ArchiveScan){.hasher = hasher_of("archive 3")};
    if (!real)
        return fail_errno(error, "%s", path);
    bool walked = tree_walk(AT_FDCWD, real, ".", scan_entry, scan, error);
    *cache_key = hasher_finish(&scan->hasher);
    return walked;
}

static bool obtain_archive(Store *store, const ImageSource *source, Image *image, Error *error) {
    ArchiveScan scan;
    Digest cache_key;
    if (!scan_archive(source->what, &scan, &cache_key, error))
        return false;
    if (!source->fresh && image_cache_lookup(store, &cache_key, image))
        return true;
    Import import = {.cache_key = scan.is_fresh ? nullptr : &cache_key};
    bool imported = image_import(store, source->what, &import, image, error);
    free(import.name);
    return imported;
}

static bool obtain(Store *store, const ImageSource *source, Image *image, Error *error) {
    if (source->kind == FROM_DOCKERFILE)
        return dockerfile_build(store, source, image, error);
    if (source->kind == FROM_DEBIAN)
        return debian_build(store, source, image, error);
    if (source->kind == FROM_REGISTRY)
        return source_find(store, source, source->what, true, source_deadline(source), nullptr,
                           image, error);
    return source->kind == FROM_ARCHIVE ? obtain_archive(store, source, image, error)
                                        : image_open(store, source->what, image, error);
}

/* A pack has each layer that its run has used. Those that an image was made by way of must not be
 * among them, as they have the files that it deleted or replaced. */
bool image_obtain(Store *store, const ImageSource *source, Image *image, Error *error) {
    store->makes_image = true;
    bool obtained = obtain(store, source, image, error);
    store->makes_image = false;
    if (obtained)
        store_has_layer(store, &image->layer); /* which counts it as used */
    return obtained;
}

static bool estimate_archive(Store *store, const char *path, ImageEstimate *estimate,
                             Error *error) {
    AUTO_IMAGE image = {};
    ArchiveScan scan;
    Digest cache_key;
    if (!scan_archive(path, &scan, &cache_key, error))
        return false;
    const char *suffix = strrchr(path_name(path), '.');
    bool is_compressed = suffix && strchr(suffix, 'z');
    estimate->ready = image_cache_lookup(store, &cache_key, &image);
    estimate->bytes = estimate->ready ? 0 : scan.bytes * (is_compressed ? COMPRESSION : 1);
    return true;
}

static bool estimate_any(Store *store, const ImageSource *source, ImageEstimate *estimate,
                         Error *error) {
    AUTO_IMAGE image = {};
    *estimate = (ImageEstimate){};
    if (source->kind == FROM_DOCKERFILE)
        return dockerfile_estimate(store, source, estimate, error);
    if (source->kind == FROM_DEBIAN)
        return debian_estimate(store, source, estimate, error);
    if (source->kind == FROM_ARCHIVE)
        return estimate_archive(store, source->what, estimate, error);
    bool found = source->kind == FROM_NAME ? image_open(store, source->what, &image, error)
                                           : source_find(store, source, source->what, true, 0,
                                                         &estimate->partial, &image, error);
    estimate->ready = !estimate->partial;
    return found;
}

bool image_estimate(Store *store, const ImageSource *source, ImageEstimate *estimate,
                    Error *error) {
    store->makes_image = true;
    bool estimated = estimate_any(store, source, estimate, error);
    store->makes_image = false;
    return estimated;
}
