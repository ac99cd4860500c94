/* The `sandbox` that an agent's or a verifier's function gets. */
#include "run/trial.h"
#include "util/files.h"

#define RESULT_STEP_MAX (16 * KIB)
#define READ_MAX (256 * MIB)

typedef struct {
    Buffer input;
    Strings variables;
    char *folder;
    uint64_t time, output_max;
    int on_line[2]; /* for each of `outputs` */
    bool quiet, is_agent;
} RunOptions;

typedef struct {
    Trial *trial;
    lua_State *lua;
    Strings argv;
    RunOptions options;
    SandboxCommand plain; /* the trial's own, which records */
    Buffer outputs[2];
    size_t line_starts[2]; /* of what on_line has not seen */
    uint64_t line_time;    /* that on_line has taken */
    bool line_failed;      /* on_line has raised an error, which ends the command */
    Error *error;
} Running;

static void running_free(Running *running) {
    strings_free(&running->argv);
    buffer_free(&running->options.input);
    strings_free(&running->options.variables);
    free(running->options.folder);
    for (Stream stream = 0; stream < LENGTH(running->outputs); stream++) {
        if (running->options.on_line[stream])
            luaL_unref(running->lua, LUA_REGISTRYINDEX, running->options.on_line[stream]);
        buffer_free(&running->outputs[stream]);
    }
}

static Trial *check_sandbox(lua_State *lua) {
    Trial *trial = lua_trial_check(lua);
    if (trial->fiber != fiber_current() || trial->in_hook || trial->sandbox_busy ||
        trial->phase == PHASE_DONE)
        script_raise(
            lua,
            &(Error){.text =
                         "a sandbox serves only its own agent or verifier, one call at a time"});
    lua_trial_check_going(lua, trial);
    return trial;
}

/* Ends a method that has waited. A lost sandbox aborts the plugin's call; it may catch any other
 * error.
 */
static int conclude(lua_State *lua, Trial *trial, bool done, const Error *error, int results) {
    call_note_wait();
    if (!trial->sandbox)
        trial_fail(trial, error);
    lua_trial_check_going(lua, trial);
    return done ? results : script_raise(lua, error);
}

static void pass_lines(Running *running, Stream stream, bool to_the_end) {
    Trial *trial = running->trial;
    const Buffer *output = &running->outputs[stream];
    size_t *start = &running->line_starts[stream];
    int on_line = running->options.on_line[stream];
    while (on_line && *start < output->length && !trial->failed && !running->line_failed) {
        const char *line = output->data + *start;
        const char *end = memchr(line, '\n', output->length - *start);
        if (!end && !to_the_end)
            return;
        size_t length = end ? (size_t)(end - line) : output->length - *start;
        *start += length + 1;
        AUTO_CALL call = {};
        uint64_t began = clock_now(), hook_time = trial->step_hook_time;
        if (running->line_time >= running->plain.time) {
            trial_note_timeout(trial);
            return;
        }
        call_begin(script_of(running->lua), on_line,
                   began + running->plain.time - running->line_time, &call);
        lua_pushlstring(call.lua, line, length);
        running->line_failed = !call_run(&call, 0, running->error) && !call.overdue;
        running->line_time += less_by(clock_now() - began, trial->step_hook_time - hook_time);
    }
}

static bool goes_on(void *context) {
    const Running *running = context;
    return running->plain.on_wake(running->trial) && !running->line_failed &&
           !running->trial->timed_out;
}

static bool take_output(void *context, Stream stream, const char *data, size_t length) {
    Running *running = context;
    if (running->options.is_agent ||
        (running->trial->phase == PHASE_VERIFIER && !running->options.quiet))
        running->plain.on_output(running->trial, stream, data, length);
    if (stream != STREAM_STEPS)
        buffer_add(&running->outputs[stream], data, length);
    if (stream != STREAM_STEPS && memchr(data, '\n', length))
        pass_lines(running, stream, false);
    return goes_on(running);
}

