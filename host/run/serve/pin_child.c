/* Loading a served plan, and the child process that pins one of its starts. The child reads the
 * request on its standard input, and writes its answer to its standard output. */
#include "run/serve/plans.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/process.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>

/* After this, the client is told what it waits for. */
#define QUIET_WAIT SECOND

cJSON *plan_key_of(const cJSON *request) {
    cJSON *key = cJSON_CreateObject();
    for (const char *const *name =
             ARGV("experiment", "environment", "repos", "fixtures", "compose", "any_user");
         *name; name++)
        json_set_copy(key, *name, json_get(request, *name));
    return key;
}

bool plan_load_served(Plan *plan, const cJSON *key, Error *error) {
    const char *file = json_text(key, "experiment", nullptr);
    cJSON *options = cJSON_CreateObject();
    json_set_copy(options, "serve", key);
    plan->layouts.prefer_root = json_flag(key, "any_user");
    return file ? plan_open(plan, file, options, error)
                : plan_load(plan, nullptr, "start", options, error);
}

cJSON *plan_find_served(const Plan *plan, const cJSON *request, Error *error) {
    cJSON *wanted = cJSON_CreateObject();
    for (const char *const *name = ARGV("task", "treatment"); *name; name++)
        json_set_copy(wanted, *name, json_get(request, *name));
    return plan_call(plan, "find", wanted, error);
}

static cJSON *read_json(int fd, Error *error) {
    AUTO_BUFFER text = {};
    return lseek(fd, 0, SEEK_SET) == 0 && file_read_descriptor(fd, PROCESS_OUTPUT_MAX, &text, error)
               ? json_parse(buffer_text(&text), text.length, error)
               : nullptr;
}

static bool write_json(int fd, const cJSON *value, Error *error) {
    AUTO_BUFFER text = {};
    json_print(&text, value);
    return write_all(fd, text.data, text.length) || fail_errno(error, "can't pin the inputs");
}

static bool pin(const cJSON *request, cJSON *answer, Error *error) {
    AUTO_MAP stamps = {};
    AUTO_PLAN plan = {.watched = &stamps};
    AUTO_JSON *key = plan_key_of(request);
    AUTO_JSON *found =
        plan_load_served(&plan, key, error) ? plan_find_served(&plan, request, error) : nullptr;
    if (!found || !store_open(&plan.store, error))
        return false;
    plan.store.defers = DEFERS_LARGE; /* the server checks those */
    if (!plan_pin_start(&plan, json_count(found, "start"), error)) {
        store_finish_checks(&plan.store, error); /* if damage is the cause, it tries again */
        return false;
    }
    for (size_t i = 0; i < plan.notices.count; i++)
        text_print(stderr, "trialbox: %s\n", plan.notices.items[i]);
    AUTO_STRINGS layers = {};
    store_list_used(&plan.store, &layers);
    json_set(answer, "layers", json_new_strings(&layers));
    json_set(answer, "pins", map_to_json(&plan.pins));
    json_set(answer, "stamps", map_to_json(&stamps));
    return true;
}

/* With git, and whatever else it has started. */
static void end_group(int) {
    signal(SIGTERM, SIG_DFL);
    kill(0, SIGTERM);
}

bool pin_for_server(Error *error) {
    AUTO_JSON *request = read_json(STDIN_FILENO, error);
    AUTO_JSON *answer = cJSON_CreateObject();
    AUTO_CLOSE int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    if (getpgrp() == getpid())
        signal(SIGTERM, end_group);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (!request || json_count(request, "server") != (uint64_t)getppid())
        return fail(error, "only `trialbox serve` runs this");
    dup2(STDERR_FILENO, STDOUT_FILENO);
    if (!pin(request, answer, error))
        json_set_error(answer, error);
    return write_json(output, answer, error);
}

static bool await_end(int handle, uint64_t deadline) {
    struct pollfd ended = {handle, POLLIN, 0};
    while (handle >= 0 && !ended.revents && !fiber_cancelled() && clock_now() < deadline)
        fiber_poll(&ended, 1, deadline);
    return handle < 0 || ended.revents;
}

/* At SIGTERM git removes its locks from the store's mirror. */
static int await_child(pid_t child, ClientRequest *request) {
    AUTO_CLOSE int handle = pidfd_open(child, 0);
    if (!await_end(handle, clock_now() + QUIET_WAIT) && !fiber_cancelled())
        request_note_waiting(request, "its inputs to be fetched or built");
    if (await_end(handle, NEVER))
        return process_wait(child, NEVER);
    kill(-child, SIGTERM);
    CancelToken *token = fiber_set_token(nullptr);
    int status = process_wait(child, clock_now() + SECOND);
    fiber_set_token(token);
    return status;
}

cJSON *pin_in_child(ClientRequest *request, Error *error) {
    AUTO_CLOSE int in = memfd_create("request", MFD_CLOEXEC);
    AUTO_CLOSE int out = memfd_create("pins", MFD_CLOEXEC);
    AUTO_JSON *given = cJSON_Duplicate(request->line, true);
    Program program = {.argv = ARGV("/proc/self/exe", "worker", "pin"), .own_group = true};
    pid_t child;
    json_set_number(given, "server", getpid());
    bool started = write_json(in, given, error) &&
                   process_start(&program, (int[]){in, out, STDERR_FILENO}, &child, error);
    int status = started ? await_child(child, request) : 0;
    if (status)
        error_set(error, "the process that pins the inputs ended with status %d", status);
    cJSON *answer = started && !status ? read_json(out, error) : nullptr;
    if (!answer)
        error->code = ERROR_MACHINE;
    if (json_get_error(answer, error))
        json_free(&answer);
    return answer;
}
