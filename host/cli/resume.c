/* `trialbox resume` and `trialbox regrade`: more work on a run that exists. */
#include "cli/drift.h"
#include "cli/run.h"
#include "plan/lock.h"
#include "results/run_folder.h"

#include <inttypes.h>

static bool is_error(const Run *run, const Row *row) {
    (void)run;
    return row->status == STATUS_ERROR;
}

/* A repo's layer may have been made again, under another name. */
static bool note_resume(const Run *run, cJSON *recorded, Error *error) {
    return !lock_update(run->plan, recorded) || writer_write_plan(&run->writer, recorded, error);
}

static int resume_run(const Arguments *arguments, Error *error) {
    const char *folder = arguments->operands.items[0];
    AUTO_JSON *recorded = run_folder_read_plan(folder, error);
    AUTO_PLAN plan = {.allow_drift = option_given(arguments, "allow-drift")};
    AUTO_RUN run = {.plan = &plan, .has_leftovers = true};
    AUTO_RESULTS results = {0};
    if (recorded && json_get(recorded, "regrades") && option_given(arguments, "retry-errors")) {
        error_set(error, "%s was graded again, and new trials would get the old verifiers", folder);
        return -1;
    }
    if (!recorded || !writer_reopen(&run.writer, folder, error) ||
        !plan_reopen(&plan, folder, recorded, NULL, error) || !pin_and_tell(&plan, error) ||
        !plan_keep(&plan, folder, error) || !note_resume(&run, recorded, error) ||
        !results_open(folder, &results, error) ||
        !run_skip_recorded(&run, &results,
                           option_given(arguments, "retry-errors") ? is_error : NULL, error))
        return -1;
    return run_and_sum_up(arguments, &run, recorded, error);
}

/* Only a trial whose changes were collected has a count of them. */
static bool can_regrade(const Run *run, const Row *row) {
    PlannedTrial trial = plan_trial(run->plan, row->index);
    const Task *task = run->plan->tasks[trial.task];
    const Verifier *verifier = plan_verifier(run->plan, task);
    AUTO_ENVIRONMENT environment = plan_environment(run->plan, task, trial.arm->treatment);
    return cJSON_IsNumber(json_get(row->json, "changed_files")) && verifier &&
           !verifier->same_sandbox && !json_first(json_get(environment.network, "services"));
}

/* The changes mean something only on the files that the agent began with. */
static bool check_same_start(const Plan *plan, const cJSON *recorded, Error *error) {
    const char *before = json_text(json_get(recorded, "pins"), "start", "");
    return same_text(before, map_get(&plan->pins, "start")) ||
           fail(error, "the experiment's repos or fixtures are not those that the run began with; "
                       "only verifiers may change");
}

static bool note_regrade(const Run *run, cJSON *recorded, Error *error) {
    cJSON *regrades = json_get(recorded, "regrades"), *entry = cJSON_CreateObject();
    json_set_text(entry, "created", format_now().text);
    json_set(entry, "pins", map_to_json(&run->plan->pins));
    cJSON_AddItemToArray(regrades ? regrades : cJSON_AddArrayToObject(recorded, "regrades"), entry);
    return plan_keep(run->plan, run->writer.folder, error) &&
           writer_write_plan(&run->writer, recorded, error);
}

static int regrade_run(const Arguments *arguments, Error *error) {
    const char *folder = arguments->operands.items[0];
    AUTO_JSON *recorded = run_folder_read_plan(folder, error);
    const char *file = option_text(arguments, "file", json_text(recorded, "file", ""));
    AUTO_PLAN plan = {0};
    AUTO_RUN run = {.plan = &plan};
    AUTO_RESULTS results = {0};
    if (!recorded || !writer_reopen(&run.writer, folder, error) ||
        !plan_reopen(&plan, folder, recorded, file, error) || !pin_and_tell(&plan, error) ||
        !check_same_start(&plan, recorded, error) || !results_open(folder, &results, error) ||
        !run_skip_recorded(&run, &results, can_regrade, error))
        return -1;
    if (results.finished < results.total) {
        error_set(error, "%s is not finished; `trialbox resume` it first", folder);
        return -1;
    }
    run.regraded = &results;
    if (counts_done(&run.display.counts))
        fprintf(stderr,
                "trialbox: %" PRIu64
                " trials keep their grade: their agent did not finish, or their "
                "verifier is missing or needs the agent's own sandbox or a live service\n",
                counts_done(&run.display.counts));
    return note_regrade(&run, recorded, error) ? run_and_sum_up(arguments, &run, recorded, error)
                                               : -1;
}

static const Command resume = {
    .name = "resume",
    .operands = "DIR",
    .summary = "Run the trials that a run still lacks",
    .details = "It uses the experiment, commits and fixtures as they were when the run began.",
    .group = GROUP_RUN,
    .operands_min = 1,
    .operands_max = 1,
    .options = (const Option[]){JOBS_OPTION,
                                TARGET_OPTIONS,
                                BUDGET_OPTION,
                                DRIFT_OPTION,
                                {"retry-errors", NULL, "also run again those that were errors", 0},
                                {0}},
    .run = resume_run,
};

static const Command regrade = {
    .name = "regrade",
    .operands = "DIR",
    .summary = "Grade a run's recorded changes again, with the verifiers as they are now",
    .details = "No agent runs, and the earlier grades are kept.",
    .group = GROUP_RUN,
    .operands_min = 1,
    .operands_max = 1,
    .options =
        (const Option[]){JOBS_OPTION, {"file", "FILE", "the experiment, if it has moved", 0}, {0}},
    .run = regrade_run,
};

REGISTER(resume)
REGISTER(regrade)
