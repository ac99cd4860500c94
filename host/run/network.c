/* What a trial asks of the gateway, and what it makes of the gateway's events. */
#include "gateway/protocol.h"
#include "results/format_1.h"
#include "results/run_folder.h"
#include "run/trial.h"
#include "util/files.h"
#include "util/log.h"

#include <math.h>

/* The gateway may first wait for a silent provider (gateway/server/agent_end.c). */
#define CLOSE_TIMEOUT (CALL_TIME_MAX + 5 * MINUTE)
#define REFUSALS_MAX 10

/* A record is a file of calls, and one of their long streams. */
static const struct {
    const char *ending, *record_key, *replay_key;
} RECORD_FILES[] = {{".jsonl", "record", "replay"}, {".gz", "record_streams", "replay_streams"}};

bool network_replays(const Trial *trial) {
    return trial->run->replay || trial->branch.replaying;
}

void network_add_shared_variables(const Trial *trial, Strings *variables) {
    sandbox_add_variables(trial->sandbox, variables);
    strings_merge_variables(variables, &trial->network.variables);
    secrets_add_variables(trial->run, json_get(trial->environment, "secrets"), variables);
}

void network_add_variables(Trial *trial, bool for_agent) {
    network_add_shared_variables(trial, &trial->variables);
    if (!for_agent)
        secrets_add_variables(trial->run, json_get(trial->verifier, "secrets"), &trial->variables);
    else
        json_add_variables(json_get(json_get(trial->agent, "calls"), "variables"),
                           &trial->variables);
}

cJSON *network_config(const Trial *trial, const char *calls) {
    const Run *run = trial->run;
    const cJSON *allow = json_get(json_get(trial->environment, "network"), "allow");
    cJSON *config = cJSON_CreateObject(), *secrets = cJSON_AddArrayToObject(config, "secrets");
    JSON_EACH (secret, run->secrets)
        cJSON_AddItemToArray(secrets, cJSON_CreateString(secret->valuestring));
    json_set_copy(config, "allow", allow);
    if (!run->replay && !trial->client)
        json_set_text(config, "run", run->whole ? run->whole : run->writer.folder);
    for (size_t i = 0; calls && run->writer.folder && !trial->planned.is_proof && !trial->control &&
                       i < LENGTH(RECORD_FILES);
         i++) {
        AUTO_FREE char *name = format_text("%s%s", calls, RECORD_FILES[i].ending);
        AUTO_FREE char *record = run_folder_trial_path(run->writer.folder, trial->id, name);
        AUTO_FREE char *replay = run->replay ? run_folder_trial_path(run->replay, trial->id, name)
                                             : branch_origin_path(trial, name);
        json_set_text(config, RECORD_FILES[i].record_key, record);
        if (network_replays(trial))
            json_set_text(config, RECORD_FILES[i].replay_key, replay);
    }
    return config;
}

static cJSON *config_with_services(const Trial *trial) {
    cJSON *config = network_config(trial, nullptr);
    json_set_copy(config, "services",
                  json_get(json_get(trial->environment, "network"), "services"));
    return config;
}

static bool note_refusal(Trial *trial, const Error *error) {
    trial->network.outage |= error->code == ERROR_GATEWAY;
    return false;
}

static bool configure_model(const Trial *trial, cJSON *config, Error *error) {
    const cJSON *calls = json_get(trial->agent, "calls");
    json_set_copy(config, "budget", json_get(calls, "budget"));
    json_set_copy(config, "model", json_get(trial->agent, "model"));
    json_set_copy(config, "steps", json_get(trial->agent, "steps"));
    if (trial->control)
        json_set_copy(config, "hold", trial->network.hold);
    AUTO_JSON *models = cJSON_Duplicate(json_get(calls, "models"), true);
    if (trial->branch.replaying) {
        branch_configure(trial, config);
        if (json_get(branch_of(trial), "model"))
            json_append_once(models, json_text(branch_of(trial), "model", ""));
    }
    return plan_configure_models(trial->run->plan,
                                 json_text(json_get(trial->agent, "provider"), "name", ""), models,
                                 config, error);
}

bool network_start_sandbox(Trial *trial, SandboxSpec spec, Error *error) {
    bool has_model = trial->phase == PHASE_STARTING && json_get(trial->agent, "provider");
    AUTO_JSON *model = has_model ? network_config(trial, CALLS_FILE) : nullptr;
    AUTO_JSON *network = json_get(trial->environment, "network") || spec.reconnects
                             ? config_with_services(trial)
                             : nullptr;
    if (model && !configure_model(trial, model, error))
        return false;
    if (trial->run->replay)
        cJSON_DeleteItemFromObject(model, "run_budget");
    spec.connections[CONNECTION_MODEL] = model;
    spec.connections[CONNECTION_NETWORK] = network;
    return containers_start_sandboxes(trial, &spec, error) || note_refusal(trial, error);
}

