/* The agent's part of a trial. */
#include "rootfs/inputs/system_base.h"
#include "run/trial.h"

/* An agent that sends no message answers with its standard output: the end of it, if it is long. */
static void keep_as_answer(Trial *trial, const char *data, size_t length) {
    Buffer *answer = &trial->answer;
    buffer_add(answer, data, length);
    if (answer->length > 2 * ANSWER_SIZE_MAX)
        buffer_drop_front(answer, answer->length - ANSWER_SIZE_MAX);
}

void agent_take_output(Trial *trial, Stream stream, const char *data, size_t length) {
    if (stream == STREAM_STEPS)
        steps_take_bytes(trial, data, length);
    else
        files_add_output(trial, (TrialFile)stream, data, length);
    if (stream == STREAM_STDOUT && !trial->has_message)
        keep_as_answer(trial, data, length);
}

void agent_note_end(Trial *trial, const CommandResult *result) {
    const uint64_t *dropped = result->reply.dropped;
    if (dropped[STREAM_STDOUT] || dropped[STREAM_STDERR])
        row_note_limit(trial, "output");
    if (dropped[STREAM_STEPS])
        row_note_limit(trial, "steps");
    if ((trial->disk_full = result->reply.disk_full))
        row_note_limit(trial, "disk");
}

static const TrialClient *client_of(const Trial *trial) {
    return trial->control ? nullptr : trial->client;
}

static bool verifier_needs_processes(const Trial *trial) {
    return trial->same_sandbox || collect_runs_in_main(trial);
}

static bool keeps_processes(const Trial *trial) {
    return verifier_needs_processes(trial) || conversation_is_wanted(trial);
}

static bool run_command(Trial *trial, const Strings *argv, Error *error) {
    SandboxCommand command = trial_command(trial, argv);
    command.flags = RUN_STEPS | (keeps_processes(trial) ? 0 : RUN_ALONE);
    command.input = trial->prompt.data;
    command.input_length = trial->prompt.length;
    CommandResult result;
    trial->has_acted = true;
    if (!trial_run_command(trial, &command, &result, error))
        return false;
    int code = result.reply.exit_code;
    agent_note_end(trial, &result);
    json_set_number(trial->row, "exit_code", code);
    if (code == 126 || code == 127)
        row_add_friction(trial, "the agent's command ended as one that is missing or can't be run");
    return true;
}

/* Text that the function returns is its last message. */
static bool call_function(Trial *trial, int function, Error *error) {
    AUTO_CALL call = {};
    hooks_begin_call(trial, function, &call);
    bool returned = trial_run_timed_call(trial, &call, 1, error);
    if (!returned && trial->has_acted && !trial_time_left(trial))
        trial_note_timeout(trial);
    /* Once it has acted, a function that raises an error is like a program that crashes. */
    if (!returned && !call.overdue) {
        error_add_context(error, "agent %s", json_text(trial->agent, "id", ""));
        if (!trial->has_acted)
            return false;
        row_add_friction(trial, error->text);
        json_set_number(trial->row, "exit_code", 1);
    }
    if (sandbox_is_lost(trial->sandbox))
        return fail(error, "the sandbox no longer answers");
    if (returned && cJSON_IsNull(json_get(trial->row, "exit_code")))
        json_set_number(trial->row, "exit_code", 0);
    if (returned && lua_type(call.lua, -1) == LUA_TSTRING) {
        cJSON *step = cJSON_CreateObject();
        json_set_text(step, "kind", "message");
        json_set(step, "text", value_to_json(call.lua, -1, error));
        if (!steps_add(trial, step, error))
            return false;
    }
    return keeps_processes(trial) || sandbox_end_processes(trial->sandbox, error);
}

void agent_set_variables(Trial *trial) {
    Strings *variables = &trial->variables;
    strings_free(variables);
    trial_add_variables(trial, USER_AGENT, variables);
    if (json_first(json_get(trial->agent, "files"))) {
        AUTO_FREE char *path =
            format_text("%s:" AGENT_PATH, strings_get_variable(variables, "PATH"));
        strings_set_variable(variables, "PATH", path);
    }
    json_add_variables(json_get(trial->agent, "env"), variables);
    if (!client_of(trial))
        strings_set_variable(variables, "TRIALBOX_STEPS", STEPS_PATH);
    else if (trial->client->stored) /* so that the agent's own scripts run, with no record */
        strings_set_variable(variables, "TRIALBOX_STEPS", "/dev/null");
    if (json_text(trial->agent, "model", nullptr))
        strings_set_variable(variables, "TRIALBOX_MODEL",
                             json_text(trial->agent, "model", nullptr));
    network_add_variables(trial, true);
}

bool agent_start(Trial *trial, Error *error) {
    const Plan *plan = trial->run->plan;
    bool solves = json_flag(trial->agent, "solves") && !trial->turns.list;
    turns_enter(trial, 0);
    AUTO(layers_free) Layers more = {};
    layers_add_all(&more, &plan->agent_layers[json_count(trial->spec, "agent_number")]);
    if (solves)
        add_mountable_layers(&more, &trial->layers->solution);
    uint64_t time = trial->limits.of[TIME] + collect_time(trial);
    if (trial->same_sandbox)
        time += json_count(trial->verifier, "time");
    time = larger(time, json_count(trial->spec, "sandbox_time"));
    if (!turns_check(trial, error) || !trial_start_sandbox(trial, &more, time, error) ||
        (client_of(trial) && !client_of(trial)->prepare(trial, error)) ||
        !local_services_start(trial, error))
        return false;
    changes_measure_store(trial);
    agent_set_variables(trial);
    trial_set_user(trial, USER_AGENT);
    return !solves || copy_in_layers(trial, &trial->layers->solution, true, error);
}

