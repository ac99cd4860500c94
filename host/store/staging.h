/* A layer that is being written. */
#pragma once

#include "store/store.h"

typedef struct {
    Store *store;
    char *path;
    int root;
    Planter planter;
} Draft;

#define AUTO_DRAFT AUTO(draft_discard) Draft

bool draft_start(Store *store, Draft *draft, Error *error);
bool draft_add_folder(Draft *draft, const char *path, mode_t mode, Error *error);
bool draft_add_file(Draft *draft, const char *path, const char *data, size_t length, mode_t mode,
                    Error *error);
bool draft_add_link(Draft *draft, const char *path, const char *target, Error *error);
/* A visitor that copies into the draft in its context. */
bool draft_add_visit(Visit *visit, void *draft, Error *error);
/* Gives each entry a plain mode, the store's group and this time. */
bool draft_settle(Draft *draft, time_t time, Error *error);
/* Makes a finished draft a layer, and gives its name: the digest of its paths, modes, times and
 * contents. `recipe`, which may be NULL, is for store_recall. */
bool draft_seal(Draft *draft, const Digest *recipe, Digest *name, Error *error);
void draft_discard(Draft *draft);
