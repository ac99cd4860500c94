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

bool extend_check(Plan *plan, const char *folder, bool redo, uint8_t **redone, Error *error) {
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
    *redone = allocate(results.total, 1);
    RESULTS_EACH(index, &results)
    (*redone)[index] = all || changed[pair_of(plan, index)];
    return plan_accept_drift(plan, error);
}

/* Once run.json lists a trial under `redo`, its earlier row no longer counts. So a run that is cut
 * short from there on never mixes the old trials with the new, and `resume` finishes it. */
bool extend_save(Run *run, cJSON *recorded, const uint8_t *redone, Error *error) {
    const char *folder = run->writer.folder;
    AUTO_RESULTS results = {};
    AUTO(row_free) Row row = {};
    uint64_t count = 0;
    if (!results_open(folder, &results, error))
        return false;
    for (uint64_t index = 0; index < results.total; count += redone[index++])
        if (redone[index] && !(results_read(&results, index, &row, error) &&
                               run_keep_attempt(&results, index, row.json, error)))
            return false;
    cJSON *entry = run_describe_again(run->plan, recorded, "extensions", error);
    if (!entry)
        return false;
    json_set_number(entry, "finished", (double)results.finished);
    json_set_number(entry, "added", (double)(plan_total(run->plan) - results.total));
    json_set(entry, "redo", trials_as_ranges(redone, results.total));
    printf("%" PRIu64 " trials are added, and %" PRIu64 " of %" PRIu64 " finished ones run again\n",
           plan_total(run->plan) - results.total, count, results.finished);
    run_describe_limits(run->plan, recorded);
    results_close(&results);
    return run_save(run->plan, folder, recorded, error) &&
           run_take_up(run, &results, nullptr, nullptr, error);
}
