/* The programs of `environment.services`, which run in the trial's own sandbox. */
#include "run/background.h"

static const cJSON *services_of(const Trial *trial) {
    return json_get(trial->environment, "services");
}

static Background service_at(Trial *trial, uint32_t number) {
    return (Background){.trial = trial,
                        .sandbox = trial->sandbox,
                        .kind = "service",
                        .spec = cJSON_GetArrayItem(services_of(trial), (int)number),
                        .number = number,
                        .cwd = trial->layout->cwd,
                        .output_kept = SERVICE_TAIL};
}

uint64_t local_services_time(const Trial *trial) {
    uint64_t time = containers_time(trial);
    JSON_EACH (service, services_of(trial))
        time += smaller(json_count(service, "time"), UINT32_MAX);
    return time;
}

/* Returns false for a service that is left out. */
static bool add_entrypoint(cJSON *service, const cJSON *entrypoint) {
    const char *wanted = json_text(service, "entrypoint", "");
    if (!*wanted || !entrypoint)
        return !same_text(wanted, "required");
    AUTO_STRINGS words = json_strings(entrypoint);
    AUTO_STRINGS arguments = json_strings(json_get(service, "run"));
    strings_add_all(&words, &arguments);
    json_set(service, "run", json_new_strings(&words));
    return true;
}

static bool start_one(Trial *trial, uint32_t number, Error *error) {
    AUTO_BACKGROUND service = service_at(trial, number);
    AUTO_JSON *spec = cJSON_Duplicate(service.spec, true);
    if (!add_entrypoint(spec, json_get(trial->layout->startup, "entrypoint")))
        return true;
    service.spec = spec;
    AUTO_STRINGS variables = {};
    trial_add_variables(trial, USER_SERVICES + number, &variables);
    network_add_shared_variables(trial, &variables);
    json_add_variables(json_get(service.spec, "env"), &variables);
    service.variables = &variables;
    trial_set_user(trial, USER_SERVICES + number);
    return background_start(&service, error);
}

/* The containers that come first have met nothing of the agent's, so it can't have broken them. */
bool local_services_start(Trial *trial, Error *error) {
    if (!containers_run(trial, BEFORE_MAIN, error))
        return trial_fail(trial, error);
    for (uint32_t i = 0; i < (uint32_t)cJSON_GetArraySize(services_of(trial)); i++)
        if (!start_one(trial, i, error))
            return false;
    return containers_run(trial, AFTER_MAIN, error);
}

void local_services_note_ended(Trial *trial) {
    for (uint32_t i = 0; i < (uint32_t)cJSON_GetArraySize(services_of(trial)); i++) {
        AUTO_BACKGROUND service = service_at(trial, i);
        Error error;
        if (!background_check(&service, &error) && error.code == ERROR_SERVICE)
            row_add_friction(trial, error.text);
    }
}
