/* From the options that the commands with trials share, to the summary at a run's end. */
#include "cli/run.h"
#include "cli/summary.h"
#include "run/regrade.h"

#include <signal.h>

/* A changed budget stays with the run. */
static bool keep_budget(const Arguments *arguments, const Run *run, const cJSON *recorded,
                        Error *error) {
    if (!option_given(arguments, "budget"))
        return true;
    AUTO_JSON *changed = cJSON_Duplicate(recorded, true);
    json_set_copy(changed, "budget", run->plan->budget);
    return run_folder_write_plan(run->writer.folder, changed, error);
}

/* A run that nothing sends elsewhere does not wait for Lua to say so. */
static cJSON *find_target(const Arguments *arguments, Run *run, const cJSON *recorded,
                          Error *error) {
    if (recorded && !run->regraded)
        run->replay = json_text(recorded, "replay", nullptr);
    const char *folder = run->writer.folder;
    const cJSON *summary = run->plan->summary;
    AUTO_JSON *state = folder ? remote_state_read(folder, error) : cJSON_CreateObject();
    AUTO_JSON *context = cJSON_CreateObject();
    if (!state)
        return nullptr;
    json_set_copy(context, "last", json_get(state, "target"));
    json_set_copy(context, "planned", json_get(summary, "target"));
    bool may_leave = json_first(context);
    for (const char *const *name =
             ARGV("on", "partition", "account", "sbatch", "workers", "detach");
         *name; name++)
        may_leave |= option_given(arguments, *name);
    cJSON_AddBoolToObject(context, "replays", run->replay || json_get(summary, "branch"));
    cJSON_AddBoolToObject(context, "regrades", run->regraded != nullptr);
    return may_leave ? ask_lua(arguments, "target", context, error) : cJSON_CreateObject();
}

/* Within a Slurm job, builds and trials would share its memory. */
bool start_early_if_here(const Arguments *arguments, Run *run, const cJSON *recorded,
                         Error *error) {
    Plan *plan = run->plan;
    AUTO_JSON *target = find_target(arguments, run, recorded, error);
    plan->may_spend = json_first(json_get(plan->summary, "models")) ||
                      json_first(json_get(plan->summary, "secrets"));
    plan->starts_early = same_text(json_text(target, "on", "local"), "local") &&
                         plan->site->job.of[MEMORY] == UNLIMITED;
    return target;
}

bool apply_budget(const Arguments *arguments, Run *run, const cJSON *recorded, Error *error) {
    AUTO_JSON *changes = option_given(arguments, "budget")
                             ? ask_lua(arguments, "budget", nullptr, error)
                             : cJSON_CreateObject();
    json_merge(&run->plan->budget, json_get(recorded, "budget"));
    json_merge(&run->plan->budget, changes);
    return changes && option_count(arguments, "jobs", &run->jobs, error);
}

bool choose_target(const Arguments *arguments, Run *run, const cJSON *recorded, Remote *remote,
                   Error *error) {
    cJSON *target = apply_budget(arguments, run, recorded, error)
                        ? find_target(arguments, run, recorded, error)
                        : nullptr;
    return target && remote_choose(remote, target, run->plan, error);
}

bool clean_if_asked(const Arguments *arguments, const char *folder, Error *error) {
    if (!option_given(arguments, "clean"))
        return true;
    AUTO_JSON *recorded = run_folder_read_plan(folder, error);
    return recorded && remote_delete_copies(folder, recorded, error);
}

/* `unfinished` is the command that would finish the work, or nullptr. */
static int sum_up(const Arguments *arguments, const char *folder, const Display *display,
                  const char *unfinished, int caught, Error *error) {
    AUTO_JSON *recorded = run_folder_read_plan(folder, error);
    if (!recorded || !summary_print(folder, unfinished, error))
        return -1;
    display_print_label(json_get(recorded, "label"));
    if (caught)
        return 128 + caught;
    return clean_if_asked(arguments, folder, error) && summary_check_rate(arguments, folder, error)
               ? unfinished || display->counts.of[STATUS_ERROR]
               : -1;
}

static void tell_how_to_go_on(const char *start, const char *folder, const Remote *remote) {
    text_print(
        stdout,
        "%sthe run goes on at %s: `trialbox watch %s` shows it, `trialbox cancel %s` ends it\n",
        start, json_text(remote->target, "on", ""), folder, folder);
    fflush(stdout);
}

/* Only Ctrl-C cancels. Logging out, or a login node that shuts down, sends the other signals. */
int watch_and_sum_up(const Arguments *arguments, const char *folder, Remote *remote, Error *error) {
    Display display = {};
    int caught = 0;
    if (remote->job_spec)
        tell_how_to_go_on(remote->sent ? "if you log out, " : "after Ctrl-C, ", folder, remote);
    if (!remote_watch(remote, &display, &caught, error))
        return -1;
    if (caught == SIGINT && remote->sent) {
        puts("cancelling");
        fflush(stdout);
        return remote_cancel(remote, false, error)
                   ? sum_up(arguments, folder, &display, "resume", caught, error)
                   : -1;
    }
    if (caught && remote->job_spec)
        tell_how_to_go_on("", folder, remote);
    if (caught)
        return 128 + caught;
    AUTO_JSON *state = remote_state_read(folder, error);
    const char *stopped = json_text(state, "stopped", nullptr);
    fflush(stdout);
    if (stopped)
        text_print(stderr, "trialbox: the run stopped early: %s\n", stopped);
    bool finished = !stopped && counts_done(&display.counts) == display.total;
    return state ? sum_up(arguments, folder, &display, finished ? nullptr : "resume", 0, error)
                 : -1;
}

/* The run's folder may be renamed meanwhile. The store is then told where it is. */
bool run_here(Run *run, Error *error) {
    const char *folder = run->writer.folder;
    writer_follow_folder(&run->writer);
    bool ran = sources_save(&run->plan->sources, folder, error) && run_trials(run, error) &&
               sources_merge_late_pins(&run->plan->sources, error);
    bool renamed = writer_name_folder(&run->writer, ran ? nullptr : error);
    return ran && (!renamed || run_keep_inputs(run->plan, folder, error));
}

int run_at_target(const Arguments *arguments, Run *run, const cJSON *recorded, Remote *remote,
                  Error *error) {
    AUTO_FREE char *folder = copy_text(run->writer.folder);
    if (!keep_budget(arguments, run, recorded, error) ||
        (!run->regraded && !remote_state_begin(folder, remote->target, error)))
        return -1;
    if (!remote->driver) {
        if (!run_here(run, error))
            return -1;
        free(folder);
        folder = copy_text(run->writer.folder);
        bool finished = counts_done(&run->display.counts) == plan_total(run->plan);
        if (finished ? run->regraded && !regrade_finish(folder, error)
                     : !run_restore_attempts(folder, error))
            return -1;
        return sum_up(arguments, folder, &run->display,
                      finished        ? nullptr
                      : run->regraded ? "regrade"
                                      : "resume",
                      run->signal, error);
    }
    if (!remote_send(remote, run, error))
        return -1;
    remote->reconnects = true;
    if (!option_given(arguments, "detach") || !remote->job_spec)
        return watch_and_sum_up(arguments, folder, remote, error);
    tell_how_to_go_on("", folder, remote);
    return 0;
}