bool network_reconnect(Trial *trial, Error *error) {
    AUTO_JSON *config = config_with_services(trial);
    return sandbox_connect(trial->sandbox, CONNECTION_NETWORK, config, error) ||
           note_refusal(trial, error);
}

static void note_outage(Trial *trial, const char *text) {
    Error error;
    error_set(&error, "%s", text);
    trial->network.outage |= !trial->failed;
    trial_fail(trial, &error);
}

/* Of several turns' excuses, one that needs no control counts, or else that of the longest wait. */
static void take_excuse(Trial *trial, const cJSON *event) {
    TrialNetwork *network = &trial->network;
    const cJSON *hold = json_get(event, "hold");
    if (*network->excuse.text &&
        json_number(hold, "time", INFINITY) < json_number(network->hold, "time", INFINITY))
        return;
    error_set(&network->excuse, "%s", json_text(event, "text", ""));
    cJSON_Delete(network->hold);
    network->hold = cJSON_Duplicate(hold, true);
}

static void take_held(Trial *trial, const char *outcome) {
    trial->network.waited_out |= !trial->stopped && same_text(outcome, "waited");
    trial_stop(trial, "stopped", outcome);
}

/* Starts the agent afresh, and keeps it waiting for its first reply. Its model has no say in that,
 * so if it now waits for longer than in the trial, no time limit of its program's ended it there.
 */
static bool has_quit_by_choice(Trial *trial) {
    AUTO(control_end) Trial *control = control_begin(trial, "no reply");
    if (!control)
        return false;
    control->agent = json_set(control->spec, "agent", cJSON_Duplicate(trial->agent, true));
    json_set_copy(control->spec, "agent_number", json_get(trial->spec, "agent_number"));
    cJSON_DeleteItemFromObjectCaseSensitive(control->spec, "simulated_user");
    control->turns.last = smaller(control->turns.last, 1);
    control->network.hold = cJSON_Duplicate(trial->network.hold, true);
    agent_work(control, &(Error){});
    return control->network.waited_out;
}

/* A replay has no provider to ask, so what the controls found for the recorded trial stands. */
static void repeat_recorded_outage(Trial *trial) {
    AUTO_RESULTS results = {};
    AUTO(row_free) Row row = {};
    Error error;
    uint64_t index = trial->planned.index;
    bool opened = results_open(trial->run->replay, &results, &error);
    if (opened && (index >= results.total || !results.places[index].length))
        note_outage(trial, trial->network.excuse.text);
    else if (!opened || !results_read(&results, index, &row, &error))
        trial_fail(trial, &error);
    else if (row.status == STATUS_ERROR && !same_text(format_1_error_stage(row.json), "verifier"))
        note_outage(trial, json_text(row.json, "error", ""));
}

void network_weigh_excuse(Trial *trial) {
    if (!*trial->network.excuse.text || trial->abandoned)
        return;
    if (trial->run->replay) {
        repeat_recorded_outage(trial);
        return;
    }
    if (json_flag(trial->grade, "passed"))
        return;
    if (trial->network.hold && !trial->failed && !trial->client && has_quit_by_choice(trial))
        row_add_friction(trial, "the agent gave up on a call sooner than its program does");
    else
        note_outage(trial, trial->network.excuse.text);
}

static void take_spent_budget(Trial *trial, const char *text) {
    trial_stop(trial, "budget", text);
}

void network_note_spent_run(Trial *trial, const char *text) {
    Run *run = trial->run;
    if (!*run->budget_spent)
        printf("%s%s\n", run->display.live ? "\033[J" : "", text);
    snprintf(run->budget_spent, sizeof run->budget_spent, "%s", text);
    trial->abandoned = true;
    run->next = plan_total(run->plan);
}

static void take_said(Trial *trial, const char *text) {
    AUTO_BUFFER said = {};
    json_add_bytes(&said, text);
    steps_add_prompt(trial, &said);
}

static void take_rate_limit(Trial *trial, const char *) {
    admission_note_rate_limit(trial->run);
}

static void take_ending(Trial *trial, const char *name) {
    trial->network.ending = nullptr;
    trial->network.endings++;
    for (const char *const *known = ARGV("refusal", "length", "malformed_call"); *known; known++)
        if (same_text(*known, name))
            trial->network.ending = *known;
}

static void take_unreached(Trial *trial, const char *host) {
    Strings *hosts = &trial->network.refusals;
    if (hosts->count < REFUSALS_MAX && !strings_contain(hosts, host))
        strings_add(hosts, host);
}

