/* `exec --experiment`: a trial as `trialbox serve` has them, whose agent is the one command. It is
 * neither graded nor recorded. With `exec --trial`, it gets the sandbox of a stored trial. */
#include "cli/exec.h"
#include "run/serve/plans.h"
#include "run/trial.h"

typedef struct {
    TrialClient client; /* first, so that a trial leads to this */
    const Arguments *arguments;
    Run run;
    PlannedTrial planned;
    uint64_t time; /* for the command, or 0 for the trial's own limit */
    bool has_acted;
    int status;
    Error *error;
} TaskExecution;

static bool prepare(Trial *, Error *) {
    return true;
}

static bool act(Trial *trial, Error *error) {
    TaskExecution *execution = (TaskExecution *)trial->client;
    Amounts limits = trial->limits;
    limits.of[TIME] = execution->time ? execution->time : limits.of[TIME];
    ExecPlace place = {trial->sandbox,
                       &limits,
                       &trial->variables,
                       trial->layout->cwd,
                       ARGV("sh", "-c", "command -v bash >/dev/null && exec bash; exec sh"),
                       trial_command(trial, nullptr).flags};
    execution->status = exec_command(execution->arguments, &place, execution->error);
    execution->has_acted = true;
    cancel_request(&execution->client.cancel);
    return fail_code(error, ECANCELED, "cancelled");
}

static void note_waiting(Trial *, const char *reason) {
    static bool told;
    if (!told)
        sandbox_print_wait(reason);
    told = true;
}

static void note_end(Trial *trial) {
    const TaskExecution *execution = (TaskExecution *)trial->client;
    if (!execution->has_acted)
        error_set(execution->error, "%s",
                  trial->failed ? trial->error.text : "the trial was stopped before its command");
}

static void run_trial(void *context) {
    TaskExecution *execution = context;
    if (run_prepare(&execution->run, execution->error))
        trial_serve(&execution->run, execution->planned, &execution->client, execution->error);
}

static int execute(const Arguments *arguments, Plan *plan, PlannedTrial planned,
                   const StoredTrial *stored, uint64_t time, Error *error) {
    for (size_t i = 0; i < plan->notices.count; i++)
        text_print(stderr, "trialbox: %s\n", plan->notices.items[i]);
    TaskExecution execution = {.client = {.prepare = prepare,
                                          .act = act,
                                          .on_wait = note_waiting,
                                          .on_end = note_end,
                                          .stored = stored},
                               .arguments = arguments,
                               .run = {.plan = plan, .only_opens = stored},
                               .planned = planned,
                               .time = time,
                               .status = -1,
                               .error = error};
    fiber_run(run_trial, &execution);
    run_close(&execution.run);
    return execution.status;
}

/* The first of `allowed` is the option that rules out the others. */
static bool check_options(const Arguments *arguments, const char *const *allowed, Error *error) {
    for (const Option *option = arguments->command->options; option->name; option++)
        if (option_given(arguments, option->name) && !is_one_of(option->name, allowed))
            return fail(error, "give --%s or --%s, not both", *allowed, option->name);
    return true;
}

int exec_in_task(const Arguments *arguments, Error *error) {
    if (!check_options(arguments, ARGV("experiment", "task", "treatment", "env"), error))
        return -1;
    if (!option_given(arguments, "task"))
        return fail_as(-1, error, "--experiment needs --task");
    AUTO_JSON *request = cJSON_CreateObject();
    for (const char *const *name = ARGV("experiment", "task", "treatment"); *name; name++)
        if (option_given(arguments, *name))
            json_set_text(request, *name, option_text(arguments, *name, ""));
    AUTO_JSON *key = plan_key_of(request);
    AUTO_PLAN plan = {.must_build = true};
    AUTO_JSON *found =
        plan_load_served(&plan, key, error) ? plan_find_served(&plan, request, error) : nullptr;
    if (!found || !plan_pin_start(&plan, json_count(found, "start"), error))
        return -1;
    PlannedTrial planned = {
        .task = json_count(found, "task"), .arm = json_count(found, "arm"), .repeat = 1};
    return execute(arguments, &plan, planned, nullptr, 0, error);
}

/* The trial's own time limit was for its agent. A user gets that of any `exec` or `shell`. */
int exec_in_stored_trial(const Arguments *arguments, Error *error) {
    const Site *site = site_load(error);
    const Strings *named = option_values(arguments, "trial");
    bool start = option_given(arguments, "start"), verifier = option_given(arguments, "verifier");
    Amounts limits = {
        .of[TIME] = same_text(arguments->command->name, "shell") ? site_trial_cap(site, TIME) : 0};
    AUTO_PLAN plan = {.allow_drift = option_given(arguments, "allow-drift")};
    AUTO(stored_trial_close)
    StoredTrial stored = {.view = start ? VIEW_START : verifier ? VIEW_VERIFIER : VIEW_END};
    if (start && verifier)
        return fail_as(-1, error, "give --start or --verifier, not both");
    if (!check_options(arguments, ARGV("trial", "start", "verifier", "allow-drift", "time", "env"),
                       error) ||
        !option_limits(arguments, site, &limits, error) ||
        !stored_trial_open(&stored, named->items[named->count - 2], named->items[named->count - 1],
                           &plan, error))
        return -1;
    site_fill_limits(site, &limits);
    return execute(arguments, &plan, stored.planned, &stored, limits.of[TIME], error);
}
