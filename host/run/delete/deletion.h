/* Deleting runs: their folders, their copies on other machines, and what only they used in the
 * caller's store (docs/data.md). plugins/trialbox/delete/ chooses the runs and prints each step,
 * and this module does what it asks. Folders go at once, and the store's entries at the end. */
#pragma once

#include "run/delete/folder.h"
#include "store/gc.h"

typedef struct {
    Store store;
    Gc gc;
    cJSON *roots;       /* the gc roots of all runs (store/gc_roots.h) */
    Map by_id;          /* a pointer to each of those */
    RunFolder folder;   /* the one that Lua opened last */
    bool local_only;    /* copies on other machines are left */
    size_t error_count; /* runs that could not be removed; each error was printed */
} Deletion;

#define AUTO_DELETION AUTO(deletion_close) Deletion

/* `store` is the path of the caller's store. With none there, only folders can be removed. */
bool deletion_open(Deletion *deletion, const char *store, bool dry_run, Error *error);
/* These two go on to the next run after an error in one. An experiment is a name or a file. */
bool deletion_add_named(Deletion *deletion, const Strings *folders, const Strings *experiments,
                        Error *error);
/* The runs that nothing was added to for this many milliseconds, which may be UNLIMITED. */
bool deletion_add_expired(Deletion *deletion, uint64_t age, Error *error);
/* Removes from the store what those runs alone used, and the gc's other candidates. */
bool deletion_finish(Deletion *deletion, Error *error);
void deletion_close(Deletion *deletion);
