/* `trialbox run` and `trialbox check`. */
#include "cli/run.h"

#include "cli/summary.h"
#include "plan/agent_programs.h"
#include "run/live_check.h"
#include "run/network.h"

#include <ctype.h>
#include <time.h>

bool pin_and_tell(Plan *plan, Error *error) {
    if (!plan_pin(plan, error) || !plan_check_drift(plan, error))
        return false;
    plan_tell_notices(plan);
    return true;
}

cJSON *read_filter(const Arguments *arguments, Error *error) {
    cJSON *filter = cJSON_CreateObject();
    for (const char *const *key = ARGV("task", "tag", "agent", "model", "treatment"); *key; key++)
        if (option_given(arguments, *key))
            json_set(filter, *key, json_new_strings(option_values(arguments, *key)));
    for (const char *const *key = ARGV("limit", "trials"); filter && *key; key++) {
        uint64_t count = 0;
        if (!option_count(arguments, *key, &count, error))
            json_free(&filter);
        else if (count)
            json_set_number(filter, *key, (double)count);
    }
    return filter;
}

static bool load_experiment(const Arguments *arguments, Plan *plan, Error *error) {
    cJSON *filter = read_filter(arguments, error);
    if (!filter)
        return false;
    cJSON *options = cJSON_CreateObject();
    json_set(options, "filter", filter);
    return plan_open(plan, arguments->operands.items[0], options, error);
}

bool open_experiment(const Arguments *arguments, Plan *plan, Error *error) {
    return load_experiment(arguments, plan, error) && pin_and_tell(plan, error);
}

/* runs/NAME-DATE-TIME, and a number after that if it is taken. */
static char *default_folder(const char *name) {
    char stamp[32];
    struct tm parts;
    strftime(stamp, sizeof stamp, "%Y%m%d-%H%M%S", localtime_r(&(time_t){time(nullptr)}, &parts));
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

/* A branch has only one treatment, which may not be the one under which its task was proved. So
 * that proof stands for it, unless something has changed since. */
static bool wants_proofs(const Run *run) {
    const Plan *plan = run->plan;
    return json_first(json_get(plan->summary, "models")) && !run->replay && !plan->skips_proofs &&
           (!json_get(plan->summary, "branch") || !plan->recorded_at || plan->drift.count);
}

bool check_tasks(const Arguments *arguments, Run *run, Remote *remote, Error *error) {
    run->plan->skips_proofs |= option_given(arguments, "no-solve");
    if (!remote->driver)
        return run_check_tasks(run, wants_proofs(run), error);
    remote->proves = wants_proofs(run) && json_flag(run->plan->summary, "has_solutions");
    return plan_check_agent_programs(run->plan, true, error) && network_prepare(run, error);
}

int cli_run(const Arguments *arguments, Error *error) {
    AUTO_PLAN plan = {};
    AUTO_RUN run = {.plan = &plan};
    AUTO_REMOTE remote = {};
    if (!option_count(arguments, "jobs", &plan.jobs, error) ||
        !summary_check_rate(arguments, nullptr, error) ||
        !load_experiment(arguments, &plan, error) ||
        !start_early_if_here(arguments, &run, nullptr, error) || !pin_and_tell(&plan, error) ||
        !choose_target(arguments, &run, nullptr, &remote, error) ||
        !check_tasks(arguments, &run, &remote, error))
        return -1;
    AUTO_FREE char *fallback = default_folder(plan.name);
    AUTO_JSON *recorded = run_describe(&plan, error);
    if (!recorded || !writer_create(&run.writer, option_text(arguments, "out", fallback), error) ||
        !run_save(&plan, run.writer.folder, recorded, error))
        return -1;
    return run_at_target(arguments, &run, recorded, &remote, error);
}

bool cli_check(const Arguments *arguments, Error *error) {
    AUTO_PLAN plan = {.builds_nothing = !option_given(arguments, "solve")};
    if (!option_count(arguments, "jobs", &plan.jobs, error) ||
        !open_experiment(arguments, &plan, error))
        return false;
    const char *target = json_text(json_get(plan.summary, "target"), "on", "local");
    if (!plan_check_agent_programs(&plan, !same_text(target, "local"), error) ||
        (plan.builds_nothing && !plan_tell_faults(&plan, true, error)))
        return false;
    AUTO_JSON *text = plan_call(&plan, "print", nullptr, error);
    AUTO_JSON *label = run_label(&plan, nullptr);
    if (!text)
        return false;
    puts(text->valuestring);
    disk_estimate_print(&plan, stdout);
    display_print_label(label);
    if (option_given(arguments, "live") && !live_check(&plan, error))
        return false;
    return plan.builds_nothing || (prove_tasks(&plan, plan.jobs, error) &&
                                   (!plan.faults || fail(error, "not every task can start")));
}