static bool read_arguments(Running *running, Error *error) {
    lua_State *lua = running->lua;
    const Trial *trial = running->trial;
    RunOptions *options = &running->options;
    lua_settop(lua, 3);
    AUTO_JSON *given = lua_isnil(lua, 3)
                           ? cJSON_CreateObject()
                           : plan_check(trial->run->plan, "RunOptions", lua, 3, error);
    AUTO_JSON *argv = given ? plan_check(trial->run->plan, "Command", lua, 2, error) : nullptr;
    if (!argv)
        return fail_within(error, "sandbox:run");
    running->argv = json_strings(argv);
    *options = (RunOptions){.folder = copy_text(json_text(given, "cwd", "")),
                            .time = json_count(given, "time"),
                            .output_max = json_count(given, "output"),
                            .quiet = json_flag(given, "quiet"),
                            .is_agent = json_flag(given, "agent") && trial->phase == PHASE_AGENT};
    json_add_bytes(&options->input, json_text(given, "stdin", ""));
    strings_add_all(&options->variables, &trial->variables);
    json_add_variables(json_get(given, "env"), &options->variables);
    for (Stream stream = 0; stream < LENGTH(options->on_line); stream++) {
        const char *key = stream == STREAM_STDOUT ? "on_line" : "on_error_line";
        if (!json_flag(given, key))
            continue;
        lua_pushstring(lua, key);
        lua_rawget(lua, 3);
        options->on_line[stream] = luaL_ref(lua, LUA_REGISTRYINDEX);
    }
    return true;
}

static void add_tool_step(Trial *trial, const char *tool, const Buffer *text,
                          const CommandResult *result) {
    cJSON *step = cJSON_CreateObject();
    size_t skipped = text->length - smaller(text->length, RESULT_STEP_MAX);
    json_set_text(step, "kind", result ? "tool_result" : "tool_call");
    json_set_text(step, "tool", tool);
    json_set(step, "text", json_new_text(buffer_text(text) + skipped, text->length - skipped));
    if (result) {
        json_set_number(step, "exit_code", result->reply.exit_code);
        json_set(step, "is_error", cJSON_CreateBool(result->reply.exit_code));
    }
    steps_add(trial, step, IGNORED);
    files_flush(trial, FILE_STEPS);
}

static void push_result(const Running *running, const CommandResult *result) {
    lua_State *lua = running->lua;
    lua_createtable(lua, 0, 5);
    for (Stream stream = 0; stream < LENGTH(running->outputs); stream++) {
        lua_pushlstring(lua, buffer_text(&running->outputs[stream]),
                        running->outputs[stream].length);
        lua_setfield(lua, -2, stream == STREAM_STDOUT ? "stdout" : "stderr");
    }
    lua_pushinteger(lua, result->reply.exit_code);
    lua_setfield(lua, -2, "exit_code");
    lua_pushboolean(lua, !result->reply.exit_code);
    lua_setfield(lua, -2, "ok");
    lua_pushboolean(lua, result->timed_out);
    lua_setfield(lua, -2, "timed_out");
}

