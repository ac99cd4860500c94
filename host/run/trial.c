#include "run/trial.h"

#include "results/run_folder.h"
#include "util/blocking.h"
#include "util/redact.h"

#include <inttypes.h>

/* For a trial that is lost to a provider or a service. */
#define ATTEMPTS_MAX 2

bool trial_fail(Trial *trial, const Error *error) {
    if (!trial->failed) {
        trial->error = *error;
        trial->failed_in = trial->phase;
    }
    trial->failed = true;
    return false;
}

/* An agent can lose its sandbox in three ways: by using up its memory, by keeping init from
 * answering, and by leaving more than init can send in the time that is left. */
bool trial_check_machine(Trial *trial, const Error *error) {
    Usage usage = {};
    Error own;
    if (error && error->code == ERROR_MACHINE)
        return trial_fail(trial, error);
    if (!sandbox_check_scratch(trial->sandbox, &own) ||
        (sandbox_is_lost(trial->sandbox) && !sandbox_measure(trial->sandbox, &usage, &own)))
        return trial_fail(trial, &own);
    if ((error || sandbox_is_lost(trial->sandbox)) && !trial_check_sandbox_end(trial))
        return false;
    if (sandbox_is_lost(trial->sandbox) && usage.oom_kills)
        return false;
    error_set(&own, "the sandbox was ended from outside");
    return !sandbox_has_ended(trial->sandbox) || trial_has_outlived_sandbox(trial) ||
           trial_fail(trial, &own);
}

void trial_stop(Trial *trial, const char *ended, const char *reason) {
    if (trial->stopped || trial->phase > PHASE_AGENT)
        return;
    trial->stopped = ended;
    row_set_text(trial, "stop_reason", reason);
    if (trial->fiber != fiber_current())
        fiber_wake(trial->fiber);
}

bool trial_is_recorded(const Trial *trial) {
    return !trial->control && !trial->client && !trial->planned.is_proof;
}

CancelToken *trial_token(const Trial *trial) {
    return trial->client ? &trial->client->cancel : &trial->run->cancel;
}

void trial_note_waiting(Trial *trial, const char *reason) {
    trial->line->state = "waiting";
    if (trial->client)
        trial->client->on_wait(trial, reason);
    else
        display_note_waiting(&trial->run->display, reason);
}

static void note_waiting(const char *reason, void *trial) {
    trial_note_waiting(trial, reason);
}

void trial_close_sandbox(Trial *trial) {
    containers_close(trial);
    network_close(trial);
    sandbox_close(&trial->sandbox);
}

bool trial_start_sandbox(Trial *trial, const Layers *more, uint64_t time, Error *error) {
    AUTO_STRINGS shared = json_strings(json_get(trial->environment, "shared"));
    const SandboxLayout *layout = trial->layout;
    AUTO(layers_free) Layers layers = {};
    layers_add_all(&layers, &trial->layers->start);
    layers_add_all(&layers, more);
    SandboxSpec spec = {.name = trial->id,
                        .limits = trial->limits,
                        .memory_scratch =
                            same_text(json_text(trial->environment, "scratch", ""), "memory"),
                        .root = layout->root,
                        .workdir = layout->workspace,
                        .on_image = layout->on_image,
                        .owner = &layout->owner,
                        .owners = &layout->owners,
                        .layers = &layers,
                        .shared = &shared,
                        .volumes = trial->layers->volumes,
                        .reconnects = trial->same_sandbox && json_get(trial->verifier, "network"),
                        .cancel = trial_token(trial),
                        .on_wait = note_waiting,
                        .context = trial};
    /* A client may hold the sandboxes that it has asked for until it has this grade. */
    spec.goes_first = trial->client && (trial->control || trial->phase == PHASE_VERIFIER);
    spec.limits.of[TIME] = trial_plan_sandbox_time(trial, time);
    const char *state = trial->line->state;
    trial_close_sandbox(trial);
    bool started = network_start_sandbox(trial, spec, error);
    trial->line->state = state;
    if (started)
        admission_note_sandbox(trial);
    trial_note_sandbox_start(trial, spec.limits.of[TIME]);
    return started;
}

uint64_t trial_limit(const Trial *trial, const char *name) {
    return json_count(json_get(trial->environment, "limits"), name);
}

