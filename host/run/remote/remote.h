/* A run on other machines, as its owner's commands see it (docs/remote.md).
 *
 * A run goes in rounds. An order (results/shards.h) divides the trials that are missing into
 * shares, a worker does each share, and what they finished is taken into the journal. What was lost
 * makes the next round. Slurm and ssh differ only in how workers are started and their shards come
 * back. */
#pragma once

#include "run/remote/channel.h"
#include "run/run.h"

typedef struct Driver Driver;

typedef struct {
    const Driver *driver;   /* NULL for this machine */
    cJSON *target;          /* as in plan/target.h */
    char *folder;           /* absolute */
    cJSON *order;           /* NULL once the run is at rest */
    RunWriter *writer, own; /* `writer` is set while we hold the journal's lock */
    uint8_t *wanted;        /* then, for each trial, whether the round still owes it */
    uint64_t left, taken;   /* how many it owes, and how many it has given */

    bool sent;         /* by this process */
    bool last_round;   /* no other is to follow it */
    bool seen_working; /* its workers were found alive */
    bool patient;      /* a machine that does not answer is tried again */
    char waiting[240]; /* what holds it up, or "" */
    uint64_t attached, next_poll, failures;
    Channel channel;
    bool following;
} Remote;

#define AUTO_REMOTE AUTO(remote_close) Remote

/* Takes over the target, and refuses it now if it can't do this plan. Nothing of the plan is sent.
 */
bool remote_choose(Remote *remote, cJSON *target, const Plan *plan, Error *error);
/* Starts the trials that `run` does not skip. With `prove`, its tasks are proved there first. */
bool remote_send(Remote *remote, Run *run, bool prove, Error *error);
/* Opens any run, wherever it is and whether or not it is under way. */
bool remote_attach(Remote *remote, const char *folder, Error *error);
/* Ends its workers and keeps what they finished. With `abandon`, it does so without their machine.
 */
bool remote_cancel(Remote *remote, bool abandon, Error *error);
void remote_close(Remote *remote);
/* Brings a run to rest if its workers are gone. */
bool remote_reconcile(const char *folder, Error *error);

/* watch.c. Shows the run until it is at rest, or a signal comes: that is then left in `*caught`. */
bool remote_watch(Remote *remote, Display *display, int *caught, Error *error);

/* history.c: the run's remote.json. It has the last `target`, the `copies` that other machines
 * hold, and why it `stopped` early. A run that never left has an empty object. NULL on an error. */
cJSON *remote_state_read(const char *folder, Error *error);
bool remote_state_write(const char *folder, const cJSON *state, Error *error);
/* Notes that the run goes on at this target. */
bool remote_state_begin(const char *folder, const cJSON *target, Error *error);
/* Its entry in `copies`, which has the `target` and its `nodes`. */
cJSON *remote_state_copy(cJSON *state, const cJSON *target);
