/* `exec` and `connect`: requests that pass bytes both ways. */
#include "run/serve/served.h"

#include <math.h>

/* One that succeeds within this is not worth a look at the sandbox's counters. */
#define QUICK_COMMAND 10

typedef struct {
    ClientRequest *request;
    bool is_command;
    size_t given; /* of the first input */
} Streams;

static ssize_t next_input(void *context, char *block, size_t room) {
    Streams *streams = context;
    for (const Input *input; (input = request_input(streams->request));) {
        size_t length = smaller(input->data.length - streams->given, room);
        bool is_end = input->is_end;
        if (length) {
            memcpy(block, input->data.data + streams->given, length);
            streams->given += length;
            return (ssize_t)length;
        }
        streams->given = 0;
        request_drop_input(streams->request);
        if (is_end)
            return 0;
    }
    return -1;
}

static bool pass_on(void *context, Stream stream, const char *data, size_t length) {
    const Streams *streams = context;
    const char *event = !streams->is_command      ? "data"
                        : stream == STREAM_STDOUT ? "stdout"
                                                  : "stderr";
    return request_send_data(streams->request, event, data, length, IGNORED);
}

static bool goes_on(void *) {
    return !fiber_cancelled();
}

static SandboxCommand command_for(Streams *streams) {
    return (SandboxCommand){.output_max = INT64_MAX,
                            .deadline = NEVER,
                            .next_input = next_input,
                            .on_output = pass_on,
                            .on_wake = goes_on,
                            .context = streams};
}

static bool run_command(Visit *visit, cJSON *result, Error *error) {
    const cJSON *line = visit->request->line;
    AUTO_STRINGS argv = json_strings(json_get(line, "argv"));
    JSON_EACH (variable, json_get(line, "env"))
        strings_set_variable(&visit->variables, variable->string, variable->valuestring);
    Streams streams = {visit->request, .is_command = true};
    SandboxCommand command = command_for(&streams);
    command.argv = &argv;
    command.variables = &visit->variables;
    command.folder = visit->path;
    command.time = (uint64_t)ceil(json_number(line, "timeout", 0) * SECOND);
    CommandResult ended;
    uint64_t began = clock_now();
    if (!sandbox_run(visit->channel, &command, &ended, error))
        return false;
    bool ran_over = fiber_cancelled() && visit->trial->timed_out;
    if (fiber_cancelled() && !ran_over)
        return fail_code(error, ECANCELED, "cancelled");
    const char *limit = ended.reply.disk_full ? "disk" : nullptr;
    if (!visit->container)
        agent_note_end(visit->trial, &ended);
    /* What a command has outlived must not be put down to a later one. */
    const char *hit = ended.reply.exit_code || clock_now() - began > QUICK_COMMAND
                          ? served_take_limit(visit->served, visit->container)
                          : nullptr;
    limit = limit || !ended.reply.exit_code ? limit : hit;
    json_set_number(result, "exit_code", ended.reply.exit_code);
    json_set(result, "timed_out", cJSON_CreateBool(ended.timed_out || ran_over));
    if (limit)
        json_set_text(result, "limit", limit);
    return true;
}

bool serve_exec(ClientRequest *request, cJSON *result, Error *error) {
    return visit_sandbox(request, run_command, true, result, error);
}

static void note_connected(void *context) {
    const Streams *streams = context;
    request_send(streams->request, "connected", nullptr, IGNORED);
}

static bool relay(Visit *visit, cJSON *, Error *error) {
    Streams streams = {.request = visit->request};
    SandboxCommand command = command_for(&streams);
    uint16_t port = (uint16_t)json_count(visit->request->line, "port");
    return sandbox_relay(visit->channel, port, note_connected, &command, error) &&
           (!fiber_cancelled() || fail_code(error, ECANCELED, "cancelled"));
}

bool serve_connect(ClientRequest *request, cJSON *result, Error *error) {
    return visit_sandbox(request, relay, false, result, error);
}