static void take_event(Trial *trial, const cJSON *event) {
    static const struct {
        const char *name;
        void (*take)(Trial *trial, const char *text);
    } takers[] = {{"friction", row_add_friction},
                  {"unreached", take_unreached},
                  {"ending", take_ending},
                  {"fault", note_outage},
                  {"budget", take_spent_budget},
                  {"run_budget", network_note_spent_run},
                  {"diverged", branch_diverge},
                  {"said", take_said},
                  {"held", take_held},
                  {"rate_limit", take_rate_limit}};
    const char *name = json_text(event, "event", "");
    Error error;
    for (size_t i = 0; i < LENGTH(takers); i++)
        if (same_text(takers[i].name, name))
            takers[i].take(trial, json_text(event, "text", ""));
    if (same_text(name, "excuse"))
        take_excuse(trial, event);
    if (same_text(name, "reply"))
        branch_take_reply(trial, event);
    if (same_text(name, "reached"))
        branch_take_reached(trial, event);
    if (!json_get(event, "step"))
        return;
    if (!steps_add(trial, cJSON_Duplicate(json_get(event, "step"), true), &error))
        trial_fail(trial, &error);
    if (json_get(event, "exact_message")) {
        buffer_resize(&trial->answer, 0);
        json_add_bytes(&trial->answer, json_text(event, "exact_message", ""));
    }
    files_flush(trial, FILE_STEPS);
}

void network_take_events(Trial *trial) {
    for (ConnectionKind kind = 0; trial->sandbox && kind < CONNECTION_COUNT; kind++) {
        GatewayConnection *connection = *sandbox_connection(trial->sandbox, kind);
        while (connection && !trial->failed) {
            AUTO_JSON *event = gateway_next(connection);
            if (!event)
                break;
            take_event(trial, event);
        }
    }
}

cJSON *network_close_connection(Trial *trial, GatewayConnection **connection,
                                void (*take)(Trial *, const cJSON *)) {
    cJSON *event;
    if (!*connection)
        return nullptr;
    bool agent_was_late = trial->timed_out && trial->phase == PHASE_AGENT && take;
    gateway_send(*connection, "close",
                 cJSON_CreateNumber(agent_was_late ? (double)trial->limits.of[TIME] : 0));
    while ((event = gateway_await(*connection, clock_now() + CLOSE_TIMEOUT)) &&
           !same_text(json_text(event, "event", ""), "closed")) {
        if (take)
            take(trial, event);
        cJSON_Delete(event);
    }
    gateway_free(connection);
    if (!event)
        note_outage(trial, "the gateway no longer answers");
    return event;
}

static void note_recording(Trial *trial) {
    for (size_t i = 0; i < LENGTH(RECORD_FILES); i++) {
        AUTO_FREE char *name = format_text(CALLS_FILE "%s", RECORD_FILES[i].ending);
        AUTO_FREE char *path = run_folder_trial_path(trial->run->writer.folder, trial->id, name);
        if (access(path, F_OK) == 0)
            files_note_path(trial, path);
    }
}

static void tell_exit(Trial *trial) {
    GatewayConnection *connection = *sandbox_connection(trial->sandbox, CONNECTION_MODEL);
    if (connection && trial->phase == PHASE_AGENT && !trial->timed_out && !trial->stopped &&
        !trial->failed && !trial->abandoned && !trial->control) {
        gateway_send(connection, "exited", cJSON_CreateNumber((double)trial->limits.of[TIME]));
        log_step("%s: the agent has exited", trial->id);
    }
}

void network_end_agent(Trial *trial) {
    tell_exit(trial);
    trial->network.closing = trial->phase != PHASE_STARTING;
    AUTO_JSON *totals = network_close_connection(
        trial, sandbox_connection(trial->sandbox, CONNECTION_MODEL), take_event);
    if (!json_get(totals, "tokens"))
        return;
    if (trial->branch.replaying && trial->phase == PHASE_AGENT && !trial->failed)
        branch_diverge(trial, "the agent ended before it came to the step");
    for (const char *const *key = ARGV("calls", "tokens", "cost"); *key; key++)
        json_set(trial->row, *key, cJSON_DetachItemFromObject(totals, *key));
    if (trial->run->replay)
        json_set_number(trial->row, "cost", 0);
    if (json_number(trial->row, "calls", 0) > 0 && !json_flag(totals, "reasoned"))
        json_set_text(json_get(trial->row, "notes"), "reasoning", "the provider gave none");
    if (!trial->control)
        note_recording(trial);
}

void network_end_turn(Trial *trial) {
    GatewayConnection *connection = *sandbox_connection(trial->sandbox, CONNECTION_MODEL);
    if (!connection || trial->failed)
        return;
    tell_exit(trial);
    gateway_send(connection, "end_turn",
                 cJSON_CreateNumber(trial->timed_out ? (double)trial->limits.of[TIME] : 0));
    for (bool ended = false; !ended && !trial->failed;) {
        AUTO_JSON *event = gateway_await(connection, clock_now() + CLOSE_TIMEOUT);
        if (!event)
            note_outage(trial, "the gateway no longer answers");
        ended = same_text(json_text(event, "event", ""), "turn_ended");
        take_event(trial, event);
    }
}

void network_disconnect(Trial *trial) {
    if (trial->sandbox)
        cJSON_Delete(network_close_connection(
            trial, sandbox_connection(trial->sandbox, CONNECTION_NETWORK), take_event));
}

void network_close(Trial *trial) {
    if (trial->sandbox)
        network_end_agent(trial);
    network_disconnect(trial);
}
