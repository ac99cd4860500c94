#include "run/reopen.h"

#include "results/format_1.h"
#include "results/run_folder.h"
#include "run/branch.h"
#include "util/files.h"

#include <time.h>

static PlanSize recorded_size(const cJSON *recorded) {
    return (PlanSize){(uint64_t)cJSON_GetArraySize(json_get(recorded, "tasks")),
                      (uint64_t)cJSON_GetArraySize(json_get(recorded, "arms")),
                      json_count(recorded, "repeats")};
}

static bool is_within(const PlanSize *a, const PlanSize *b) {
    return a->tasks && a->arms && a->repeats && a->tasks <= b->tasks && a->arms <= b->arms &&
           a->repeats <= b->repeats;
}

static bool load_earlier_sizes(Plan *plan, const cJSON *recorded, Error *error) {
    JSON_EACH (size, json_get(recorded, "earlier_sizes"))
        *APPEND(plan->earlier_sizes, plan->earlier_count) = (PlanSize){
            json_count(size, "tasks"), json_count(size, "arms"), json_count(size, "repeats")};
    PlanSize later = recorded_size(recorded);
    for (size_t i = plan->earlier_count; i--; later = plan->earlier_sizes[i])
        if (!is_within(&plan->earlier_sizes[i], &later))
            return fail(error, "the run's run.json is damaged: it was never of its earlier_sizes");
    return true;
}

static bool find_planned(const cJSON *recorded, uint64_t index, PlannedTrial *planned,
                         Error *error) {
    Plan sizes = {.size = recorded_size(recorded)};
    bool found = load_earlier_sizes(&sizes, recorded, error) &&
                 (index < plan_total(&sizes) ||
                  fail(error, "the run's run.json is damaged: its total is not that of its plan"));
    if (found)
        *planned = plan_trial(&sizes, index);
    free(sizes.earlier_sizes);
    return found;
}

bool run_narrow_to_trial(cJSON *recorded, uint64_t index, PlannedTrial *planned, Error *error) {
    if (!find_planned(recorded, index, planned, error))
        return false;
    /* These pins sum up all of the run's tasks. A trial's own limits are among its keys. */
    cJSON *pins = json_get(recorded, "pins");
    for (cJSON *pin = (cJSON *)json_first(pins), *next; pin; pin = next) {
        next = pin->next;
        if (pin->string && starts_with(pin->string, "limit:"))
            cJSON_Delete(cJSON_DetachItemViaPointer(pins, pin));
    }
    /* The one digest of format 1 needs all of the tasks. */
    if (json_get(recorded, OLD_PLAN_PIN))
        return true;
    cJSON *task = cJSON_DetachItemFromArray(json_get(recorded, "tasks"), (int)planned->task);
    cJSON_AddItemToArray(json_set(recorded, "tasks", cJSON_CreateArray()), task);
    cJSON_DeleteItemFromObjectCaseSensitive(recorded, "earlier_sizes");
    planned->task = 0;
    return true;
}

/* Takes from the lock the pins whose names start with one of `prefixes`. Returns the options for
 * plan_load, or nullptr. */
static cJSON *load_lock(Plan *plan, const cJSON *recorded, const char *const *prefixes,
                        Error *error) {
    const cJSON *lock = json_get(recorded, "lock");
    if (!lock_check(recorded, error) || !load_earlier_sizes(plan, recorded, error))
        return nullptr;
    digest_parse(lock_id(recorded), &plan->id);
    for (; *prefixes; prefixes++)
        map_load(&plan->pins, json_get(recorded, "pins"), *prefixes);
    plan->recorded_pins = cJSON_Duplicate(json_get(recorded, "pins"), true);
    plan->recorded_cache_entries = cJSON_Duplicate(json_get(lock, "recipes"), true);
    plan->has_old_plan_pin = json_get(recorded, OLD_PLAN_PIN);
    plan->defaults = limits_of(json_get(lock, "defaults"));
    cJSON *options = cJSON_CreateObject(), *trials = cJSON_AddObjectToObject(options, "recorded");
    json_set_copy(trials, "tasks", json_get(recorded, "tasks"));
    json_set_copy(trials, "arms", json_get(recorded, "arms"));
    json_set_copy(trials, "list_prices", json_get(recorded, "list_prices"));
    json_set_copy(trials, "branch", json_get(recorded, "branch"));
    json_set_number(trials, "repeats", (double)json_count(recorded, "repeats"));
    return options;
}

static bool check_graded(const cJSON *recorded, Error *error) {
    return !json_get(recorded, UNFINISHED_REGRADE) ||
           fail(error, "the run's regrade was cut short, so its rows are of two verifiers; run "
                       "`trialbox regrade` again first");
}

