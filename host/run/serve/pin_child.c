/* Loading a served plan, and the child process that pins one of its starts. */
#include "plan/makers.h"
#include "run/serve/plans.h"
#include "util/fiber.h"

/* After this, the client is told what it waits for. */
#define QUIET_WAIT SECOND

cJSON *plan_key_of(const cJSON *request) {
    cJSON *key = cJSON_CreateObject();
    for (const char *const *name =
             ARGV("experiment", "environment", "repos", "fixtures", "compose", "any_user");
         *name; name++)
        json_set_copy(key, *name, json_get(request, *name));
    return key;
}

bool plan_load_served(Plan *plan, const cJSON *key, Error *error) {
    const char *file = json_text(key, "experiment", nullptr);
    cJSON *options = cJSON_CreateObject();
    json_set_copy(options, "serve", key);
    plan->layouts.prefer_root = json_flag(key, "any_user");
    return file ? plan_open(plan, file, options, error)
                : plan_load(plan, nullptr, "start", options, error);
}

cJSON *plan_find_served(const Plan *plan, const cJSON *request, Error *error) {
    cJSON *wanted = cJSON_CreateObject();
    for (const char *const *name = ARGV("task", "treatment"); *name; name++)
        json_set_copy(wanted, *name, json_get(request, *name));
    return plan_call(plan, "find", wanted, error);
}

static bool pin(Plan *plan, const cJSON *request, Error *error) {
    AUTO_JSON *key = plan_key_of(request);
    AUTO_JSON *found =
        plan_load_served(plan, key, error) ? plan_find_served(plan, request, error) : nullptr;
    if (!found || !store_open(&plan->store, error))
        return false;
    plan->store.defers = DEFERS_LARGE; /* the server checks those */
    if (plan_pin_start(plan, json_count(found, "start"), error))
        return true;
    store_finish_checks(&plan->store, error); /* if damage is the cause, it tries again */
    return false;
}

bool pin_for_server(Error *error) {
    Child self;
    AUTO_JSON *request = child_begin(&self);
    AUTO_JSON *answer = cJSON_CreateObject();
    AUTO_MAP stamps = {};
    AUTO_PLAN plan = {.watched = &stamps};
    if (!request)
        return fail(error, "only `trialbox serve` runs this");
    if (pin(&plan, request, error)) {
        plan_tell_notices(&plan);
        plan_describe_made(&plan, answer);
        json_set(answer, "pins", map_to_json(&plan.pins));
        json_set(answer, "stamps", map_to_json(&stamps));
    } else {
        json_set_error(answer, error);
    }
    child_finish(&self, answer);
    return true;
}

cJSON *pin_in_child(Child *child, ClientRequest *request, Error *error) {
    bool ended = false;
    if (!child_start(child, ARGV("/proc/self/exe", "worker", "pin"), request->line, error))
        return nullptr;
    cJSON *answer = child_await(child, clock_now() + QUIET_WAIT, &ended);
    if (!answer && !ended && !fiber_cancelled()) {
        request_note_waiting(request, "its inputs to be fetched or built");
        answer = child_await(child, NEVER, &ended);
    }
    if (!answer)
        error_set_code(error, ERROR_MACHINE, "the process that pins the inputs has ended");
    if (json_get_error(answer, error))
        json_free(&answer);
    return answer;
}
