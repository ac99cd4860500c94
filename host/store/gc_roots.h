/* A gc root is a JSON file in the store that says where a run's folder is, and which entries gc
 * must keep for it. An experiment has one too. That lists what was made for it, also by `check` or
 * by a run that never began, so that `rm` can find it; it keeps nothing alive. */
#pragma once

#include "store/store.h"

#define RUN_ROOTS "runs"
#define EXPERIMENT_ROOTS "experiments"

/* Keeps all that this Store has used, for the run. `folder` is nullptr on a node that only works
 * for it. `file` and `name` are its experiment's. */
bool store_add_run_root(Store *store, const char *id, const char *folder, const char *file,
                        const char *name, Error *error);
/* Whether another process that added this run's root is still running. */
bool store_run_is_live(const Store *store, const Digest *id);
bool store_knows_run(const Store *store, const char *id);
/* Lists all that this Store has used in the experiment's root, if it has made or fetched anything,
 * or has a text layer. */
bool store_add_experiment_root(Store *store, const char *file, const char *name, Error *error);

/* An object from ids, in order, to roots, each with `file`, `name`, `folders`, `entries`, and
 * `time` in seconds since 1970. `kind` is RUN_ROOTS or EXPERIMENT_ROOTS. */
cJSON *store_read_roots(const Store *store, const char *kind, Error *error);
void root_add_entries(const cJSON *gc_root, StringMap *entries);
