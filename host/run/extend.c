#include "run/extend.h"

#include <inttypes.h>

/* No trial's digest covers what its plugins take from tb.read, tb.glob or tb.pin as they run. That
 * must be as it was. Where nothing says otherwise, as for a file that is gone, the run's pin goes
 * on serving. */
static bool hold_what_trials_read(Plan *plan, const char *folder, Error *error) {
    AUTO_MAP late = {};
    bool ok = sources_load_late_pins(folder, &late, error);
    for (size_t i = 0; ok && i < late.count; i++) {
        const char *name = map_key(&late, i), *what = strchrnul(name, ':');
        AUTO_BUFFER text = {};
        if (starts_with(name, "source:") && access(what + 1, F_OK) == 0)
            ok = sources_read(&plan->sources, what + 1, &text, error);
        const char *now = map_set_once(&plan->pins, name, strlen(name), map_get(&late, name));
        if (now && !same_text(now, map_get(&late, name)))
            strings_take(&plan->drift, format_text("%s, which trials have read, has changed",
                                                   *what ? what + 1 : name));
    }
    return ok;
}

static size_t pair_of(const Plan *plan, uint64_t index) {
    PlannedTrial trial = plan_trial(plan, index);
    return trial.task * plan->size.arms + trial.arm;
}

static void add_to_ranges(cJSON *ranges, uint64_t index) {
    cJSON *count =
        ranges->child ? ranges->child->prev : nullptr; /* cJSON links the first to the last */
    if (count && count->prev->valuedouble + count->valuedouble == (double)index) {
        cJSON_SetNumberValue(count, count->valuedouble + 1);
        return;
    }
    cJSON_AddItemToArray(ranges, cJSON_CreateNumber((double)index));
    cJSON_AddItemToArray(ranges, cJSON_CreateNumber(1));
}

bool extend_check(Plan *plan, const char *folder, bool redo, cJSON **ranges, Error *error) {
    AUTO_RESULTS results = {};
    AUTO_STRINGS changes = {};
    AUTO_FREE uint8_t *changed = allocate(plan->size.tasks * plan->size.arms, 1);
    if (!results_open(folder, &results, error) || !hold_what_trials_read(plan, folder, error))
        return false;
    if (results.total > plan_total(plan))
        return fail(error, "%s/run.json is damaged: its total is not that of its plan", folder);
    RESULTS_EACH(index, &results)
    changed[pair_of(plan, index)] = true;
    if (!drift_find_in_trials(plan, folder, false, changed, &changes, error))
        return false;
    if (changes.count && !redo)
        return drift_fail("trials that have run would be others now (--redo runs them again, and "
                          "keeps both)",
                          &changes, error);
    /* What has drifted may have touched any trial, so --redo then runs them all. */
    drift_find_in_pins(plan, HELD_PLUGINS);
    bool all = plan->drift.count && redo && !plan->allow_drift;
    if (all || !results.finished)
        strings_free(&plan->drift);
    if (plan->drift.count && !plan->allow_drift)
        return drift_fail("this has drifted since the run began (--redo runs all trials again; "
                          "--allow-drift goes on, and drops the label)",
                          &plan->drift, error);
    *ranges = cJSON_CreateArray();
    RESULTS_EACH(index, &results)
    if (all || changed[pair_of(plan, index)])
        add_to_ranges(*ranges, index);
    return plan_accept_drift(plan, error);
}

static bool keep_redone(const Results *results, const cJSON *ranges, uint64_t *count,
                        Error *error) {
    AUTO(row_free) Row row = {};
    for (const cJSON *first = ranges->child; first; first = first->next->next)
        for (int i = 0; i < first->next->valueint; i++, ++*count)
            if (!results_read(results, (uint64_t)first->valueint + (uint64_t)i, &row, error) ||
                !run_keep_attempt(results, row.index, row.json, error))
                return false;
    return true;
}

/* Once run.json lists a trial under `redo`, its earlier row no longer counts. So a run that is cut
 * short from there on never mixes the old trials with the new, and `resume` finishes it. */
bool extend_save(Run *run, cJSON *recorded, const cJSON *ranges, Error *error) {
    const char *folder = run->writer.folder;
    AUTO_RESULTS results = {};
    uint64_t redone = 0;
    if (!results_open(folder, &results, error) || !keep_redone(&results, ranges, &redone, error))
        return false;
    cJSON *entry = run_describe_again(run->plan, recorded, "extensions", error);
    if (!entry)
        return false;
    json_set_number(entry, "finished", (double)results.finished);
    json_set_number(entry, "added", (double)(plan_total(run->plan) - results.total));
    json_set_copy(entry, "redo", ranges);
    printf("%" PRIu64 " trials are added, and %" PRIu64 " of %" PRIu64 " finished ones run again\n",
           plan_total(run->plan) - results.total, redone, results.finished);
    run_describe_limits(run->plan, recorded);
    results_close(&results);
    return run_save(run->plan, folder, recorded, error) &&
           run_take_up(run, &results, nullptr, nullptr, error);
}
