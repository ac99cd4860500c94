#include "plan/models.h"

#include "gateway/protocol.h"
#include "site/allowed.h"
#include "util/hosts.h"
#include "util/process.h"

#define DEFAULT_TRIAL_CALLS 500
#define DEFAULT_TRIAL_TOKENS 50000000
#define LIVE_SERVICES_MAX (LISTENERS_MAX - 2)

/* Reads JSON as though the experiment had given it. */
static bool read_as_lua(Plan *plan, const cJSON *value, Read read, void *target, Error *error) {
    Reader reader = {.site = plan->site, .lua = plan->script.lua, .error = error};
    value_push(reader.lua, value);
    bool ok = read(&reader, target);
    lua_pop(reader.lua, 1);
    buffer_free(&reader.path);
    return ok;
}

static bool complete_providers(Plan *plan, Error *error) {
    AUTO_JSON *missing = cJSON_CreateObject();
    for (const char *const *name = ARGV("anthropic", "openai", "gemini"); *name; name++)
        if (!json_get(plan->experiment.providers, *name))
            json_set(missing, *name, cJSON_CreateObject());
    return read_as_lua(plan, missing, read_providers, &plan->experiment.providers, error);
}

static bool complete_prices(Plan *plan, Error *error) {
    const char *config = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    AUTO_FREE char *own = config && *config
                              ? format_text("%s/trialbox/prices.json", config)
                              : format_text("%s/.config/trialbox/prices.json", home ? home : "");
    const char *const paths[] = {DATA_DIR "/prices.json", CONFIG_DIR "/prices.json", own};
    AUTO_JSON *written = plan->experiment.prices;
    plan->experiment.prices = NULL;
    for (size_t i = 0; i < LENGTH(paths); i++) {
        if (access(paths[i], F_OK) < 0)
            continue;
        AUTO_JSON *table = json_read_file(paths[i], MIB, error);
        if (!table)
            return false;
        if (!read_as_lua(plan, table, read_prices, &plan->experiment.prices, error))
            return fail_within(error, "%s", paths[i]);
    }
    access_merge(&plan->experiment.prices, written);
    return true;
}

static void complete_budgets(Plan *plan) {
    cJSON *budgets = access_object(&plan->experiment.budgets), *trial = json_get(budgets, "trial");
    trial = trial ? trial : json_set(budgets, "trial", cJSON_CreateObject());
    json_set_number(trial, "calls", json_number(trial, "calls", DEFAULT_TRIAL_CALLS));
    json_set_number(trial, "tokens", json_number(trial, "tokens", DEFAULT_TRIAL_TOKENS));
}

void plan_change_budget(Plan *plan, const cJSON *budget) {
    cJSON *budgets = access_object(&plan->experiment.budgets);
    cJSON *run = cJSON_DetachItemFromObjectCaseSensitive(budgets, "run");
    access_merge(&run, budget);
    if (run)
        json_set(budgets, "run", run);
}

/* A model that is named with the date of its snapshot, as NAME-20250929, costs what NAME does. */
static const cJSON *find_price(const Plan *plan, const char *model) {
    const cJSON *price = json_get(plan->experiment.prices, model);
    const char *date = strstr(model, "-20");
    if (price || !date || strlen(date) < 9 || date[strspn(date, "-0123456789")])
        return price;
    AUTO_FREE char *name = format_text("%.*s", (int)(date - model), model);
    return json_get(plan->experiment.prices, name);
}

static const cJSON *find_provider(const Plan *plan, const char *name, Error *error) {
    const cJSON *provider = json_get(plan->experiment.providers, name);
    Suggestion suggestion = {.word = name};
    Url url;
    if (!provider) {
        JSON_EACH (known, plan->experiment.providers)
            suggestion_consider(&suggestion, known->string);
        error_set(error, "there is no provider \"%s\"%s", name,
                  suggestion_phrase(&suggestion).text);
        return NULL;
    }
    url_parse(json_text(provider, "url", ""), &url);
    AUTO_FREE char *host = host_format(&url.host);
    return access_check_policy(plan->site, "providers", plan->site->rule->providers, host, error)
               ? provider
               : NULL;
}

static bool add_models(const Plan *plan, const Strings *models, bool needs_price, cJSON *config,
                       Error *error) {
    cJSON *priced = json_set(config, "models", cJSON_CreateObject());
    for (size_t i = 0; i < models->count; i++) {
        const cJSON *price = find_price(plan, models->items[i]);
        if (!price && needs_price)
            return fail(error,
                        "a budget in money needs the price of \"%s\"; add, in US dollars for a "
                        "million tokens: prices = { [\"%s\"] = { input = ..., output = ... } }",
                        models->items[i], models->items[i]);
        json_set(priced, models->items[i],
                 price ? cJSON_Duplicate(price, true) : cJSON_CreateNull());
    }
    return true;
}

bool plan_add_model_terms(const Plan *plan, const char *name, const Strings *models, cJSON *config,
                          Error *error) {
    const cJSON *provider = find_provider(plan, name, error);
    const cJSON *budget = json_get(plan->experiment.budgets, "run");
    if (!provider)
        return false;
    json_set(config, "provider", cJSON_Duplicate(provider, true));
    if (budget)
        json_set(config, "run_budget", cJSON_Duplicate(budget, true));
    return add_models(plan, models,
                      json_get(budget, "cost") || json_get(json_get(config, "budget"), "cost"),
                      config, error);
}

