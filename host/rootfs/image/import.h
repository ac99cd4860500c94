/* Importing images that were made elsewhere: tar archives, folders and OCI layouts. */
#pragma once

#include "rootfs/image/memtree.h"

typedef struct {
    const char *choice; /* a name in an archive that holds several images; may be nullptr */
    char *name; /* set to the name that the archive gives it, or nullptr; the caller frees it */
    const Digest *cache_key; /* its cache key; may be nullptr */
} Import;

/* `path` is a tar archive, "-" for one on standard input, or a folder. Each may hold a root file
 * system, an OCI layout, or what `docker save` writes. */
bool image_import(Store *store, const char *path, Import *import, Image *image, Error *error);

/* Applies the tar archive that `fd` reads. */
bool memtree_unpack(MemTree *memtree, int fd, Error *error);
/* Applies a layer of an OCI image, which may have whiteouts. It must have `digest` once it is
 * decompressed, and `packed_digest` as it is, unless that is nullptr. */
bool memtree_unpack_layer(MemTree *memtree, const Node *file, const char *digest,
                          const char *packed_digest, Error *error);
/* By its contents. It leaves `fd` at the start. */
bool is_tar_archive(int fd);

/* oci.c. `files` are those of an archive or folder. */
bool oci_is_there(MemTree *files);
bool oci_import(MemTree *files, Import *import, Image *image, Error *error);
