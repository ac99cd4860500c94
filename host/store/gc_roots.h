/* The store's note of each run: where its folder is, and which entries it needs. An experiment's
 * note lists what was made for it, also by `check` or a run that never began, and keeps nothing. */
#pragma once

#include "store/store.h"

#define RUN_ROOTS "runs"
#define EXPERIMENT_ROOTS "experiments"

/* Keeps all that this Store has used, for the run. `folder` is NULL on a node that only works for
 * it. `file` and `name` are its experiment's. */
bool store_add_run_root(Store *store, const char *id, const char *folder, const char *file,
                        const char *name, Error *error);
/* Whether another process that called that is still there. */
bool store_run_is_live(const Store *store, const Digest *id);
bool store_knows_run(const Store *store, const char *id);
/* Notes all that this Store has used, if any of that is new. */
bool store_add_experiment_root(Store *store, const char *file, const char *name, Error *error);

/* An object of ids, in order, to notes, each with `file`, `name`, `folders`, `entries`, and `time`
 * in seconds since 1970. `kind` is RUN_ROOTS or EXPERIMENT_ROOTS. */
cJSON *store_read_roots(const Store *store, const char *kind, Error *error);
