#include "run/background.h"

#include "run/task_command.h"

#define FIRST_PAUSE 5
#define LONGEST_PAUSE 200
/* A container with nothing to check is watched for this long, so that a wrong command is seen. */
#define FIRST_MOMENTS 100

void background_free(Background *program) {
    buffer_free(&program->output);
    buffer_free(&program->check_output);
}

Background background_of_container(Trial *trial, const Container *container) {
    uint64_t output_max = json_count(json_get(container->spec, "limits"), "output");
    return (Background){.trial = trial,
                        .sandbox = container->sandbox,
                        .kind = "container",
                        .spec = container->spec,
                        .cwd = container->layout->cwd,
                        .variables = &container->variables,
                        .watched = FIRST_MOMENTS,
                        .output_kept = larger(smaller(output_max, SERVICE_TAIL_MAX), SERVICE_TAIL)};
}

static const char *name_of(const Background *program) {
    return json_text(program->spec, "name", "");
}

static bool goes_on(void *) {
    return !fiber_cancelled();
}

static bool keep_end(void *program, Stream, const char *data, size_t length) {
    output_keep_end(&((Background *)program)->check_output, data, length);
    return true;
}

static uint64_t time_left(const Background *program) {
    return less_by(smaller(program->deadline, trial_sandbox_deadline(program->trial)), clock_now());
}

static bool run(Background *program, const char *key, uint32_t flags, CommandResult *result,
                Error *error) {
    AUTO_STRINGS argv = json_strings(json_get(program->spec, key));
    uint64_t timeout = json_count(program->spec, "timeout");
    SandboxCommand command = {
        .argv = &argv,
        .variables = program->variables,
        .folder = program->cwd,
        .flags = flags,
        .service = program->number,
        .output_max = flags & RUN_SERVICE ? program->output_kept : OUTPUT_END_KEPT,
        .deadline = trial_sandbox_deadline(program->trial),
        .time = larger(smaller(time_left(program), timeout ? timeout : NEVER), 1),
        .on_output = keep_end,
        .on_wake = goes_on,
        .context = program};
    return sandbox_run(program->sandbox, &command, result, error);
}

static bool ask(Background *program, uint64_t port, uint32_t tail, Error *error) {
    if (!sandbox_ask_service(program->sandbox,
                             (ServiceRequest){program->number, (uint32_t)port, .tail = tail},
                             &program->reply, &program->output, error))
        return false;
    output_mask(program->trial, &program->output, program->output.length == tail);
    return true;
}

bool background_ask(Background *program, uint32_t tail, Error *error) {
    return ask(program, 0, tail, error);
}

/* The message for one that has ended or, if it has not, is out of time. */
static char *describe_failure(Background *program) {
    Buffer text = {};
    buffer_printf(&text, "the %s \"%s\" ", program->kind, name_of(program));
    if (program->reply.exit_code)
        buffer_printf(&text, "ended with status %d", program->reply.exit_code);
    else
        buffer_printf(&text, "%s within %s",
                      json_flag(program->spec, "once") ? "did not end" : "was not ready",
                      format_duration(json_count(program->spec, "time")).text);
    output_add_end(&text, &program->output);
    if (!program->reply.exit_code && program->check_output.length) {
        output_mask(program->trial, &program->check_output,
                    program->check_output.length == OUTPUT_END_KEPT);
        buffer_add_text(&text, "\nits `ready` command failed");
        output_add_end(&text, &program->check_output);
    }
    return buffer_take(&text);
}

/* How long it has had a CPU since it last failed, after one more look. */
static uint64_t add_lasted(uint64_t lasted, const Background *program, const ServiceReply *before) {
    const ServiceReply *now = &program->reply;
    return now->pausing || before->pausing || now->failures != before->failures
               ? 0
               : lasted + less_by(program->watched, now->starved - before->starved);
}

/* A program may well end with status 0, and leave a daemon behind. */
static bool await_ready(Background *program, bool *ready, Error *error) {
    const cJSON *spec = program->spec;
    bool is_watched = program->watched && !json_get(spec, "port") && !json_get(spec, "ready") &&
                      !json_flag(spec, "once");
    ServiceReply before = {.pausing = true};
    uint64_t lasted = 0;
    for (uint64_t pause = FIRST_PAUSE;; pause = smaller(pause + pause / 2, LONGEST_PAUSE)) {
        CommandResult result = {};
        uint64_t starved = program->reply.starved;
        if (fiber_cancelled())
            return fail_code(error, ECANCELED, "cancelled");
        if (!ask(program, json_count(spec, "port"), SERVICE_TAIL, error))
            return false;
        program->deadline += program->reply.starved - starved;
        if (program->reply.exit_code || !time_left(program))
            return true;
        lasted = add_lasted(lasted, program, &before);
        bool is_up = is_watched ? lasted >= program->watched
                     : json_flag(spec, "once")
                         ? !program->reply.running
                         : !json_count(spec, "port") || program->reply.listening;
        before = program->reply;
        if (is_up && json_get(spec, "ready") && !run(program, "ready", 0, &result, error))
            return false;
        if ((*ready = is_up && !result.reply.exit_code && !result.timed_out))
            return true;
        uint64_t wait = is_watched                   ? program->watched
                        : json_get(spec, "interval") ? json_count(spec, "interval")
                                                     : pause;
        uint64_t next = clock_now() + smaller(wait, time_left(program));
        while (clock_now() < next && !fiber_cancelled())
            fiber_wait(next);
    }
}

bool background_start(Background *program, Error *error) {
    if (program->number && !ask(program, 0, 0, error)) /* for the time that earlier ones lost */
        return false;
    program->deadline = clock_now() + json_count(program->spec, "time");
    const char *restart = json_text(program->spec, "restart", "");
    uint32_t flags = RUN_SERVICE | (same_text(restart, "always") ? RUN_AGAIN_ALWAYS : 0) |
                     (same_text(restart, "on-failure") ? RUN_AGAIN_ON_FAILURE : 0);
    bool ready = false;
    log_step("%s: starting the %s \"%s\"", program->trial->id, program->kind, name_of(program));
    if ((json_get(program->spec, "run") &&
         !run(program, "run", flags, &(CommandResult){}, error)) ||
        !await_ready(program, &ready, error))
        return fail_within(error, "the %s \"%s\"", program->kind, name_of(program));
    if (ready)
        return true;
    AUTO_FREE char *text = describe_failure(program);
    return fail_code(error, ERROR_SERVICE, "%s", text);
}

bool background_check(Background *program, Error *error) {
    if (!ask(program, 0, SERVICE_TAIL, error))
        return fail_within(error, "the %s \"%s\"", program->kind, name_of(program));
    AUTO_FREE char *text = program->reply.exit_code ? describe_failure(program) : nullptr;
    return !text || fail_code(error, ERROR_SERVICE, "%s", text);
}