void trial_set_user(Trial *trial, size_t user) {
    sandbox_set_user(trial->sandbox, &trial->layout->users[user].ids);
}

void trial_add_variables(const Trial *trial, size_t user, Strings *variables) {
    AUTO_FREE char *repeat = format_text("%" PRIu64, branch_repeat(trial));
    strings_add_all(variables, &trial->layout->users[user].variables);
    environment_add_variables(trial->environment, trial->layout->cwd, variables);
    strings_set_variable(variables, "TRIALBOX_TASK", json_text(trial->spec, "id", ""));
    strings_set_variable(variables, "TRIALBOX_TRIAL", repeat);
}

static bool goes_on(void *context) {
    Trial *trial = context;
    network_take_events(trial);
    return !trial->failed && !trial->abandoned && (!trial->stopped || trial->phase != PHASE_AGENT);
}

static bool take_output(void *context, Stream stream, const char *data, size_t length) {
    Trial *trial = context;
    network_take_events(trial); /* the reasoning that led to this output comes before it */
    if (trial->phase == PHASE_VERIFIER)
        verify_take_output(trial, data, length);
    else
        agent_take_output(trial, stream, data, length);
    return goes_on(trial);
}

SandboxCommand trial_command(Trial *trial, const Strings *argv) {
    return (SandboxCommand){
        .argv = argv,
        .variables = &trial->variables,
        .folder = trial->layout->cwd,
        .flags = trial->phase == PHASE_VERIFIER && json_get(trial->verifier, "private")
                     ? RUN_PRIVATE
                     : 0,
        .output_max = trial->output_max,
        .deadline = trial_sandbox_deadline(trial),
        .time = larger(trial_mark_clock(trial).left, 1),
        .time_max = trial->branch.replaying ? &trial->clock.command.left : nullptr,
        .on_output = take_output,
        .on_wake = goes_on,
        .context = trial};
}

void trial_note_timeout(Trial *trial) {
    if (!trial->timed_out && trial_time_spent(trial) < trial->clock.limit && trial->sandbox)
        trial_check_sandbox_end(trial);
    trial->timed_out = true;
}

bool trial_run_command(Trial *trial, const SandboxCommand *command, CommandResult *result,
                       Error *error) {
    ClockMark mark = trial->clock.command = trial_mark_clock(trial);
    trial->clock.lost_before_command = sandbox_time_lost(trial->sandbox);
    trial->sandbox_busy = true;
    bool ran = sandbox_run(trial->sandbox, command, result, error);
    trial->sandbox_busy = false;
    trial_charge(trial, trial->clock.command, result->spent);
    if (ran && result->reply.exit_code == EXIT_FOREIGN_ABI)
        row_note_foreign_abi(trial);
    if (result->timed_out && (!result->reply.timed_out || command->time >= mark.left))
        trial_note_timeout(trial);
    return ran;
}

void join_prompts(const cJSON *spec, Buffer *prompt) {
    const char *more = json_text(json_get(spec, "treatment"), "prompt", "");
    buffer_resize(prompt, 0);
    json_add_bytes(prompt, json_text(spec, "prompt", ""));
    buffer_add_text(prompt, prompt->length && *more ? "\n\n" : "");
    json_add_bytes(prompt, more);
}

void trial_set_prompt(Trial *trial) {
    join_prompts(trial->spec, &trial->prompt);
}

static bool begin(Trial *trial, Run *run, PlannedTrial planned, DisplayLine *line, Error *error) {
    const Plan *plan = run->plan;
    cJSON *spec = plan_call_for(plan, "trial", planned, error);
    *trial = (Trial){.run = run,
                     .fiber = fiber_current(),
                     .planned = planned,
                     .spec = spec,
                     .agent = json_get(spec, "agent"),
                     .verifier = json_get(spec, "verify"),
                     .environment = json_get(json_get(spec, "sandboxes"), "main"),
                     .layers = &plan->starts[json_count(spec, "start")],
                     .id = trial_id_format(planned.index, plan_first_total(plan)),
                     .line = line};
    if (planned.is_proof)
        trial->id[0] = 'p'; /* so it is not taken for the run's trial of that number */
    trial->layout = trial->layers->layout;
    trial->limits = limits_of(json_get(trial->environment, "limits"));
    trial->output_max = trial_limit(trial, "output");
    trial->same_sandbox = same_text(json_text(trial->verifier, "sandbox", ""), "same");
    trial_set_prompt(trial);
    turns_begin(trial);
    AUTO_JSON *names = cJSON_CreateObject();
    row_set_names(trial, names);
    display_line_describe(line, names);
    return spec && trial_layers_write(plan, spec, error);
}

