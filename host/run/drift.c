/* Naming what differs between a plan and the run that it was opened from. */
#include "plan/prepare.h"
#include "results/run_folder.h"
#include "run/reopen.h"

#define DRIFT_SHOWN 12
#define OTHER_TRIALS "the experiment now gives other trials"
#define WHY_OTHER_TRIALS "does it depend on the time, a variable, or a file that it opens itself?"

/* Adds the lines that a function of plan/drift.lua gives. Drift that can't be worded still counts.
 */
static void describe(const Plan *plan, const char *function, cJSON *given, Strings *lines) {
    Error error;
    AUTO_JSON *described = plan_call(plan, function, given, &error);
    JSON_EACH (line, described)
        strings_add(lines, line->valuestring);
    if (!described)
        strings_add(lines, error.text);
}

void drift_find_in_pins(Plan *plan, HeldPins held) {
    cJSON *given = cJSON_CreateObject(), *changed = cJSON_AddArrayToObject(given, "pins");
    json_set_number(given, "held", held);
    JSON_EACH (pin, cJSON_IsObject(plan->recorded_pins) ? plan->recorded_pins : nullptr) {
        const char *now = map_get(&plan->pins, pin->string);
        if (!now || !cJSON_IsString(pin) || same_text(now, pin->valuestring))
            continue;
        cJSON *change = json_append_object(changed);
        json_set_text(change, "name", pin->string);
        json_set_text(change, "was", pin->valuestring);
        json_set_text(change, "is", now);
    }
    describe(plan, "describe_pins", given, &plan->drift);
}

typedef struct {
    Plan *plan;
    bool regrade;
    const uint8_t *compared;
    uint8_t *differing;
    cJSON *changed;   /* the `id` of each task that differs, and its `keys` that do */
    Error unprepared; /* why a task could not be pinned, which is no fault of its line's */
} Comparison;

/* As `compare` in plan/record.lua. */
static cJSON *find_changes(const Comparison *comparison, const cJSON *line, Error *error) {
    cJSON *given = cJSON_CreateObject();
    json_set_text(given, "id", json_text(line, "id", ""));
    json_set_copy(given, "keys", json_get(line, "keys"));
    json_set(given, "regrade", cJSON_CreateBool(comparison->regrade));
    return plan_call(comparison->plan, "compare", given, error);
}

static bool compare_task(const cJSON *line, void *context, Error *error) {
    Comparison *comparison = context;
    Plan *plan = comparison->plan;
    AUTO_JSON *changes = find_changes(comparison, line, error);
    size_t pair = json_count(changes, "task") * plan->size.arms;
    if (comparison->compared && !memchr(comparison->compared + pair, true, plan->size.arms))
        return changes;
    while (json_flag(changes, "waits")) {
        json_free(&changes);
        if (!plan_prepare_more(plan, NEVER, &comparison->unprepared))
            return fail(error, "it is not pinned");
        changes = find_changes(comparison, line, error);
    }
    cJSON *entry = nullptr;
    JSON_EACH (names, json_get(changes, "arms")) {
        JSON_EACH (name, !comparison->compared || comparison->compared[pair] ? names : nullptr) {
            entry = entry ? entry : json_append_object(comparison->changed);
            json_set_text(entry, "id", json_text(line, "id", ""));
            json_append_once(json_list_at(entry, "keys"), name->valuestring);
            comparison->differing[pair] = true;
        }
        pair++;
    }
    return changes;
}

bool drift_find_in_trials(Plan *plan, const char *folder, bool regrade, uint8_t *pairs,
                          Strings *lines, Error *error) {
    size_t count = plan->size.tasks * plan->size.arms;
    AUTO_FREE uint8_t *differing = allocate(count, 1);
    Comparison comparison = {plan, regrade, pairs, differing, .changed = cJSON_CreateArray()};
    bool ok = run_folder_read_tasks(folder, compare_task, &comparison, error) &&
              (!plan_is_partial(plan) || plan_update_pins(plan, error));
    if (!ok && *comparison.unprepared.text)
        *error = comparison.unprepared;
    describe(plan, "describe_keys", comparison.changed, lines);
    if (pairs)
        memcpy(pairs, differing, count);
    return ok;
}

bool drift_fail(const char *heading, const Strings *lines, Error *error) {
    AUTO_BUFFER list = {};
    for (size_t i = 0; i < smaller(lines->count, DRIFT_SHOWN); i++)
        buffer_printf(&list, "\n  %s", lines->items[i]);
    if (lines->count > DRIFT_SHOWN)
        buffer_printf(&list, "\n  and %zu more", lines->count - DRIFT_SHOWN);
    return fail(error, "%s:%s", heading, buffer_text(&list));
}

bool plan_accept_drift(Plan *plan, Error *error) {
    if (plan->drift.count && !plan->allow_drift)
        return drift_fail("this has drifted since the run began (--allow-drift goes on, and drops "
                          "the label)",
                          &plan->drift, error);
    for (size_t i = 0; i < plan->drift.count; i++) {
        AUTO_FREE char *notice = format_text("going on after drift: %s", plan->drift.items[i]);
        if (!strings_contain(&plan->notices, notice))
            strings_add(&plan->notices, notice);
    }
    if (plan_is_partial(plan)) {
        json_free(&plan->recorded_pins);
        plan->recorded_pins = map_to_json(&plan->pins);
    }
    return true;
}

bool plan_check_late_drift(Plan *plan, Error *error) {
    if (!plan->recorded_at)
        return true;
    drift_find_in_pins(plan, HELD_ALL);
    return plan_accept_drift(plan, error);
}

/* The `plan` pin says whether any trial differs, and tasks.jsonl in which keys. While there is no
 * such pin, or more is built than it covers, the tasks are held to their keys alone. */
static bool find_other_trials(Plan *plan, Strings *lines, Error *error) {
    const char *before =
        plan->retries_builds ? nullptr : json_text(plan->recorded_pins, "plan", nullptr);
    AUTO_JSON *old =
        plan->has_old_plan_pin ? plan_call(plan, "digest_as_format_1", nullptr, error) : nullptr;
    AUTO_STRINGS keys = {};
    if (plan->has_old_plan_pin && !old)
        return false;
    if (before && same_text(before, old ? old->valuestring : map_get(&plan->pins, "plan")))
        return true;
    if (!drift_find_in_trials(plan, plan->sources.recorded, false, nullptr, &keys, error) &&
        !before)
        return false;
    if (before || keys.count)
        strings_add(lines, OTHER_TRIALS "; " WHY_OTHER_TRIALS);
    strings_add_all(lines, &keys);
    return true;
}

/* Other trials follow from most other drift, so they are named only when there is none. */
bool plan_check_drift(Plan *plan, Error *error) {
    AUTO_STRINGS trials = {};
    if (!plan->sources.recorded)
        return true;
    if (!find_other_trials(plan, &trials, error))
        return false;
    drift_find_in_pins(plan, HELD_ALL);
    if (!plan->drift.count)
        strings_add_all(&plan->drift, &trials);
    return plan_accept_drift(plan, error);
}
