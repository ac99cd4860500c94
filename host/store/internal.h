/* What the files of the store share. */
#pragma once

#include "store/manifest.h"
#include "store/store.h"

/* What one process has done with the store. It changes also where the store itself does not. */
struct StoreUse {
    int leases;
    StringMap entries;   /* "layers/DIGEST" and the like, for each that is held */
    StringMap checked;   /* a layer to "", or to how it is damaged */
    StringMap cache;     /* each that was recalled or sealed, to its layer */
    StringMap preferred; /* the same, from a lock */
    Map digests;         /* a digest cache, as in manifest.h */
};

/* Locks the byte of the file `holds` that stands for a digest: F_RDLCK to use an entry, and F_WRLCK
 * to remove it. Only a reader waits. */
bool store_lock(const Store *store, const Digest *name, short type);
/* Looks at a layer anew. NULL if it is sound; else "" if it is not there, or how it is damaged. The
 * caller frees that, and `manifest`, which is the sound layer's. */
char *store_check_layer(const Store *store, const Digest *layer, Manifest *manifest);
/* Moves an entry out of sight at once, into the trash. A missing one is no error. */
bool store_discard(Store *store, const char *entry, Error *error);
/* Deletes that, and what killed processes have left. Adds the size of the former to `bytes`. */
bool store_empty_trash(Store *store, uint64_t *bytes, Error *error);
