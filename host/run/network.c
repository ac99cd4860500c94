/* A trial's links to the gateway: one for the agent's model, and one for each sandbox's network. */
#include "plan/models.h"
#include "results/run_folder.h"
#include "run/trial.h"
#include "sandbox/proxy.h"
#include "util/files.h"
#include "util/process.h"

#define PLACEHOLDER_KEY "trialbox-placeholder-not-a-key"
#define CLOSE_TIMEOUT MINUTE

static const struct {
    const char *api, *url, *path, *key;
} api_variables[] = {
    {"anthropic", "ANTHROPIC_BASE_URL", "", "ANTHROPIC_API_KEY"},
    {"openai", "OPENAI_BASE_URL", "/v1", "OPENAI_API_KEY"},
    {"gemini", "GOOGLE_GEMINI_BASE_URL", "", "GEMINI_API_KEY"},
};

static void add_model_variables(Trial *trial) {
    const char *api = plan_arm_api(trial->run->plan, trial->arm);
    AUTO_FREE char *endpoint = format_text("http://127.0.0.1:%d", MODEL_PORT);
    strings_set_variable(&trial->variables, "TRIALBOX_API", api);
    strings_set_variable(&trial->variables, "TRIALBOX_ENDPOINT", endpoint);
    for (size_t i = 0; i < LENGTH(api_variables); i++) {
        if (!starts_with(api, api_variables[i].api))
            continue;
        AUTO_FREE char *url = format_text("%s%s", endpoint, api_variables[i].path);
        strings_set_variable(&trial->variables, api_variables[i].url, url);
        strings_set_variable(&trial->variables, api_variables[i].key, PLACEHOLDER_KEY);
    }
}

void network_add_shared_variables(const Trial *trial, Strings *variables) {
    if (json_get(trial->environment.network, "allow"))
        proxy_add_variables(variables);
    strings_merge_variables(variables, &trial->network.variables);
    secrets_add_variables(trial->run, trial->environment.secrets, variables);
}

void network_add_variables(Trial *trial, bool for_agent) {
    network_add_shared_variables(trial, &trial->variables);
    if (!for_agent)
        secrets_add_variables(trial->run, trial->verifier->secrets, &trial->variables);
    else if (trial->arm->agent->access.provider)
        add_model_variables(trial);
}

cJSON *network_config(const Trial *trial, const char *calls) {
    const Run *run = trial->run;
    const cJSON *allow = json_get(trial->environment.network, "allow");
    cJSON *config = cJSON_CreateObject(), *secrets = cJSON_AddArrayToObject(config, "secrets");
    JSON_EACH (secret, run->secrets)
        cJSON_AddItemToArray(secrets, cJSON_CreateString(secret->valuestring));
    if (allow)
        json_set(config, "allow", cJSON_Duplicate(allow, true));
    cJSON_AddArrayToObject(config, "listeners");
    if (!run->replay)
        json_set_text(config, "run", run->whole ? run->whole : run->writer.folder);
    const char *const keys[] = {"record", "replay"}, *folders[] = {run->writer.folder, run->replay};
    for (size_t i = 0; calls && i < LENGTH(keys) && folders[i]; i++) {
        AUTO_FREE char *path = run_folder_trial_path(folders[i], trial->id, calls);
        json_set_text(config, keys[i], path);
    }
    return config;
}

static cJSON *add_listener(cJSON *config, const char *kind, double port) {
    cJSON *listener = cJSON_CreateObject();
    json_set_text(listener, "kind", kind);
    json_set_number(listener, "port", port);
    cJSON_AddItemToArray(json_get(config, "listeners"), listener);
    return listener;
}

static bool open_link(Trial *trial, const cJSON *config, GatewayConnection **link, Error *error) {
    int fds[LISTENERS_MAX];
    size_t count = 0;
    bool listening = true;
    JSON_EACH (listener, json_get(config, "listeners")) {
        fds[count] =
            sandbox_listen(trial->sandbox, (uint16_t)json_number(listener, "port", 0), error);
        if (!(listening = fds[count] >= 0))
            break;
        count++;
    }
    if (listening && count && !(*link = gateway_open(config, fds, count, error)))
        trial->network.outage = true;
    for (size_t i = 0; i < count; i++)
        close(fds[i]);
    return listening && (!count || *link);
}

static bool open_model(Trial *trial, Error *error) {
    AUTO_JSON *config = network_config(trial, CALLS_FILE);
    add_listener(config, "model", MODEL_PORT);
    if (!plan_add_arm_terms(trial->run->plan, trial->arm, config, error))
        return false;
    if (trial->run->replay)
        cJSON_DeleteItemFromObject(config, "run_budget");
    return open_link(trial, config, &trial->network.model, error);
}

