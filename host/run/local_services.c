/* The programs of `environment.services`, which run in the trial's own sandbox. */
#include "run/trial.h"

#define FIRST_PAUSE 5
#define LONGEST_PAUSE 200
#define CHECK_TAIL 512

typedef struct {
    Trial *trial;
    const cJSON *service;
    uint32_t number;
    Strings variables;
    Buffer output, check_output; /* their ends */
    ServiceReply reply;
    uint64_t deadline; /* which moves by the time that the sandbox goes without a CPU */
} Starting;

static void starting_free(Starting *starting) {
    strings_free(&starting->variables);
    buffer_free(&starting->output);
    buffer_free(&starting->check_output);
}

static const cJSON *services_of(const Trial *trial) {
    return json_get(trial->environment, "services");
}

static const char *name_of(const cJSON *service) {
    return json_text(service, "name", "");
}

uint64_t local_services_time(const Trial *trial) {
    uint64_t time = 0;
    JSON_EACH (service, services_of(trial))
        time += smaller(json_count(service, "time"), UINT32_MAX);
    return time;
}

static bool keep_end(void *context, Stream stream, const char *data, size_t length) {
    (void)stream;
    Buffer *tail = &((Starting *)context)->check_output;
    buffer_add(tail, data, length);
    buffer_drop_front(tail, tail->length - smaller(tail->length, CHECK_TAIL));
    return true;
}

static uint64_t time_left(const Starting *starting) {
    return less_by(smaller(starting->deadline, trial_sandbox_deadline(starting->trial)),
                   clock_now());
}

static bool run(Starting *starting, const cJSON *words, uint32_t flags, CommandResult *result,
                Error *error) {
    AUTO_STRINGS argv = json_strings(words);
    SandboxCommand command = {.argv = &argv,
                              .variables = &starting->variables,
                              .folder = starting->trial->layout->cwd,
                              .flags = flags,
                              .service = starting->number,
                              .output_max = CHECK_TAIL,
                              .deadline = trial_sandbox_deadline(starting->trial),
                              .time = larger(time_left(starting), 1),
                              .on_output = keep_end,
                              .context = starting};
    return sandbox_run(starting->trial->sandbox, &command, result, error);
}

static bool ask(Starting *starting, uint64_t port, Error *error) {
    return sandbox_ask_service(starting->trial->sandbox,
                               (ServiceRequest){starting->number, (uint32_t)port}, &starting->reply,
                               &starting->output, error);
}

/* The message for a service that has ended or, if it has not, is out of time. */
static char *describe_failure(const Starting *starting) {
    const cJSON *service = starting->service;
    Buffer text = {};
    buffer_printf(&text, "the service \"%s\" ", name_of(service));
    if (starting->reply.exit_code)
        buffer_printf(&text, "ended with status %d", starting->reply.exit_code);
    else
        buffer_printf(&text, "was not ready within %s",
                      format_duration(json_count(service, "time")).text);
    output_add_end(&text, &starting->output);
    if (!starting->reply.exit_code && starting->check_output.length) {
        buffer_add_text(&text, "\nits `ready` command failed");
        output_add_end(&text, &starting->check_output);
    }
    return buffer_take(&text);
}

/* A service may well end with status 0, and leave a daemon behind. */
static bool await_ready(Starting *starting, bool *ready, Error *error) {
    const cJSON *service = starting->service;
    for (uint64_t pause = FIRST_PAUSE;; pause = smaller(pause + pause / 2, LONGEST_PAUSE)) {
        CommandResult result = {};
        uint64_t starved = starting->reply.starved;
        if (!ask(starting, json_count(service, "port"), error))
            return false;
        starting->deadline += starting->reply.starved - starved;
        if (starting->reply.exit_code || !time_left(starting))
            return true;
        bool listens = !json_count(service, "port") || starting->reply.listening;
        if (listens && json_get(service, "ready") &&
            !run(starting, json_get(service, "ready"), 0, &result, error))
            return false;
        if ((*ready = listens && !result.reply.exit_code && !result.timed_out))
            return true;
        uint64_t wait = json_get(service, "interval") ? json_count(service, "interval") : pause;
        uint64_t next = clock_now() + smaller(wait, time_left(starting));
        while (clock_now() < next && !fiber_cancelled())
            fiber_wait(next);
    }
}

static bool start_one(Trial *trial, uint32_t number, Error *error) {
    const cJSON *service = cJSON_GetArrayItem(services_of(trial), (int)number);
    AUTO(starting_free) Starting starting = {.trial = trial, .service = service, .number = number};
    trial_add_variables(trial, USER_SERVICES + number, &starting.variables);
    network_add_shared_variables(trial, &starting.variables);
    json_add_variables(json_get(service, "env"), &starting.variables);
    trial_set_user(trial, USER_SERVICES + number);
    if (number && !ask(&starting, 0, error)) /* for the time that earlier services lost */
        return false;
    starting.deadline = clock_now() + json_count(service, "time");
    bool ready = false;
    log_step("%s: starting the service \"%s\"", trial->id, name_of(service));
    if ((json_get(service, "run") &&
         !run(&starting, json_get(service, "run"), RUN_SERVICE, &(CommandResult){}, error)) ||
        !await_ready(&starting, &ready, error))
        return fail_within(error, "the service \"%s\"", name_of(service));
    if (ready)
        return true;
    AUTO_FREE char *text = describe_failure(&starting);
    return fail_code(error, ERROR_SERVICE, "%s", text);
}

bool local_services_start(Trial *trial, Error *error) {
    for (uint32_t i = 0; i < (uint32_t)cJSON_GetArraySize(services_of(trial)); i++)
        if (!start_one(trial, i, error))
            return false;
    return true;
}

void local_services_note_ended(Trial *trial) {
    for (uint32_t i = 0; i < (uint32_t)cJSON_GetArraySize(services_of(trial)); i++) {
        AUTO(starting_free)
        Starting starting = {
            .trial = trial, .service = cJSON_GetArrayItem(services_of(trial), (int)i), .number = i};
        if (!ask(&starting, 0, IGNORED) || !starting.reply.exit_code)
            continue;
        AUTO_FREE char *text = describe_failure(&starting);
        row_add_friction(trial, text);
    }
}
