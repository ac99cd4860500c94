/* What each kind of target does in its own way, and what they share. */
#pragma once

#include "run/remote/remote.h"

struct Driver {
    /* Whether the target can be used, and is where `locations` allow. */
    bool (*check)(Remote *remote, const cJSON *locations, Error *error);
    /* Begins the first round. The journal is locked. */
    bool (*start)(Remote *remote, Error *error);
    /* Moves the run on, as far as that falls to a watcher. It waits for no more than a moment. */
    bool (*advance)(Remote *remote, Error *error);
    bool (*cancel)(Remote *remote, Error *error);
    /* Removes what the target holds of the run with that id. `copy` is from remote.json. */
    bool (*delete_copy)(Remote *remote, const cJSON *copy, const char *id, Error *error);
};

extern const Driver slurm_driver, ssh_driver;

/* remote.c. Takes over the target. */
bool remote_set_target(Remote *remote, cJSON *target, Error *error);
/* Reads the order anew. */
bool remote_reload(Remote *remote, Error *error);
/* Locks the journal and reloads. If another process has it by the deadline, `writer` stays NULL. */
bool remote_lock(Remote *remote, uint64_t deadline, Error *error);
bool remote_unlock(Remote *remote, Error *error);
PRINTF(2) void remote_note_waiting(Remote *remote, const char *format, ...);

/* order.c. All that is the same in every round. */
cJSON *order_make(const Remote *remote, const Run *run, bool prove);
bool order_write(const Remote *remote, Error *error);
/* Calls for the trials that are still wanted, in that many shares. */
bool order_new_round(Remote *remote, uint64_t shares, Error *error);
/* For each trial, whether it is in that share; or in any, for ALL_SHARES. The caller frees it. */
#define ALL_SHARES UINT64_MAX
uint8_t *order_trials(const cJSON *order, uint64_t share);
/* Whether a machine with that policy may take part. It reads nothing but the order. */
bool order_check_machine(const cJSON *order, Error *error);

/* round.c. Each needs the lock. Finds what the round still owes. */
bool round_open(Remote *remote, Error *error);
/* Records a row unless its trial has one from this round. `files` is its folder, which is moved. */
bool round_take(Remote *remote, const cJSON *row, uint64_t index, const char *files, Error *error);
/* Takes in all shards. */
bool round_gather(Remote *remote, Error *error);
/* After the round's workers have ended: either puts the run to rest, or leaves the order for
 * another round. `stop` is NULL, or why none may follow. */
bool round_conclude(Remote *remote, const char *stop, Error *error);
/* Puts the run to rest. `why` is for the user, if trials are missing. */
bool round_close(Remote *remote, const char *why, Error *error);
/* Keeps that node out of later rounds. */
void round_exclude(Remote *remote, const char *node, const char *why);