static bool run_command(lua_State *lua, Trial *trial, Error *error) {
    AUTO(running_free) Running running = {.trial = trial, .lua = lua, .error = error};
    const RunOptions *options = &running.options;
    if (!read_arguments(&running, error))
        return false;
    bool as_tool = trial->phase == PHASE_AGENT && !options->quiet && !options->is_agent;
    AUTO_BUFFER text = {};
    for (size_t i = lua_istable(lua, 2) ? 0 : 2; as_tool && i < running.argv.count; i++)
        buffer_printf(&text, "%s%s", text.length ? " " : "", running.argv.items[i]);
    if (as_tool)
        add_tool_step(trial, "run", &text, nullptr);

    AUTO_FREE char *folder = path_join(trial->layout->cwd, options->folder);
    SandboxCommand command = running.plain = trial_command(trial, &running.argv);
    command.variables = &options->variables;
    command.folder = folder;
    command.flags |= options->is_agent ? RUN_STEPS : 0;
    command.input = options->input.data;
    command.input_length = options->input.length;
    command.time = smaller(command.time, options->time ? options->time : NEVER);
    command.output_max = options->output_max ? options->output_max : command.output_max;
    command.on_output = take_output;
    command.on_wake = goes_on;
    command.context = &running;
    CommandResult result;
    ClockMark mark = trial_mark_clock(trial);
    trial->has_acted |= options->is_agent;
    /* A hook may have stopped the trial at the sight of this command. It must then not run. */
    if (!goes_on(&running) || !trial_run_command(trial, &command, &result, error))
        return !goes_on(&running);
    /* on_line is the function's own work, and may have gone on after the command. */
    if (running.line_time > result.spent)
        trial_charge(trial, mark, running.line_time);
    pass_lines(&running, STREAM_STDOUT, true);
    pass_lines(&running, STREAM_STDERR, true);
    if (running.line_failed)
        return false;
    if (trial->phase == PHASE_AGENT)
        agent_note_end(trial, &result);
    if (options->is_agent)
        json_set_number(trial->row, "exit_code", result.reply.exit_code);
    push_result(&running, &result);
    buffer_add(&running.outputs[0], running.outputs[1].data, running.outputs[1].length);
    if (as_tool)
        add_tool_step(trial, "run", &running.outputs[0], &result);
    return true;
}

static int run(lua_State *lua) {
    Trial *trial = check_sandbox(lua);
    Error error;
    return conclude(lua, trial, run_command(lua, trial, &error), &error, 1);
}

static bool push_file(lua_State *lua, Trial *trial, const char *name, Error *error) {
    AUTO_FREE char *path = path_join(trial->layout->cwd, name);
    AUTO_BUFFER contents = {};
    ClockMark mark = trial_mark_clock(trial);
    bool found = sandbox_read(trial->sandbox, path, READ_MAX, &contents, error);
    trial_charge(trial, mark, 0);
    if (!found)
        return false;
    lua_pushlstring(lua, buffer_text(&contents), contents.length);
    return true;
}

/* A file that the agent did not make is an answer and not an error, so this returns nil, why, and
 * the name of the errno if there is one. */
static int read_file(lua_State *lua) {
    Trial *trial = check_sandbox(lua);
    Error error;
    if (push_file(lua, trial, luaL_checkstring(lua, 2), &error))
        return conclude(lua, trial, true, &error, 1);
    lua_pushnil(lua);
    lua_pushstring(lua, error.text);
    lua_pushstring(lua, error.code > 0 ? strerrorname_np(error.code) : nullptr);
    return conclude(lua, trial, true, &error, 3);
}

static bool send_file(Trial *trial, const char *name, const char *data, size_t length,
                      Error *error) {
    AUTO_FREE char *path = path_join(trial->layout->cwd, name);
    ClockMark mark = trial_mark_clock(trial);
    bool written = sandbox_write(trial->sandbox, path, data, length, error);
    trial_charge(trial, mark, 0);
    return written;
}

static int write_file(lua_State *lua) {
    Trial *trial = check_sandbox(lua);
    size_t length;
    const char *name = luaL_checkstring(lua, 2), *data = luaL_checklstring(lua, 3, &length);
    Error error;
    return conclude(lua, trial, send_file(trial, name, data, length, &error), &error, 0);
}

static int reset(lua_State *lua) {
    Trial *trial = check_sandbox(lua);
    Error error = {.text = "only a verifier with a sandbox of its own can reset it"};
    bool done = trial->phase == PHASE_VERIFIER && !trial->same_sandbox &&
                verify_prepare(trial, nullptr, &error);
    return conclude(lua, trial, done, &error, 0);
}

static int time_left(lua_State *lua) {
    lua_pushnumber(lua, (double)trial_time_left(check_sandbox(lua)) / SECOND);
    return 1;
}

void lua_sandbox_push(lua_State *lua, Trial *trial) {
    static const luaL_Reg methods[] = {
        {"run", run},     {"read", read_file},      {"write", write_file},
        {"reset", reset}, {"time_left", time_left}, {nullptr, nullptr}};
    lua_trial_push_object(lua, trial, "sandbox", methods);
}
