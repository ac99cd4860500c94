/* Deleting runs: their folders, their copies on other machines, and what only they used in the
 * caller's store (docs/data.md). Each step is printed. The store knows a run by its gc root
 * (store/gc_roots.h), which lists the run's folders and the entries that it needs. The deletion_add
 * functions remove folders at once; the store's entries go in deletion_finish. */
#pragma once

#include "store/gc.h"

typedef struct {
    Store store;
    Gc gc;
    cJSON *roots;        /* the gc roots of all runs */
    Map by_id;           /* a pointer to each of those */
    StringMap ancestors; /* as a set: every folder above a run's folder */
    StringMap siblings;  /* root_find_folders's cache */
    bool local_only;     /* copies on other machines are left */
    size_t error_count;  /* runs that could not be removed; each error was printed */
} Deletion;

#define AUTO_DELETION AUTO(deletion_close) Deletion

/* `store` is the path of the caller's store. With none there, only folders can be removed. */
bool deletion_open(Deletion *deletion, const char *store, bool dry_run, Error *error);
/* Each of these three goes on to the next run after an error. */
void deletion_add_folder(Deletion *deletion, const char *path);
/* By the experiment's name or file. */
void deletion_add_experiment(Deletion *deletion, const char *wanted);
/* The runs that nothing was added to for this many milliseconds, which may be UNLIMITED. */
void deletion_add_expired(Deletion *deletion, uint64_t age);
/* Removes from the store what those runs alone used, and the gc's other candidates. */
bool deletion_finish(Deletion *deletion, Error *error);
void deletion_close(Deletion *deletion);
