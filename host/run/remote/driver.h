/* Internal to this folder: the interface of a kind of target, and the code that both kinds use. */
#pragma once

#include "run/remote/remote.h"

struct Driver {
    /* Whether the target can be used, and is where `locations` allow. */
    bool (*check)(Remote *remote, const cJSON *locations, Error *error);
    /* Begins the first round. The journal is locked. */
    bool (*start)(Remote *remote, Error *error);
    /* Does a watcher's part: polls the workers, and fetches rows or ends the round if that is due.
     * It is called in a loop, and waits only briefly. */
    bool (*advance)(Remote *remote, Error *error);
    bool (*cancel)(Remote *remote, Error *error);
    /* Removes what the target holds of the run with that id. `copy` is from remote.json. */
    bool (*delete_copy)(Remote *remote, const cJSON *copy, const char *id, Error *error);
};

extern const Driver slurm_driver, ssh_driver;

/* slurm.c. Milliseconds until the time limit of the job that we run in, or NEVER. */
uint64_t slurm_time_left(void);

/* remote.c. Takes ownership of `target`. */
bool remote_set_target(Remote *remote, cJSON *target, Error *error);
/* Reads the job spec again. */
bool remote_reload(Remote *remote, Error *error);
/* Locks the journal and reloads. If another process has it by the deadline, `writer` stays nullptr.
 */
bool remote_lock(Remote *remote, uint64_t deadline, Error *error);
bool remote_unlock(Remote *remote, Error *error);
PRINTF(2) void remote_note_waiting(Remote *remote, const char *format, ...);

/* The job spec. This makes the part of it that is the same in every round. */
cJSON *job_spec_make(const Remote *remote, const Run *run, Error *error);
bool job_spec_write(const Remote *remote, Error *error);
/* Writes the job spec of a new round: the trials that are still wanted, in that many shards. */
bool job_spec_new_round(Remote *remote, uint64_t shard_count, Error *error);
/* For each trial, whether it is in that shard; or in any, for ALL_SHARDS. The caller frees it. */
#define ALL_SHARDS UINT64_MAX
uint8_t *job_spec_trials(const cJSON *job_spec, uint64_t shard_index);
/* Whether this machine's version and location let it take part. It reads none of the run's data. */
bool job_spec_check_machine(const cJSON *job_spec, Error *error);

/* round.c. Each of these needs the journal's lock. This one sets `wanted`, `left` and `taken`. */
bool round_open(Remote *remote, Error *error);
/* Records a row unless its trial has one from this round. `files` is its folder, which is moved. */
bool round_take(Remote *remote, const cJSON *row, uint64_t index, const char *files, Error *error);
/* Calls round_take for every row of every shard. */
bool round_gather(Remote *remote, Error *error);
/* After the round's workers have ended: either closes the run, or keeps the job spec for
 * another round. `stop` is nullptr, or why none may follow. */
bool round_conclude(Remote *remote, const char *stop, Error *error);
/* Makes the run idle, and unlocks it. `why` is for the user, if trials are missing. */
bool round_close(Remote *remote, const char *why, Error *error);

/* inputs.c. Writes each of the run's layers to its work/layers/, for nodes that share the folder.
 */
bool inputs_stage(const char *run_folder, Error *error);
/* Imports from there what this store lacks, and keeps it all for the run. */
bool inputs_fill(Store *store, const char *run_folder, const cJSON *recorded, Error *error);
/* Adds all that this Store has used or imported to the gc root of the run in `recorded`. */
bool inputs_keep(Store *store, const cJSON *recorded, Error *error);
