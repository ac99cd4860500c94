/* `trialbox run` and `trialbox check`. */
#include "cli/run.h"

#include "cli/summary.h"
#include "run/network.h"
#include "util/files.h"

#include <ctype.h>
#include <time.h>

#define SELECTION_OPTIONS                                                                          \
    {"task", "ID", "only these tasks; a pattern such as 'sort-*' works; may be repeated", 0},      \
        {"tag", "TAG", "only tasks with this tag", 0},                                             \
        {"agent", "ID", "only arms of this agent", 0},                                             \
        {"model", "NAME", "only arms of this model", 0},                                           \
        {"treatment", "ID", "only arms of this treatment", 0},                                     \
        {"limit", "N", "only the first N tasks", 0}, {                                             \
        "trials", "N", "repeat each task and arm N times", 0                                       \
    }

bool pin_and_tell(Plan *plan, Error *error) {
    if (!plan_pin(plan, error))
        return false;
    for (size_t i = 0; i < plan->notices.count; i++)
        text_print(stderr, "trialbox: %s\n", plan->notices.items[i]);
    return true;
}

static bool open_plan(const Arguments *arguments, Plan *plan, Error *error) {
    PlanFilter selection = {.tasks = option_values(arguments, "task"),
                            .tags = option_values(arguments, "tag"),
                            .agents = option_values(arguments, "agent"),
                            .models = option_values(arguments, "model"),
                            .treatments = option_values(arguments, "treatment")};
    return option_count(arguments, "limit", &selection.task_limit, error) &&
           option_count(arguments, "trials", &selection.repeats, error) &&
           plan_open(plan, arguments->operands.items[0], &selection, error) &&
           pin_and_tell(plan, error);
}

/* runs/NAME-DATE-TIME, and a number after that if it is taken. */
static char *default_folder(const char *name) {
    char stamp[32];
    struct tm parts;
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&(time_t){time(NULL)}, &parts));
    AUTO_FREE char *plain = format_text("%.60s", name);
    for (char *c = plain; *c; c++)
        if (!isalnum((unsigned char)*c) && *c != '_')
            *c = '-';
    char *folder = format_text("runs/%s-%s", plain, stamp);
    for (int number = 2; access(folder, F_OK) == 0; number++) {
        free(folder);
        folder = format_text("runs/%s-%s-%d", plain, stamp, number);
    }
    return folder;
}

static bool spends_money(const Plan *plan) {
    for (size_t i = 0; i < plan->arm_count; i++)
        if (plan->arms[i].agent->access.provider)
            return true;
    for (size_t i = 0; i < plan->task_count; i++) {
        const Verifier *verifier = plan_verifier(plan, plan->tasks[i]);
        if (verifier && verifier->judge)
            return true;
    }
    return false;
}

static bool has_solutions(const Plan *plan) {
    for (size_t i = 0; i < plan->task_count; i++)
        if (action_is_set(&plan->tasks[i]->solution.run))
            return true;
    return false;
}

static int run_experiment(const Arguments *arguments, Error *error) {
    AUTO_PLAN plan = {0};
    AUTO_RUN run = {.plan = &plan};
    AUTO_REMOTE remote = {0};
    if (!option_count(arguments, "jobs", &run.jobs, error) ||
        !summary_check_rate(arguments, NULL, error) || !open_plan(arguments, &plan, error) ||
        !choose_target(arguments, &run, NULL, &remote, error) || !network_prepare(&run, error))
        return -1;
    bool prove = spends_money(&plan) && !option_given(arguments, "no-solve");
    if (prove && !remote.driver && !prove_tasks(&plan, run.jobs, true, error)) {
        error_add_context(error, "nothing was spent (--no-solve runs it anyway)");
        return -1;
    }
    AUTO_FREE char *fallback = default_folder(plan.experiment.name);
    AUTO_JSON *recorded = plan_to_json(&plan);
    if (!writer_create(&run.writer, option_text(arguments, "out", fallback), error) ||
        !plan_keep(&plan, run.writer.folder, error) ||
        !writer_write_plan(&run.writer, recorded, error))
        return -1;
    return run_at_target(arguments, &run, recorded, &remote, prove && has_solutions(&plan), error);
}

static int check_experiment(const Arguments *arguments, Error *error) {
    AUTO_PLAN plan = {.builds_nothing = !option_given(arguments, "solve")};
    uint64_t jobs = 0;
    if (!option_count(arguments, "jobs", &jobs, error) || !open_plan(arguments, &plan, error))
        return -1;
    AUTO_JSON *recorded = plan_to_json(&plan);
    plan_print(&plan, stdout);
    display_print_label(json_get(recorded, "label"));
    return !option_given(arguments, "solve") || prove_tasks(&plan, jobs, false, error) ? 0 : -1;
}

static const Command run = {
    .name = "run",
    .operands = "FILE",
    .summary = "Run an experiment",
    .details = "It exits with 0 when every trial finished and none was an error.",
    .group = GROUP_RUN,
    .operands_min = 1,
    .operands_max = 1,
    .options =
        (const Option[]){{"out", "DIR", "the run's folder (default: runs/NAME-DATE-TIME)", 'o'},
                         JOBS_OPTION,
                         SELECTION_OPTIONS,
                         TARGET_OPTIONS,
                         BUDGET_OPTION,
                         FAIL_UNDER_OPTION,
                         {"no-solve", NULL, "spend money without first proving the tasks", 0},
                         {0}},
    .run = run_experiment,
};

static const Command check = {
    .name = "check",
    .operands = "FILE",
    .summary = "Validate an experiment and print its plan",
    .group = GROUP_RUN,
    .operands_min = 1,
    .operands_max = 1,
    .options =
        (const Option[]){{"solve", NULL, "prove that solutions pass and doing nothing fails", 0},
                         JOBS_OPTION,
                         SELECTION_OPTIONS,
                         {0}},
    .run = check_experiment,
};

REGISTER(run)
REGISTER(check)
