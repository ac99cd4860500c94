/* A staging folder: a layer that is being written. Fill it, normalize it and finalize it. The
 * Staging owns the folder until then, and staging_discard removes one that was not finalized. */
#pragma once

#include "store/store.h"

typedef struct {
    Store *store;
    char *path;
    int root;
    Extractor extractor;
    Digest parent; /* set it to a checked layer if the tree is a difference from that (parent.h) */
} Staging;

#define AUTO_STAGING AUTO(staging_discard) Staging

bool staging_start(Store *store, Staging *staging, Error *error);
/* With a strict extractor, and `mode` for its top folder. Call extractor_finish before finalizing.
 */
bool staging_start_strict(Store *store, Staging *staging, mode_t mode, Error *error);
bool staging_add_folder(Staging *staging, const char *path, mode_t mode, Error *error);
bool staging_add_file(Staging *staging, const char *path, const char *data, size_t length,
                      mode_t mode, Error *error);
bool staging_add_link(Staging *staging, const char *path, const char *target, Error *error);
/* Adds a hard link to a file of another layer, which must not be changed afterwards. `before` is
 * its status, just read. */
bool staging_link(Staging *staging, const char *path, int from, const char *name,
                  const struct stat *before, Error *error);
/* Hides that path of the layers beneath. Missing folders above it are made. */
bool staging_add_whiteout(Staging *staging, const char *path, Error *error);
/* A Visitor that copies each entry into the Staging that is its context. */
bool staging_add_visit(WalkEntry *visit, void *staging, Error *error);
/* Gives each entry the mode that git would, the store's group and this time. */
bool staging_normalize(Staging *staging, time_t time, Error *error);
/* Makes it a pending layer (store.h), and gives its name: the digest of its paths, modes, times and
 * contents. `cache_key`, which may be nullptr, is for store_cache_lookup. */
bool staging_finalize(Staging *staging, const Digest *cache_key, Digest *name, Error *error);
/* The same for one whose files may be hard links into other layers, and so keep their modes and
 * times. It first gives each entry the store's group, and folders and links FILE_TIME. */
bool staging_finalize_shared(Staging *staging, const Digest *cache_key, Digest *name, Error *error);
void staging_discard(Staging *staging);
