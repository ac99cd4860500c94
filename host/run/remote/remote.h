/* A run on other machines, as seen from the commands that send, watch and cancel it
 * (docs/remote.md). No process has to stay up: all state is in the run's folder.
 *
 * A run goes in rounds. The job spec (results/shards.h) lists the trials that are missing, and
 * divides them into shards. A worker runs each shard, and writes a journal of its own. Those rows
 * are then moved into the run's journal, and the trials that are still missing make the next round.
 * A Driver starts the workers and fetches their rows, on Slurm or over ssh.
 *
 * The job spec exists for as long as the run is under way; without one, the run is idle. Only the
 * process that holds the journal's lock may add rows or change the job spec. */
#pragma once

#include "run/remote/channel.h"
#include "run/run.h"
#include "site/target.h"

typedef struct Driver Driver;

typedef struct {
    const Driver *driver;   /* nullptr for this machine */
    cJSON *target;          /* as in site/target.h */
    char *folder;           /* absolute */
    cJSON *job_spec;        /* nullptr if the run is idle */
    RunWriter *writer, own; /* `writer` is set while we hold the journal's lock */
    uint8_t *wanted;      /* under the lock: for each trial, whether the round has yet to run it */
    uint64_t left, taken; /* how many are wanted, and how many rows the round has recorded */

    bool proves;       /* its workers are to prove the tasks first */
    bool sent;         /* by this process */
    bool last_round;   /* no further round may be started */
    bool seen_working; /* its workers were found alive */
    bool reconnects;   /* a machine that does not answer is tried again */
    char waiting[240]; /* what holds it up, or "" */
    uint64_t attached, next_poll, failures;
    Channel channel;
    bool following;
} Remote;

#define AUTO_REMOTE AUTO(remote_close) Remote

/* Takes ownership of `target`, and fails if it can't run this plan. Nothing is sent yet. */
bool remote_choose(Remote *remote, cJSON *target, const Plan *plan, Error *error);
/* Starts the trials that `run` does not skip. */
bool remote_send(Remote *remote, Run *run, Error *error);
/* Opens any run, wherever it is and whether or not it is under way. */
bool remote_attach(Remote *remote, const char *folder, Error *error);
/* Ends its workers and keeps what they finished. With `abandon`, their machine is not contacted. */
bool remote_cancel(Remote *remote, bool abandon, Error *error);
void remote_close(Remote *remote);
/* If a run's workers are all gone, records what they finished and makes the run idle. */
bool remote_reconcile(const char *folder, Error *error);

/* watch.c. Shows the run until it is idle or a signal comes, whose number goes in `*caught`. */
bool remote_watch(Remote *remote, Display *display, int *caught, Error *error);

/* state.c: the run's remote.json. It has the last `target`, the `copies` that other machines
 * hold, and why it `stopped` early. With no such file it is an empty object. nullptr on an error.
 */
cJSON *remote_state_read(const char *folder, Error *error);
bool remote_state_write(const char *folder, const cJSON *state, Error *error);
/* Records that the run now goes on at this target. */
bool remote_state_begin(const char *folder, const cJSON *target, Error *error);
/* Finds or adds the target's entry in `copies`, with `target` and `nodes`. `state` owns it. */
cJSON *remote_state_copy(cJSON *state, const cJSON *target);

/* delete_copy.c. It fails for a run that is under way on other machines. */
bool remote_check_idle(const char *folder, Error *error);
/* Does nothing for a run that was only ever local, and fails for one that is under way. A copy that
 * could not be removed stays listed in remote.json, for another try. */
bool remote_delete_copies(const char *folder, const cJSON *recorded, Error *error);

/* What `trialbox worker` does on the other machines.
 * worker.c. Runs one shard of a round. An error is also written to its status. */
bool worker_run_shard(const char *folder, const char *round, uint64_t shard_index, Error *error);
/* slurm.c. The collector job: records a round's rows, and submits the next. */
bool worker_end_round(const char *folder, Error *error);
/* serve.c. The far end of an ssh connection. */
bool worker_serve(Error *error);
/* delete_copy.c. Removes a run from this machine's store. */
bool worker_delete_copy(const char *id, Error *error);