static void end(Trial *trial) {
    lua_trial_release(trial);
    turns_end(trial);
    json_free(&trial->spec);
    free(trial->id);
    buffer_free(&trial->prompt);
    json_free(&trial->row);
    strings_free(&trial->variables);
    buffer_free(&trial->step_line);
    buffer_free(&trial->answer);
    strings_free(&trial->paths);
    strings_free(&trial->network.variables);
    strings_free(&trial->network.refusals);
    json_free(&trial->network.hold);
    free(trial->hook_failure);
    changes_discard(&trial->changes);
    changes_discard(&trial->outside);
    changes_discard(&trial->inputs);
    free(trial->inputs_failure);
    buffer_free(&trial->verifier_output);
    json_free(&trial->grade);
}

Trial *control_begin(Trial *trial, const char *name) {
    Trial *control = allocate(1, sizeof *control);
    Error error;
    log_step("%s: beginning the control \"%s\"", trial->id, name);
    if (!begin(control, trial->run, trial->planned, trial->line, &error)) {
        trial_fail(trial, &error);
        control_end(&control);
        return nullptr;
    }
    control->control = name;
    control->client = trial->client;
    control->row = row_start(control);
    strings_add_all(&control->network.variables, &trial->network.variables);
    cJSON_DeleteItemFromObjectCaseSensitive(control->spec, "hooks");
    json_set_number(control->spec, "agent_number", 0);
    cJSON *agent = json_set(control->spec, "agent", cJSON_CreateObject());
    json_set_text(agent, "id", name);
    json_set(agent, "solves", cJSON_CreateBool(same_text(name, "solution")));
    control->agent = agent;
    turns_enter(control, control->turns.last = trial->turns.number);
    return control;
}

void control_pass_on_failure(const Trial *control, Trial *trial) {
    Error error = control->error;
    error_add_context(&error, "the control \"%s\"", control->control);
    trial->abandoned |= control->abandoned;
    trial->network.outage |= control->network.outage;
    if (control->failed)
        trial_fail(trial, &error);
}

void control_end(Trial **control) {
    if (!*control)
        return;
    trial_close_sandbox(*control);
    end(*control);
    free(*control);
    *control = nullptr;
}

static void settle_status(Trial *trial) {
    if (trial->failed)
        row_set_error(trial);
}

static void finish_row(Trial *trial) {
    const Strings *redactions = &trial->run->redactions;
    redact_json(redactions, trial->row);
    grade_weigh_symptoms(trial);
    settle_status(trial);
    redact_json(redactions, json_get(trial->row, "error"));
}

static void record(Trial *trial) {
    Run *run = trial->run;
    Error error;
    finish_row(trial);
    if (trial->planned.is_proof) {
        run_note_proof(run, trial->planned, trial->row);
        return;
    }
    if (!writer_add_row(&run->writer, trial->row, &trial->paths, &error)) {
        run_break(run, &error);
        return;
    }
    log_step("%s: recorded as %s", trial->id, json_text(trial->row, "status", ""));
    counts_add(&run->display.counts, trial->row);
    admission_note_row(run, trial->row);
    display_note_row(&run->display, trial->line, trial->row);
    if (run->on_row)
        run->on_row(run->context, &trial->planned, trial->row);
    grade_count_faults(trial);
}

void trial_read_answer(Trial *trial, FILE *file) {
    char *room = buffer_reserve(&trial->answer, ANSWER_SIZE_MAX);
    buffer_resize(&trial->answer, file ? fread(room, 1, ANSWER_SIZE_MAX, file) : 0);
}

typedef struct {
    Trial *trial;
    FILE *answer;
} EarlierWork;

static bool read_earlier(void *context, Error *error) {
    const EarlierWork *earlier = context;
    Trial *trial = earlier->trial;
    trial_read_answer(trial, earlier->answer);
    return (trial->row = row_read_earlier(trial, error));
}

