/* Deleting runs: their folders, and what only they used in the caller's store (docs/data.md). Each
 * step is told on standard output. */
#pragma once

#include "store/gc.h"

typedef struct {
    Store store;
    Gc sweep;
    cJSON *notes;        /* the store's, of runs */
    const cJSON **by_id; /* the same, in order */
    size_t count;
    StringMap ancestors; /* the folders that some noted run lies within */
    StringMap siblings;  /* the runs that lie beside one that is missing: an id to its folder */
    bool local_only;     /* other machines are not asked to forget a run */
    size_t faults;       /* runs that could not be removed, each of which was told */
} Deletion;

#define AUTO_DELETION AUTO(deletion_close) Deletion

/* `store` is the path of the caller's store. With none there, only folders can be removed. */
bool deletion_open(Deletion *deletion, const char *store, bool dry_run, Error *error);
/* Each of these three goes on to the next run after a fault. */
void deletion_add_folder(Deletion *deletion, const char *path);
/* By the experiment's name or file. */
void deletion_add_experiment(Deletion *deletion, const char *wanted);
/* The runs that nothing was added to for this many milliseconds, which may be UNLIMITED. */
void deletion_add_expired(Deletion *deletion, uint64_t age);
/* Removes from the store what those runs alone used, and whatever else the sweep suspects. */
bool deletion_finish(Deletion *deletion, Error *error);
void deletion_close(Deletion *deletion);
