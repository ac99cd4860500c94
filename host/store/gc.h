/* Removing from the store what nothing needs. That is safe beside any other command: an entry stays
 * while a run's gc root (gc_roots.h) lists it, an image's name links to it, it is another layer's
 * parent (parent.h), or another process leases it. The caller adds candidates to a Gc, and then
 * calls gc_finish. */
#pragma once

#include "store/store.h"

/* Starts with `store` and `dry_run` set. */
typedef struct {
    Store *store;
    bool dry_run;
    StringMap forgotten;  /* the ids of runs whose roots no longer count */
    StringMap candidates; /* entries, as in "layers/DIGEST", that go unless something needs them */
    StringMap files;      /* experiment files whose roots go with their last run */
    bool remove_mirrors;  /* also those of kept runs, which only make a fetch quick */
    uint64_t bytes;
    size_t removed, in_use;
} Gc;

#define AUTO_GC AUTO(gc_free) Gc

/* Fails if a process is at work on the run. Else none can begin until the store is closed. */
bool gc_claim_run(Gc *gc, const char *id, Error *error);
/* Forgets a run, and makes candidates of its entries. `gc_root` is its root, or nullptr. */
void gc_add_run(Gc *gc, const char *id, const cJSON *gc_root);
void gc_add_experiment(Gc *gc, const char *file);
bool gc_add_everything(Gc *gc, Error *error);
/* Removes the candidates that nothing needs, then the roots. The counts add up over several calls.
 */
bool gc_finish(Gc *gc, Error *error);
void gc_free(Gc *gc);

/* Forgets a run that this machine only worked for, and removes what only it used. One that has a
 * folder here stays, and one that the store does not know is no error. */
bool store_forget_foreign_run(Store *store, const char *id, Error *error);
/* Removes a layer unless something needs it. */
bool store_release_layer(Store *store, const Digest *layer, Error *error);

/* Reads every file of every layer. The next use of one that is damaged makes it anew, or fails. */
bool store_verify(Store *store, size_t *count, size_t *damaged, Error *error);
/* Empties a store, whatever it holds, unless a process is using it. */
bool store_erase(const char *path, Error *error);