const char *agent_how_it_ended(const Trial *trial, const Usage *usage) {
    bool lost = sandbox_is_lost(trial->sandbox);
    if (trial->stopped)
        return trial->stopped;
    if (trial->timed_out)
        return "timeout";
    if (usage->oom_kills && (lost || json_number(trial->row, "exit_code", 1) != 0))
        return "memory";
    if (trial->disk_full)
        return "disk";
    const char *ending = trial->network.ending;
    return ending && is_one_of(ending, ARGV("refusal", "length")) ? ending : "exit";
}

static void note_usage(Trial *trial, const Usage *usage) {
    json_set_text(trial->row, "ended", agent_how_it_ended(trial, usage));
    log_step("%s: the agent has ended (%s)", trial->id, agent_how_it_ended(trial, usage));
    json_set_number(trial->row, "cpu_seconds", (double)(uint64_t)(usage->cpu_seconds * 1e6) / 1e6);
    json_set_number(trial->row, "peak_memory", (double)usage->peak_memory);
    if (trial->timed_out)
        row_note_limit(trial, "time");
    if (usage->oom_kills)
        row_note_limit(trial, "memory");
    if (usage->refused_forks)
        row_note_limit(trial, "pids");
}

/* A solution has nothing to run in a turn that has none. */
bool agent_run(Trial *trial, Error *error) {
    const cJSON *run = json_get(
        json_flag(trial->agent, "solves") ? json_get(trial->spec, "solution") : trial->agent,
        "run");
    AUTO_STRINGS argv = json_strings(run);
    trial->network.ending = nullptr;
    log_step("%s: starting the agent", trial->id);
    return !run || (cJSON_IsNumber(run) ? call_function(trial, run->valueint, error)
                                        : run_command(trial, &argv, error));
}

static bool converse(Trial *trial, Error *error) {
    bool acted = trial->turns.list
                     ? turns_take(trial, error)
                     : conversation_hold(trial, json_text(trial->spec, "prompt", ""), true, error);
    return conversation_finish(trial, IGNORED) && acted &&
           (verifier_needs_processes(trial) || sandbox_end_processes(trial->sandbox, error));
}

static bool act(Trial *trial, Error *error) {
    trial->phase = PHASE_AGENT;
    trial->line->state = "running";
    json_set_text(trial->row, "started", format_now().text);
    trial->began = clock_now();
    files_add(trial, FILE_PROMPT, trial->prompt.data, trial->prompt.length);
    hooks_call(trial, ON_START, nullptr);
    trial_start_clock(trial, trial->limits.of[TIME]);
    if (trial->failed || trial->stopped)
        return true;
    if (client_of(trial))
        return client_of(trial)->act(trial, error) &&
               (verifier_needs_processes(trial) || sandbox_end_processes(trial->sandbox, error));
    return (conversation_is_wanted(trial) ? converse : agent_run)(trial, error);
}

bool agent_work(Trial *trial, Error *error) {
    if (!agent_start(trial, error))
        return false;
    bool acted = act(trial, error);
    if (client_of(trial) && client_of(trial)->cancel.cancelled)
        return fail_code(error, ECANCELED, "cancelled");
    bool conversed = conversation_is_wanted(trial);
    uint64_t spent = conversed ? trial->turns.spent : trial_time_spent(trial);
    uint64_t given_back = conversed ? trial->turns.given_back : trial_time_given_back(trial);
    json_set_number(trial->row, "seconds", (double)spent / SECOND);
    json_set_number(trial->row, "seconds_given_back", (double)given_back / SECOND);
    network_end_agent(trial);
    steps_end_line(trial);
    Buffer *answer = &trial->answer;
    buffer_drop_front(answer, answer->length - smaller(answer->length, ANSWER_SIZE_MAX));
    files_add(trial, FILE_ANSWER, answer->data, answer->length);
    Usage usage;
    Error trouble;
    if (!sandbox_measure(trial->sandbox, &usage, &trouble) ||
        !sandbox_check_scratch(trial->sandbox, &trouble))
        return trial_fail(trial, &trouble);
    note_usage(trial, &usage);
    /* At the limit of processes or memory, what still runs would keep a verifier in this sandbox
     * from starting. */
    if (acted && (usage.refused_forks || usage.oom_kills))
        acted = sandbox_end_processes(trial->sandbox, error);
    if (acted)
        local_services_note_ended(trial);
    if ((acted || trial->has_acted) && !trial->failed)
        collect_for_verifier(trial);
    if (acted && !trial->failed)
        artifacts_keep(trial, json_get(trial->environment, "artifacts"));
    if (trial->failed)
        changes_collect_after_error(trial);
    if (acted && (trial->failed || changes_collect(trial, error)))
        return true;
    bool had_memory = trial_check_machine(trial, error);
    if (trial->failed || fiber_cancelled() || (had_memory && !trial->has_acted))
        return false;
    /* Its changes are gone by its own doing, as when it used up its memory and took init along. */
    if (sandbox_measure(trial->sandbox, &usage, IGNORED))
        note_usage(trial, &usage);
    if (had_memory)
        row_add_friction(trial, error->text);
    changes_discard(&trial->changes);
    changes_discard(&trial->outside);
    row_note_limit(trial, "changes");
    json_set_number(trial->row, "changed_files", 0);
    return true;
}
