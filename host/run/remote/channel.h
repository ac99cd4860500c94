/* The two ends of an ssh connection. Each message is a line of JSON, and a tree may follow it.
 *
 * The far end greets with {trialbox, location, node}, and then takes requests, each with `do` and
 * the `run`'s id. It may answer anything with {error}.
 *
 *   start    order, layers, variables, spent  ->  {lacks}; a tree and those layers  ->  {}
 *   follow   round, from                      ->  {row} and a tree, {status, spent, working},
 *                                                 and at last {ended: "done|cancelled|unknown"}
 *   cancel, forget                            ->  {}
 *
 * `order` is the job spec. Neither end trusts what it reads. */
#pragma once

#include "util/json.h"

#include <sys/types.h>

typedef struct {
    FILE *in, *out; /* nullptr while it is closed */
    pid_t ssh;
    int ssh_stderr; /* ssh's standard error */
    bool refused;   /* the last failure was an {error} from the far end */
} Channel;

/* Runs ssh, and returns the greeting. `target` is as in site/target.h. */
cJSON *channel_open(Channel *channel, const cJSON *target, Error *error);
/* After this long with nothing to read, the connection counts as lost. */
void channel_set_timeout(const Channel *channel, uint64_t milliseconds);
/* Whether a failure came from the connection. If so it closes it, and the error is what ssh said.
 */
bool channel_was_lost(Channel *channel, Error *error);
void channel_close(Channel *channel);

/* Frees the message. */
bool channel_send(Channel *channel, cJSON *message, Error *error);
cJSON *channel_receive(Channel *channel, Error *error);

/* Sends the plain files and folders that these names in `folder` stand for. "." is all of it. */
bool channel_send_tree(Channel *channel, const char *folder, const char *const *names,
                       Error *error);
/* Takes only plain files and folders, with modes of our own, into a folder that it makes. */
bool channel_receive_tree(Channel *channel, const char *folder, Error *error);
