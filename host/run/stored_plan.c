/* The plan of a stored trial, and where it has drifted from the run's pins. */
#include "run/reopen.h"
#include "run/trial.h"

static bool find_trial(StoredTrial *stored, const char *folder, const char *id, Error *error) {
    Results *results = &stored->results;
    if (!results_open_unchecked(folder, results, error))
        return false;
    if (results_find(results, id, &stored->index, error))
        return results_read(results, stored->index, &stored->row, error);
    return trial_id_parse(id, results->total, &stored->index) &&
           (stored->view == VIEW_START ||
            fail(error, "trial %s has not finished; --start opens it as it begins", id));
}

typedef struct {
    Plan *plan;
    const char *task;
    size_t arm;
} KeySearch;

static bool note_changed_keys(const cJSON *line, void *context, Error *error) {
    const KeySearch *search = context;
    if (!same_text(json_text(line, "id", ""), search->task))
        return true;
    AUTO_JSON *changes = plan_call(search->plan, "compare", cJSON_Duplicate(line, true), error);
    JSON_EACH (key, cJSON_GetArrayItem(json_get(changes, "arms"), (int)search->arm))
        strings_take(&search->plan->notices,
                     format_text("%s is not what this trial had", key->valuestring));
    return changes;
}

/* The machine's software and our plugins move on, and no user can bring them back, so their drift
 * is only told. Other files in place of the pinned ones must be asked for. */
static bool check_drift(Plan *plan, const StoredTrial *stored, const cJSON *recorded,
                        Error *error) {
    const cJSON *task = cJSON_GetArrayItem(json_get(recorded, "tasks"), (int)stored->planned.task);
    drift_find_in_pins(plan, HELD_PLUGINS);
    size_t unavoidable = plan->drift.count;
    strings_free(&plan->drift);
    drift_find_in_pins(plan, HELD_ALL);
    if (plan->drift.count > unavoidable && !plan->allow_drift)
        return drift_fail("this has drifted since the run began (--allow-drift goes on)",
                          &plan->drift, error);
    strings_add_all(&plan->notices, &plan->drift);
    if (plan->has_old_plan_pin) {
        AUTO_JSON *digest = plan_call(plan, "digest_as_format_1", nullptr, error);
        if (digest && !same_text(digest->valuestring, json_text(plan->recorded_pins, "plan", "")))
            strings_add(&plan->notices, "the experiment now gives other trials than the run's");
        return digest;
    }
    return run_folder_read_tasks(stored->results.folder, note_changed_keys,
                                 &(KeySearch){plan, json_text(task, "id", ""), stored->planned.arm},
                                 error);
}

bool stored_trial_open(StoredTrial *stored, const char *folder, const char *id, Plan *plan,
                       Error *error) {
    if (!find_trial(stored, folder, id, error))
        return false;
    AUTO_JSON *recorded = cJSON_Duplicate(stored->results.plan, true);
    if (json_get(recorded, UNFINISHED_REGRADE) && stored->view == VIEW_VERIFIER)
        strings_add(&plan->notices, "the run's regrade was cut short, so this trial's grade may be "
                                    "from an earlier verifier than this one");
    cJSON_DeleteItemFromObjectCaseSensitive(recorded, UNFINISHED_REGRADE);
    return run_narrow_to_trial(recorded, stored->index, &stored->planned, error) &&
           plan_reopen(plan, folder, recorded, nullptr, error) && plan_pin(plan, error) &&
           check_drift(plan, stored, recorded, error);
}

/* A run that went on after drift has the pins of its later trials. */
bool stored_trial_check_start(const Trial *trial, Error *error) {
    const cJSON *row = trial->client->stored->row.json;
    const char *start = json_text(row, "start", nullptr);
    const char *problem = "the layers that this trial started from are no longer those of its run";
    if (!start || !json_text(row, "started", nullptr) ||
        same_text(start, json_text(trial->row, "start", "")))
        return true;
    if (!trial->run->plan->allow_drift)
        return fail(error, "%s (--allow-drift goes on)", problem);
    fprintf(stderr, "trialbox: %s\n", problem);
    return true;
}

void stored_trial_close(StoredTrial *stored) {
    row_free(&stored->row);
    results_close(&stored->results);
}