static bool open_network(Trial *trial, Error *error) {
    AUTO_JSON *config = network_config(trial, NULL);
    if (json_get(config, "allow"))
        add_listener(config, "proxy", PROXY_PORT);
    JSON_EACH (service, json_get(trial->environment.network, "services")) {
        cJSON *listener = add_listener(config, "service", json_number(service, "port", 0));
        json_set_text(listener, "name", service->string);
        json_set_text(listener, "address", json_text(service, "address", ""));
    }
    return open_link(trial, config, &trial->network.network, error);
}

bool network_open(Trial *trial, Error *error) {
    bool has_model = trial->phase == PHASE_STARTING && trial->arm->agent->access.provider;
    return (!has_model || open_model(trial, error)) &&
           (!trial->environment.network || open_network(trial, error));
}

static void take_fault(Trial *trial, const char *text) {
    Error error;
    error_set(&error, "%s", text);
    trial->network.outage |= !trial->failed;
    trial_fail(trial, &error);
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

static void take_divergence(Trial *trial, const char *text) {
    cJSON *diverged = json_set(trial->row, "diverged", cJSON_CreateObject());
    json_set_number(diverged, "step", (double)trial->step_count);
    json_set_text(diverged, "reason", text);
}

static void take_event(Trial *trial, const cJSON *event) {
    static const struct {
        const char *name;
        void (*take)(Trial *trial, const char *text);
    } takers[] = {{"friction", row_add_friction},
                  {"fault", take_fault},
                  {"budget", take_spent_budget},
                  {"run_budget", network_note_spent_run},
                  {"diverged", take_divergence}};
    Error error;
    for (size_t i = 0; i < LENGTH(takers); i++)
        if (same_text(takers[i].name, json_text(event, "event", "")))
            takers[i].take(trial, json_text(event, "text", ""));
    if (!json_get(event, "step"))
        return;
    if (!steps_add(trial, cJSON_Duplicate(json_get(event, "step"), true), &error))
        trial_fail(trial, &error);
    files_flush(trial, FILE_STEPS);
}

void network_take_events(Trial *trial) {
    GatewayConnection *const links[] = {trial->network.model, trial->network.network};
    for (size_t i = 0; i < LENGTH(links); i++) {
        while (links[i] && !trial->failed) {
            AUTO_JSON *event = gateway_next(links[i]);
            if (!event)
                break;
            take_event(trial, event);
        }
    }
}

cJSON *network_close_connection(Trial *trial, GatewayConnection **link,
                                void (*take)(Trial *, const cJSON *)) {
    cJSON *event;
    if (!*link)
        return NULL;
    gateway_send(*link, "close", cJSON_CreateTrue());
    while ((event = gateway_await(*link, clock_now() + CLOSE_TIMEOUT)) &&
           !same_text(json_text(event, "event", ""), "closed")) {
        if (take)
            take(trial, event);
        cJSON_Delete(event);
    }
    gateway_free(link);
    if (!event)
        take_fault(trial, "the gateway no longer answers");
    return event;
}

/* The time limit is there to measure the agent, and not the provider. */
static void check_time_lost(Trial *trial, const cJSON *totals) {
    double limit = (double)trial->environment.limits.of[TIME] / SECOND;
    double waited = json_number(totals, "waited", 0), silence = json_number(totals, "silence", 0);
    if (!trial->timed_out || (waited < limit / 10 && silence < limit / 2))
        return;
    AUTO_FREE char *text =
        format_text("the agent's time ran out, and the provider had kept it waiting for %.1f s",
                    waited + silence);
    take_fault(trial, text);
}

static void note_recording(Trial *trial) {
    char *path = run_folder_trial_path(trial->run->writer.folder, trial->id, CALLS_FILE);
    if (access(path, F_OK) < 0) {
        free(path);
        return;
    }
    if (!trial->paths.count)
        strings_take(&trial->paths, path_parent(path));
    strings_take(&trial->paths, path);
}

void network_end_agent(Trial *trial) {
    AUTO_JSON *totals = network_close_connection(trial, &trial->network.model, take_event);
    if (!json_get(totals, "tokens"))
        return;
    for (const char *const *key = ARGV("calls", "tokens", "cost"); *key; key++)
        json_set(trial->row, *key, cJSON_DetachItemFromObject(totals, *key));
    if (trial->run->replay)
        json_set_number(trial->row, "cost", 0);
    check_time_lost(trial, totals);
    if (json_number(trial->row, "calls", 0) == 0)
        return;
    if (!cJSON_IsTrue(json_get(totals, "reasoned")))
        json_set_text(json_get(trial->row, "notes"), "reasoning", "the provider gave none");
    note_recording(trial);
}

void network_close(Trial *trial) {
    network_end_agent(trial);
    cJSON_Delete(network_close_connection(trial, &trial->network.network, take_event));
}