bool plan_add_arm_terms(const Plan *plan, const Arm *arm, cJSON *config, Error *error) {
    const ModelAccess *access = &arm->agent->access;
    AUTO_STRINGS models = {0};
    if (!access->provider)
        return !access->steps || same_text(access->steps, "agent") ||
               fail(error, "steps come from the gateway only with a `provider`");
    if (!arm->model)
        return fail(error, "with a `provider` it needs `models`");
    strings_add(&models, arm->model);
    strings_add_all(&models, &access->extra_models);
    json_set(config, "budget", cJSON_Duplicate(json_get(plan->experiment.budgets, "trial"), true));
    json_set_text(config, "steps", access->steps ? access->steps : "reasoning");
    return plan_add_model_terms(plan, access->provider, &models, config, error);
}

bool plan_add_judge_terms(const Plan *plan, const Task *task, cJSON *config, Error *error) {
    const Verifier *verifier = plan_verifier(plan, task);
    AUTO_STRINGS models = {0};
    if (!verifier || !verifier->judge)
        return true;
    strings_add(&models, json_text(verifier->judge, "model", ""));
    return plan_add_model_terms(plan, json_text(verifier->judge, "provider", ""), &models, config,
                                error) ||
           fail_within(error, "its judge");
}

const char *plan_arm_api(const Plan *plan, const Arm *arm) {
    const char *name = arm->agent->access.provider;
    return name ? json_text(json_get(plan->experiment.providers, name), "api", NULL) : NULL;
}

cJSON *plan_provider_host(const Plan *plan, const char *provider) {
    Url url;
    return provider &&
                   url_parse(json_text(json_get(plan->experiment.providers, provider), "url", ""),
                             &url)
               ? cJSON_CreateString(url.host.name)
               : cJSON_CreateNull();
}

void plan_print_budgets(const Plan *plan, FILE *out) {
    AUTO_STRINGS unpriced = {0};
    bool any = false;
    for (const Arm *arm = plan->arms; arm < plan->arms + plan->arm_count; arm++) {
        any |= arm->agent->access.provider != NULL;
        if (arm->agent->access.provider && !find_price(plan, arm->model) &&
            !strings_contain(&unpriced, arm->model))
            strings_add(&unpriced, arm->model);
    }
    if (!any)
        return;
    fputs("Budget\n", out);
    JSON_EACH (budget, plan->experiment.budgets) {
        fprintf(out, "  %s", budget->string);
        JSON_EACH (amount, budget)
            fprintf(out, "%s %s %.15g", amount == budget->child ? ":" : ",", amount->string,
                    amount->valuedouble);
        fputc('\n', out);
    }
    for (size_t i = 0; i < unpriced.count; i++)
        text_print(out, "  the price of %s is unknown\n", unpriced.items[i]);
}

static bool same_member(const cJSON *a, const char *a_key, const cJSON *b, const char *b_key) {
    return json_get(a, a_key) && same_text(json_text(a, a_key, ""), json_text(b, b_key, ""));
}

static bool check_secrets(const Plan *plan, const cJSON *secrets, Error *error) {
    JSON_EACH (secret, secrets)
        JSON_EACH (provider, plan->experiment.providers)
            if (same_member(secret, "env", provider, "key_env") ||
                same_member(secret, "file", provider, "key_file"))
                return fail(error,
                            "the secret %s is the key of the provider \"%s\", which no sandbox may "
                            "hold; give the agent that `provider`",
                            secret->string, provider->string);
    return true;
}

static bool check_services(const cJSON *services, Error *error) {
    if (cJSON_GetArraySize(services) > LIVE_SERVICES_MAX)
        return fail(error, "it has more than %d services", LIVE_SERVICES_MAX);
    JSON_EACH (service, services)
        for (const cJSON *other = service->next; other; other = other->next)
            if (json_number(service, "port", 0) == json_number(other, "port", 0))
                return fail(error, "the services \"%s\" and \"%s\" have the same `port`",
                            service->string, other->string);
    return true;
}

static bool check_task(const Plan *plan, const Task *task, Error *error) {
    const Verifier *verifier = plan_verifier(plan, task);
    for (size_t i = 0; i < plan->experiment.treatment_count; i++) {
        AUTO_ENVIRONMENT environment =
            plan_environment(plan, task, &plan->experiment.treatments[i]);
        if (!check_secrets(plan, environment.secrets, error) ||
            !check_services(json_get(environment.network, "services"), error))
            return false;
    }
    AUTO_JSON *config = cJSON_CreateObject();
    return !verifier || (check_secrets(plan, verifier->secrets, error) &&
                         plan_add_judge_terms(plan, task, config, error));
}

bool plan_settle_access(Plan *plan, Error *error) {
    complete_budgets(plan);
    if (!plan_check_target(plan, error) || !complete_providers(plan, error) ||
        !complete_prices(plan, error))
        return false;
    for (const Arm *arm = plan->arms; arm < plan->arms + plan->arm_count; arm++) {
        AUTO_JSON *config = cJSON_CreateObject();
        if (!plan_add_arm_terms(plan, arm, config, error))
            return fail_at(&plan->script, &arm->agent->place, error);
    }
    for (size_t i = 0; i < plan->task_count; i++)
        if (!check_task(plan, plan->tasks[i], error))
            return fail_at(&plan->script, &plan->tasks[i]->place, error);
    return true;
}
