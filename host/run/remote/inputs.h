/* How a run's layers get into another machine's store. */
#pragma once

#include "store/store.h"
#include "util/json.h"

/* Writes each of the run's layers to its work/layers/, for nodes that share the folder. */
bool inputs_stage(const char *run_folder, Error *error);
/* Imports from there what this store lacks, and keeps it all for the run. */
bool inputs_fill(Store *store, const char *run_folder, const cJSON *recorded, Error *error);
/* Adds all that this Store has used or imported to the gc root of the run in `recorded`. */
bool inputs_keep(Store *store, const cJSON *recorded, Error *error);
