/* `trialbox resume`, `extend` and `regrade`: more work on a run that exists. */
#include "cli/run.h"
#include "cli/summary.h"
#include "plan/prepare.h"
#include "results/format_1.h"
#include "run/extend.h"
#include "run/regrade.h"

#include <inttypes.h>

/* Takes the journal's lock, and only then reads run.json, which nobody else can change now. */
static cJSON *open_run(const Arguments *arguments, Run *run, Error *error) {
    const char *folder = arguments->operands.items[0];
    AUTO_JSON *is_run = run_folder_read_plan(folder, error);
    return is_run && writer_reopen(&run->writer, folder, error)
               ? run_folder_read_plan(folder, error)
               : nullptr;
}

static bool broke_before_verifier(void *, const Row *row) {
    return row->status == STATUS_ERROR && !same_text(format_1_error_stage(row->json), "verifier");
}

/* A repo's layer may have been made again, under another name. */
static bool check_and_save(const Arguments *arguments, Run *run, cJSON *recorded, Remote *remote,
                           Error *error) {
    const char *folder = run->writer.folder;
    Plan *plan = run->plan;
    if (!check_tasks(arguments, run, remote, error) ||
        (plan_is_partial(plan) && !plan_check_late_drift(plan, error)))
        return false;
    if (!plan->retries_builds && lock_is_current(plan, recorded) &&
        run_has_task_keys(folder, recorded))
        return run_keep_inputs(plan, folder, error);
    lock_write(plan, recorded);
    return run_save(plan, folder, recorded, error);
}

/* An agent that has finished gets no second try, so only its verifier runs again. Like a regrade,
 * that happens on this machine, which has the record. The run is then opened anew for the rest. */
static bool retry_verifiers(const Arguments *arguments, Run *run, cJSON *recorded, Error *error) {
    AUTO_RESULTS results = {};
    run->replay = nullptr;
    if (!regrade_take_up(run, &results, true, error))
        return false;
    if (!memchr(run->skipped, false, results.total)) {
        /* The journal stays open, as a child that prepares tasks shares its lock. */
        free(run->skipped);
        run->skipped = nullptr;
        run->regraded = nullptr;
        run->display.counts = (Counts){};
        return true;
    }
    if (!apply_budget(arguments, run, recorded, error) ||
        !check_and_save(arguments, run, recorded, &(Remote){}, error) || !run_here(run, error))
        return false;
    AUTO_FREE char *folder = copy_text(run->writer.folder);
    run_close(run);
    *run = (Run){.plan = run->plan, .signal = run->signal};
    return writer_reopen(&run->writer, folder, error);
}

int cli_resume(const Arguments *arguments, Error *error) {
    const char *folder = arguments->operands.items[0];
    AUTO_PLAN plan = {.allow_drift = option_given(arguments, "allow-drift")};
    AUTO_RUN run = {.plan = &plan};
    AUTO_RESULTS results = {};
    AUTO_REMOTE remote = {};
    AUTO_JSON *recorded = open_run(arguments, &run, error);
    const char *edited = run_find_edited_source(recorded);
    if (edited)
        text_print(stderr,
                   "trialbox: %s has changed since, and this goes on with the run's own copy; "
                   "`trialbox extend %s` reads it as it is now\n",
                   edited, folder);
    bool retries = option_given(arguments, "retry-errors");
    plan.retries_builds = retries;
    if (!recorded || !option_count(arguments, "jobs", &plan.jobs, error) ||
        !plan_reopen(&plan, folder, recorded, nullptr, error) ||
        !start_early_if_here(arguments, &run, recorded, error) || !pin_and_tell(&plan, error) ||
        (retries && !retry_verifiers(arguments, &run, recorded, error)))
        return -1;
    if (run.signal)
        return 128 + run.signal;
    if (run_take_up(&run, &results, retries ? broke_before_verifier : nullptr, nullptr, error) &&
        choose_target(arguments, &run, recorded, &remote, error) &&
        check_and_save(arguments, &run, recorded, &remote, error))
        return run_at_target(arguments, &run, recorded, &remote, error);
    run_restore_attempts(run.writer.folder, IGNORED);
    return -1;
}

static bool open_edited(const Arguments *arguments, Plan *plan, cJSON *recorded, bool grows,
                        Error *error) {
    AUTO_FREE char *file =
        copy_text(option_text(arguments, "file", json_text(recorded, "file", "")));
    AUTO_JSON *filter = grows ? read_filter(arguments, error) : nullptr;
    if ((grows && !filter) || !option_count(arguments, "jobs", &plan->jobs, error))
        return false;
    const cJSON *points = json_get(json_get(recorded, "branch"), "points");
    if (json_get(filter, "trials") && points) /* they count for each of a branch's steps */
        json_set_number(filter, "trials",
                        json_number(filter, "trials", 0) * cJSON_GetArraySize(points));
    if (json_get(filter, "trials") &&
        json_count(filter, "trials") < json_count(recorded, "repeats"))
        return fail(error, "--trials is the repeats in all, and the run has %" PRIu64 " already",
                    json_count(recorded, "repeats"));
    return run_record_task_keys(arguments->operands.items[0], recorded, !grows || plan->allow_drift,
                                error) &&
           plan_reopen_edited(plan, recorded, file, cJSON_Duplicate(filter, true), error);
}

int cli_extend(const Arguments *arguments, Error *error) {
    const char *folder = arguments->operands.items[0];
    AUTO_PLAN plan = {.allow_drift = option_given(arguments, "allow-drift")};
    AUTO_RUN run = {.plan = &plan};
    AUTO_REMOTE remote = {};
    AUTO_FREE uint8_t *redone = nullptr;
    AUTO_JSON *recorded = open_run(arguments, &run, error);
    if (json_get(recorded, "replay"))
        error_set(error, "%s is a replay, and has no replies for other trials", folder);
    if (!recorded || json_get(recorded, "replay") ||
        !summary_check_rate(arguments, nullptr, error) ||
        !open_edited(arguments, &plan, recorded, true, error) ||
        !start_early_if_here(arguments, &run, recorded, error) || !plan_pin(&plan, error) ||
        !extend_check(&plan, folder, option_given(arguments, "redo"), &redone, error))
        return -1;
    plan_tell_notices(&plan);
    if (!choose_target(arguments, &run, recorded, &remote, error) ||
        !check_tasks(arguments, &run, &remote, error) ||
        !extend_save(&run, recorded, redone, error))
        return -1;
    return run_at_target(arguments, &run, recorded, &remote, error);
}

int cli_regrade(const Arguments *arguments, Error *error) {
    AUTO_PLAN plan = {};
    AUTO_RUN run = {.plan = &plan};
    AUTO_RESULTS results = {};
    AUTO_REMOTE remote = {};
    AUTO_JSON *recorded = open_run(arguments, &run, error);
    /* Or its tasks would be built, only to say this. */
    if (json_get(recorded, "pins") && !json_get(json_get(recorded, "pins"), "plan"))
        return fail_as(-1, error, "%s is not finished; `trialbox resume` it first",
                       run.writer.folder);
    if (!recorded || !open_edited(arguments, &plan, recorded, false, error) ||
        !plan_pin(&plan, error) || !regrade_prepare(&run, &results, error))
        return -1;
    plan_tell_notices(&plan);
    if (!choose_target(arguments, &run, recorded, &remote, error) ||
        !check_tasks(arguments, &run, &remote, error) || !regrade_save(&run, recorded, error))
        return -1;
    return run_at_target(arguments, &run, recorded, &remote, error);
}
