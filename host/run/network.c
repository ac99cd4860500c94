/* A trial's links to the gateway: one for the agent's model, and one for each sandbox's network. */
#include "plan/models.h"
#include "results/run_folder.h"
#include "run/trial.h"
#include "sandbox/proxy.h"
#include "util/files.h"
#include "util/process.h"

#define PLACEHOLDER_KEY "trialbox-placeholder-not-a-key"
#define CLOSE_PATIENCE MINUTE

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

void reach_add_shared_variables(const Trial *trial, Strings *variables) {
    if (json_get(trial->environment.network, "allow"))
        proxy_add_variables(variables);
    strings_merge_variables(variables, &trial->reach.variables);
    secrets_add_variables(trial->run, trial->environment.secrets, variables);
}

void reach_add_variables(Trial *trial, bool for_agent) {
    reach_add_shared_variables(trial, &trial->variables);
    if (!for_agent)
        secrets_add_variables(trial->run, trial->verifier->secrets, &trial->variables);
    else if (trial->arm->agent->access.provider)
        add_model_variables(trial);
}

cJSON *reach_terms(const Trial *trial, const char *calls) {
    const Run *run = trial->run;
    const cJSON *allow = json_get(trial->environment.network, "allow");
    cJSON *terms = cJSON_CreateObject(), *secrets = cJSON_AddArrayToObject(terms, "secrets");
    JSON_EACH (secret, run->secrets)
        cJSON_AddItemToArray(secrets, cJSON_CreateString(secret->valuestring));
    if (allow)
        json_set(terms, "allow", cJSON_Duplicate(allow, true));
    cJSON_AddArrayToObject(terms, "listeners");
    if (!run->replay)
        json_set_text(terms, "run", run->whole ? run->whole : run->record.folder);
    const char *const keys[] = {"record", "replay"}, *folders[] = {run->record.folder, run->replay};
    for (size_t i = 0; calls && i < LENGTH(keys) && folders[i]; i++) {
        AUTO_FREE char *path = run_folder_trial_path(folders[i], trial->id, calls);
        json_set_text(terms, keys[i], path);
    }
    return terms;
}

static cJSON *add_listener(cJSON *terms, const char *kind, double port) {
    cJSON *listener = cJSON_CreateObject();
    json_set_text(listener, "kind", kind);
    json_set_number(listener, "port", port);
    cJSON_AddItemToArray(json_get(terms, "listeners"), listener);
    return listener;
}

static bool open_link(Trial *trial, const cJSON *terms, GatewayLink **link, Error *error) {
    int fds[LISTENERS_MAX];
    size_t count = 0;
    bool listening = true;
    JSON_EACH (listener, json_get(terms, "listeners")) {
        fds[count] =
            sandbox_listen(trial->sandbox, (uint16_t)json_number(listener, "port", 0), error);
        if (!(listening = fds[count] >= 0))
            break;
        count++;
    }
    if (listening && count && !(*link = gateway_open(terms, fds, count, error)))
        trial->reach.outage = true;
    for (size_t i = 0; i < count; i++)
        close(fds[i]);
    return listening && (!count || *link);
}

static bool open_model(Trial *trial, Error *error) {
    AUTO_JSON *terms = reach_terms(trial, CALLS_FILE);
    add_listener(terms, "model", MODEL_PORT);
    if (!plan_add_arm_terms(trial->run->plan, trial->arm, terms, error))
        return false;
    if (trial->run->replay)
        cJSON_DeleteItemFromObject(terms, "run_budget");
    return open_link(trial, terms, &trial->reach.model, error);
}

static bool open_network(Trial *trial, Error *error) {
    AUTO_JSON *terms = reach_terms(trial, NULL);
    if (json_get(terms, "allow"))
        add_listener(terms, "proxy", PROXY_PORT);
    JSON_EACH (service, json_get(trial->environment.network, "services")) {
        cJSON *listener = add_listener(terms, "service", json_number(service, "port", 0));
        json_set_text(listener, "name", service->string);
        json_set_text(listener, "address", json_text(service, "address", ""));
    }
    return open_link(trial, terms, &trial->reach.network, error);
}

bool reach_open(Trial *trial, Error *error) {
    bool has_model = trial->phase == PHASE_STARTING && trial->arm->agent->access.provider;
    return (!has_model || open_model(trial, error)) &&
           (!trial->environment.network || open_network(trial, error));
}

static void take_fault(Trial *trial, const char *text) {
    Error error;
    error_set(&error, "%s", text);
    trial->reach.outage |= !trial->failed;
    trial_fail(trial, &error);
}

static void take_spent_budget(Trial *trial, const char *text) {
    trial_stop(trial, "budget", text);
}

void reach_note_spent_run(Trial *trial, const char *text) {
    Run *run = trial->run;
    if (!*run->budget_spent)
        printf("%s%s\n", run->view.live ? "\033[J" : "", text);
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
                  {"run_budget", reach_note_spent_run},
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

void reach_take_events(Trial *trial) {
    GatewayLink *const links[] = {trial->reach.model, trial->reach.network};
    for (size_t i = 0; i < LENGTH(links); i++) {
        while (links[i] && !trial->failed) {
            AUTO_JSON *event = gateway_next(links[i]);
            if (!event)
                break;
            take_event(trial, event);
        }
    }
}

cJSON *reach_close_link(Trial *trial, GatewayLink **link, void (*take)(Trial *, const cJSON *)) {
    cJSON *event;
    if (!*link)
        return NULL;
    gateway_send(*link, "close", cJSON_CreateTrue());
    while ((event = gateway_await(*link, clock_now() + CLOSE_PATIENCE)) &&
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
    char *path = run_folder_trial_path(trial->run->record.folder, trial->id, CALLS_FILE);
    if (access(path, F_OK) < 0) {
        free(path);
        return;
    }
    if (!trial->paths.count)
        strings_take(&trial->paths, path_parent(path));
    strings_take(&trial->paths, path);
}

void reach_end_agent(Trial *trial) {
    AUTO_JSON *totals = reach_close_link(trial, &trial->reach.model, take_event);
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

void reach_close(Trial *trial) {
    reach_end_agent(trial);
    cJSON_Delete(reach_close_link(trial, &trial->reach.network, take_event));
}