static bool load_task_pins(const cJSON *task, void *pins, Error *) {
    JSON_EACH (pin, json_get(task, "pins"))
        if (pin->string && cJSON_IsString(pin))
            map_set_once(pins, pin->string, strlen(pin->string), pin->valuestring);
    return true;
}

/* run.json has the pins of all tasks once it has the `plan` pin. Until then, each task that has
 * been pinned has its own in tasks.jsonl. After a crash within `extend`, those may be older. */
static bool load_other_pins(Plan *plan, const char *folder, Error *error) {
    if (!map_get(&plan->pins, "plan") &&
        !run_folder_read_tasks(folder, load_task_pins, &plan->pins, error))
        return false;
    if (!sources_load_late_pins(folder, &plan->pins, error))
        return false;
    json_free(&plan->recorded_pins);
    plan->recorded_pins = map_to_json(&plan->pins);
    return true;
}

/* Leaves `retries_builds` set only if there is one to try again. */
static void forget_failed_builds(Plan *plan) {
    plan->retries_builds = false;
    map_free(&plan->pins);
    JSON_EACH (pin, plan->recorded_pins)
        if (starts_with(pin->string, FAILED_PIN))
            plan->retries_builds = true;
        else
            map_set(&plan->pins, pin->string, pin->valuestring);
    for (const char *const *whole = ARGV("plan", "start"); plan->retries_builds && *whole; whole++)
        map_remove(&plan->pins, *whole, strlen(*whole));
}

bool plan_reopen(Plan *plan, const char *run_folder, const cJSON *recorded, const cJSON *prices,
                 Error *error) {
    const char *file = json_text(recorded, "file", "");
    AUTO_JSON *options = load_lock(plan, recorded, ARGV(""), error);
    if (!options || !check_graded(recorded, error) || !load_other_pins(plan, run_folder, error))
        return false;
    if (plan->retries_builds)
        forget_failed_builds(plan);
    json_set_copy(options, "prices", prices);
    struct tm created = {};
    strptime(json_text(recorded, "created", ""), "%FT%T", &created);
    plan->recorded_at = timegm(&created);
    plan->skips_proofs = json_flag(recorded, "no_solve");
    plan->sources.allow_drift = plan->allow_drift;
    plan->sources.recorded = copy_text(run_folder);
    return plan_load(plan, file, file, cJSON_Duplicate(options, true), error);
}

/* A regrade keeps all that the agents had. A run that grows reads its inputs anew, so that a change
 * to one is found, and keeps only what could not be made a second time. */
bool plan_reopen_edited(Plan *plan, const cJSON *recorded, const char *file, cJSON *filter,
                        Error *error) {
    cJSON *options =
        load_lock(plan, recorded,
                  filter ? ARGV("value:", "setup:", ORIGIN_PIN)
                         : ARGV("repo:", "fixture:", "image:", "setup:", "prefix:", "agent-repo:",
                                "agent-fixture:", FAILED_PIN, ORIGIN_PIN),
                  error);
    if (!options || (filter && !check_graded(recorded, error))) {
        cJSON_Delete(options);
        cJSON_Delete(filter);
        return false;
    }
    if (filter)
        json_set(options, "filter", filter);
    plan->must_build = !filter;
    plan->skips_proofs = !filter && json_flag(recorded, "no_solve");
    PlanSize before = recorded_size(recorded);
    if (!plan_open(plan, file, options, error))
        return false;
    if (plan_total(plan) > size_total(&before))
        *APPEND(plan->earlier_sizes, plan->earlier_count) = before;
    return true;
}

bool run_record_task_keys(const char *folder, cJSON *recorded, bool allow_drift, Error *error) {
    AUTO_PLAN plan = {.allow_drift = allow_drift};
    /* A run with no `plan` pin has saved each task's keys before that task's first trial. */
    if (!json_get(json_get(recorded, "pins"), "plan") || run_has_task_keys(folder, recorded))
        return true;
    if (!plan_reopen(&plan, folder, recorded, nullptr, error) || !plan_pin(&plan, error))
        return false;
    /* No trial runs here, so only the trials are held to the run. The caller looks at the rest. */
    map_load(&plan.pins, plan.recorded_pins, "");
    if (!plan_pin_digests(&plan, error) || !plan_check_drift(&plan, error))
        return false;
    lock_write(&plan, recorded);
    return run_save(&plan, folder, recorded, error);
}

const char *run_find_edited_source(const cJSON *recorded) {
    JSON_EACH (pin, json_get(recorded, "pins")) {
        AUTO_BUFFER text = {};
        struct stat status;
        const char *path = pin->string && starts_with(pin->string, "source:") && cJSON_IsString(pin)
                               ? pin->string + strlen("source:")
                               : "";
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
            file_read(path, SOURCE_SIZE_MAX, &text, IGNORED) &&
            !same_text(digest_of(text.data, text.length).hex, pin->valuestring))
            return path;
    }
    return nullptr;
}
