/* What `trialbox worker` does on the other machines. */
#pragma once

#include "util/error.h"

/* worker.c. Does one share of a round. What goes wrong is also told in its status. */
bool worker_do_share(const char *folder, const char *round, uint64_t share, Error *error);
/* slurm.c. The job that follows a round: takes in its rows, and submits the next. */
bool worker_end_round(const char *folder, Error *error);
/* serve.c. The far end of an ssh connection. */
bool worker_serve(Error *error);
/* forget.c. Removes a run from this machine's store. */
bool worker_delete_copy(const char *id, Error *error);
