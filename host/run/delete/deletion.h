/* Deleting runs: their folders, and what only they used in the caller's store (docs/data.md). Each
 * step is told on standard output. */
#pragma once

#include "store/gc.h"

typedef struct {
    Store store;
    Sweep sweep;
    cJSON *notes;        /* the store's, of runs */
    const cJSON **by_id; /* the same, in order */
    size_t count;
    Pins ancestors;  /* the folders that some noted run lies within */
    Pins neighbours; /* the runs that lie beside one that is missing: an id to its folder */
    bool local_only; /* other machines are not asked to forget a run */
    size_t faults;   /* runs that could not be removed, each of which was told */
} Removal;

#define AUTO_REMOVAL AUTO(removal_close) Removal

/* `store` is the path of the caller's store. With none there, only folders can be removed. */
bool removal_open(Removal *removal, const char *store, bool dry_run, Error *error);
/* Each of these three goes on to the next run after a fault. */
void removal_add_folder(Removal *removal, const char *path);
/* By the experiment's name or file. */
void removal_add_experiment(Removal *removal, const char *wanted);
/* The runs that nothing was added to for this many milliseconds, which may be UNLIMITED. */
void removal_add_expired(Removal *removal, uint64_t age);
/* Removes from the store what those runs alone used, and whatever else the sweep suspects. */
bool removal_finish(Removal *removal, Error *error);
void removal_close(Removal *removal);
