/* How a trial reaches beyond its sandbox: its model, the network, live services and secrets. */
#pragma once

#include "gateway/client.h"
#include "run/run.h"

#define CALLS_FILE "calls.jsonl"
#define JUDGE_FILE "judge.jsonl"

typedef struct Trial Trial;

typedef struct {
    GatewayLink *model, *network;
    Strings variables;       /* that the services' `before` functions gave */
    size_t services_entered; /* how many of them are owed their `after` */
    bool holds_services;
    bool outage; /* a provider or a service failed it, so it is worth another try */
} Reach;

/* secrets.c. Before the trials: reads the secrets, and has the gateway try for the keys. */
bool reach_prepare(Run *run, Error *error);
void reach_finish(Run *run);
void secrets_add_variables(const Run *run, const cJSON *secrets, Strings *variables);

/* reach.c. Those of the present phase. */
void reach_add_variables(Trial *trial, bool for_agent);
/* Of those, the ones that are neither the agent's nor the verifier's own. */
void reach_add_shared_variables(const Trial *trial, Strings *variables);
/* Has the gateway serve a sandbox that has just started. */
bool reach_open(Trial *trial, Error *error);
/* Takes in what the gateway has reported. On the trial's fiber. */
void reach_take_events(Trial *trial);
/* When the agent has ended: closes its endpoint, and puts what it used in the row. */
void reach_end_agent(Trial *trial);
void reach_close(Trial *trial);
/* The terms that every link of the trial has. With `calls`, the name of the file that records it.
 */
cJSON *reach_terms(const Trial *trial, const char *calls);
/* Closes and frees a link. `take` gets its last events. Returns the totals, or NULL. */
cJSON *reach_close_link(Trial *trial, GatewayLink **link, void (*take)(Trial *, const cJSON *));
/* Leaves this trial and all that have not begun to `resume`. */
void reach_note_spent_run(Trial *trial, const char *text);

/* services.c. Waits for the trial's turn at its live services, and readies them. */
bool services_enter(Trial *trial, Error *error);
void services_leave(Trial *trial);

/* judge.c: trial:ask */
int lua_trial_ask(lua_State *lua);
