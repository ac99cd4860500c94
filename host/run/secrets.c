/* What a run must have before its first trial: its secrets, and its providers' keys. */
#include "gateway/secret_file.h"
#include "run/network.h"
#include "util/redact.h"

#define SECRET_SIZE_MAX (64 * KIB)

/* "env NAME" or "file PATH": the key of its value in the run's `secrets`. */
static char *source_of(const cJSON *secret) {
    const char *kind = json_get(secret, "env") ? "env" : "file";
    return format_text("%s %s", kind, json_text(secret, kind, ""));
}

static bool read_secret(const cJSON *secret, Buffer *value, Error *error) {
    const char *variable = json_text(secret, "env", nullptr);
    const char *text = variable ? getenv(variable) : nullptr;
    if (variable && !text)
        return fail(error, "the variable %s is not set", variable);
    if (text)
        buffer_add_text(value, text);
    else if (!secret_file_read(json_text(secret, "file", ""), SECRET_SIZE_MAX, value, error))
        return false;
    while (!text && value->length && strchr("\r\n", value->data[value->length - 1]))
        buffer_resize(value, value->length - 1);
    return (value->length >= SECRET_LENGTH_MIN && strlen(value->data) == value->length) ||
           fail(error, "it must be text of at least %d bytes, or it can't be masked",
                SECRET_LENGTH_MIN);
}

static bool load_secrets(Run *run, const cJSON *secrets, Error *error) {
    JSON_EACH (secret, secrets) {
        AUTO_FREE char *source = source_of(secret);
        AUTO_BUFFER value = {};
        if (json_get(run->secrets, source))
            continue;
        if (!read_secret(secret, &value, error)) {
            error_add_context(error, "the secret %s", json_text(secret, "name", ""));
            if (!run->only_opens)
                return false;
            text_print(stderr, "trialbox: %s; here it is empty\n", error->text);
            continue;
        }
        json_set_text(run->secrets, source, value.data);
        redactions_add(&run->redactions, value.data);
    }
    return true;
}

void secrets_add_variables(const Run *run, const cJSON *secrets, Strings *variables) {
    JSON_EACH (secret, secrets) {
        AUTO_FREE char *source = cJSON_IsObject(secret) ? source_of(secret) : nullptr;
        if (source)
            strings_set_variable(variables, secret->string, json_text(run->secrets, source, ""));
    }
}

static bool try_key(const cJSON *config, Strings *tried, Error *error) {
    const char *name = json_text(json_get(config, "provider"), "name", nullptr);
    if (!name || strings_contain(tried, name))
        return true;
    strings_add(tried, name);
    AUTO(gateway_free) GatewayConnection *connection = gateway_open(config, nullptr, 0, error);
    return connection;
}

static bool calls_model(const Run *run, const char *role) {
    if (run->only_proves)
        return !same_text(role, "agent");
    return !run->only_opens && (!run->regraded || same_text(role, "judge"));
}

static void try_keys(void *context) {
    Run *run = context;
    const Plan *plan = run->plan;
    AUTO_STRINGS tried = {};
    JSON_EACH (use, json_get(plan->summary, "models")) {
        AUTO_JSON *config = cJSON_CreateObject();
        if (!run->broken && calls_model(run, json_text(use, "role", "")))
            run->broken = !plan_configure_models(plan, json_text(use, "provider", ""),
                                                 json_get(use, "models"), config, &run->error) ||
                          !try_key(config, &tried, &run->error);
    }
}

bool network_prepare(Run *run, Error *error) {
    cJSON **const objects[] = {&run->secrets, &run->service_users, &run->dirty_services};
    for (size_t i = 0; i < LENGTH(objects); i++)
        *objects[i] = *objects[i] ? *objects[i] : cJSON_CreateObject();
    if (!load_secrets(run, json_get(run->plan->summary, "secrets"), error))
        return false;
    if (fiber_current())
        try_keys(run);
    else if (!run->replay)
        fiber_run(try_keys, run);
    if (run->broken)
        *error = run->error;
    return !run->broken;
}

void network_finish(Run *run) {
    json_free(&run->secrets);
    json_free(&run->service_users);
    json_free(&run->dirty_services);
    strings_free(&run->redactions);
}
