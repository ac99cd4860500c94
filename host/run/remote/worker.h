/* What `trialbox worker` does on the other machines. */
#pragma once

#include "util/error.h"

/* worker.c. Runs one shard of a round. An error is also written to its status. */
bool worker_run_shard(const char *folder, const char *round, uint64_t shard_index, Error *error);
/* slurm.c. The collector job: records a round's rows, and submits the next. */
bool worker_end_round(const char *folder, Error *error);
/* serve.c. The far end of an ssh connection. */
bool worker_serve(Error *error);
/* delete_copy.c. Removes a run from this machine's store. */
bool worker_delete_copy(const char *id, Error *error);