/* No plugin has the trial yet, so a thread may fill it in. */
static bool read_agents_work(Trial *trial, Error *error) {
    AUTO_FCLOSE FILE *answer = files_open_to_read(trial, FILE_ANSWER);
    trial->phase = PHASE_VERIFIER;
    if (!blocking_run(read_earlier, &(EarlierWork){trial, answer}, error))
        run_break(trial->run, error);
    return trial->row &&
           (trial->layers->own_verifier ? inputs_read_record : changes_read_record)(trial, error);
}

static bool run_agent(Trial *trial, Error *error) {
    trial->row = row_start(trial);
    return grade_check_task(trial, error) && services_enter(trial, error) &&
           agent_work(trial, error);
}

/* `lost` is nullptr for an attempt that has spent nothing. */
static void note_lost_attempt(Trial *trial, cJSON *lost) {
    cJSON *attempt = lost ? json_append_object(lost) : nullptr;
    settle_status(trial);
    redact_json(&trial->run->redactions, trial->row);
    for (const char *const *key = ARGV("error", "tokens", "cost"); attempt && *key; key++)
        json_set_copy(attempt, *key, json_get(trial->row, *key));
    files_close(trial);
    files_keep_attempt(trial, trial->row);
}

static void work_and_grade(Trial *trial) {
    Error error;
    log_step("%s: beginning %s", trial->id, trial->line->what);
    if (!(trial->run->regraded ? read_agents_work : run_agent)(trial, &error) ||
        (json_get(trial->spec, "verify") && !trial->failed && !trial->abandoned &&
         !grade_trial(trial, &error)))
        trial_fail(trial, &error);
    trial_close_sandbox(trial);
    trial->phase = PHASE_DONE;
    network_weigh_excuse(trial);
}

/* False if it is to be tried again. */
static bool attempt(Run *run, PlannedTrial planned, DisplayLine *line, cJSON *lost) {
    AUTO(end) Trial trial;
    Error error;
    if (!begin(&trial, run, planned, line, &error)) {
        run_break(run, &error);
        return true;
    }
    bool regrading = run->regraded;
    if (!regrading)
        branch_begin(&trial);
    work_and_grade(&trial);
    /* Ctrl-C reaches a program that we have only just started too. That is no trial's error. */
    if (trial.failed)
        run_take_signal(run);
    services_leave(&trial);
    if (branch_tries_again(&trial)) {
        note_lost_attempt(&trial, nullptr);
        return false;
    }
    if (trial.network.outage && !trial.abandoned && !regrading && !run->replay &&
        !fiber_cancelled() && cJSON_GetArraySize(lost) + 1 < ATTEMPTS_MAX) {
        note_lost_attempt(&trial, lost);
        return false;
    }
    if (lost->child)
        json_set(trial.row, "lost_attempts", cJSON_Duplicate(lost, true));
    if (!fiber_cancelled() && !trial.abandoned && !regrading) {
        settle_status(&trial);
        hooks_call(&trial, ON_FINISH, trial.row);
    }
    files_close(&trial);
    if (!fiber_cancelled() && !trial.abandoned) {
        if (lost->child)
            files_enclose_attempts(&trial);
        record(&trial);
    } else if (!regrading) {
        files_keep_attempt(&trial, nullptr);
    }
    return true;
}

void trial_run(Run *run, PlannedTrial planned, DisplayLine *line) {
    AUTO_JSON *lost = cJSON_CreateArray();
    while (!attempt(run, planned, line, lost))
        continue;
}

static void enter_stored(Trial *trial) {
    Error error;
    if (!stored_trial_enter(trial, &error) && !trial->client->cancel.cancelled)
        trial_fail(trial, &error);
    trial_close_sandbox(trial);
    trial->abandoned = true;
}

bool trial_serve(Run *run, PlannedTrial planned, TrialClient *client, Error *error) {
    DisplayLine line = {};
    AUTO(end) Trial trial;
    if (!begin(&trial, run, planned, &line, error))
        return false;
    trial.client = client;
    (client->stored ? enter_stored : work_and_grade)(&trial);
    services_leave(&trial);
    if (!client->cancel.cancelled && !trial.abandoned) {
        settle_status(&trial);
        hooks_call(&trial, ON_FINISH, trial.row);
        finish_row(&trial);
    }
    client->on_end(&trial);
    return true;
}
