/* How a trial reaches beyond its sandbox: its model, the network, live services and secrets. */
#pragma once

#include "run/run.h"
#include "sandbox/sandbox.h"

/* The records of a trial's calls, without their endings. */
#define CALLS_FILE "calls"
#define JUDGE_FILE "judge"
#define USER_FILE "user"

typedef struct Trial Trial;

typedef struct {
    Strings variables;       /* that the services' `before` functions gave */
    Strings refusals;        /* the hosts that this run of the verifier could not reach */
    size_t services_entered; /* how many of them are owed their `after` */
    const char *ending;      /* how the model's last reply to this prompt ended, unless normally */
    uint64_t endings;        /* how often the gateway has told of one */
    Error excuse;            /* makes the trial an error, unless it passes */
    cJSON *hold;             /* unless the agent waits out this `hold` of gateway/protocol.h */
    bool waited_out;         /* it is the control that has that hold, and has done so */
    bool closing;            /* the agent has ended */
    bool holds_services;
    bool outage; /* a provider or a service failed it, so it is worth another try */
} TrialNetwork;

/* secrets.c. Before the trials: reads the secrets, and has the gateway try for the keys. */
bool network_prepare(Run *run, Error *error);
void network_finish(Run *run);
void secrets_add_variables(const Run *run, const cJSON *secrets, Strings *variables);

/* network.c. Sets the present phase's variables, once its sandbox has started. */
void network_add_variables(Trial *trial, bool for_agent);
/* Of those, the ones that are neither the agent's nor the verifier's own. */
void network_add_shared_variables(const Trial *trial, Strings *variables);
/* After grading: a trial that did not pass is an error, if the gateway gave a cause and a
 * control bears that out. */
void network_weigh_excuse(Trial *trial);
/* Starts the trial's sandboxes, with the network and, for an agent, its model. */
bool network_start_sandbox(Trial *trial, SandboxSpec spec, Error *error);
/* After network_close: gives the same sandbox the trial's network as it is now. */
bool network_reconnect(Trial *trial, Error *error);
/* Takes in what the gateway has reported. On the trial's fiber. */
void network_take_events(Trial *trial);
/* When the agent has ended: closes its endpoint, and puts what it used in the row. */
void network_end_agent(Trial *trial);
/* Between two prompts: takes in the last steps, and any failure of the provider's. */
void network_end_turn(Trial *trial);
void network_disconnect(Trial *trial); /* closes all but the agent's endpoint */
void network_close(Trial *trial);
/* What all of the trial's connections are configured with. `calls`, if not nullptr, names the file
 * in which the connection's calls are recorded. */
cJSON *network_config(const Trial *trial, const char *calls);
bool network_replays(const Trial *trial); /* its models' replies now come from a recording */
/* Closes and frees a connection. `take` gets its last events. Returns the totals, or nullptr. */
cJSON *network_close_connection(Trial *trial, GatewayConnection **connection,
                                void (*take)(Trial *, const cJSON *));
/* Leaves this trial and all that have not begun to `resume`. */
void network_note_spent_run(Trial *trial, const char *text);

/* live_services.c. Waits for the trial's turn at its live services, and readies them. */
bool services_enter(Trial *trial, Error *error);
void services_leave(Trial *trial);

/* judge.c: trial:ask */
int lua_trial_ask(lua_State *lua);
