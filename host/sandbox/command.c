/* Running one command in a sandbox. */
#include "sandbox/internal.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

/* How long init may take to end a command, under a fork bomb or with no memory left. */
#define KILL_TIMEOUT (8 * SECOND)

typedef struct {
    Sandbox *sandbox;
    const SandboxCommand *command;
    CommandResult *result;
    uint64_t deadline, received[STREAM_COUNT];
    size_t input_sent;
    bool input_pending, input_ended, killed, done;
} Exchange;

static void add_strings(Buffer *payload, const Strings *strings) {
    for (size_t i = 0; i < strings->count; i++)
        buffer_add(payload, strings->items[i], strlen(strings->items[i]) + 1);
}

static bool queue_request(Sandbox *sandbox, const SandboxCommand *command, Error *error) {
    struct winsize window = {.ws_row = 24, .ws_col = 80};
    if (command->flags & RUN_TERMINAL)
        ioctl(STDIN_FILENO, TIOCGWINSZ, &window);
    RunRequest request;
    memset(&request, 0, sizeof request);
    request.flags = command->flags;
    request.argument_count = (uint32_t)command->argv->count;
    request.service = command->service;
    request.rows = window.ws_row;
    request.columns = window.ws_col;
    request.output_max = command->output_max;
    request.cpus = sandbox->cpus;
    AUTO_BUFFER payload = {};
    buffer_add(&payload, &request, sizeof request);
    buffer_add(&payload, command->folder, strlen(command->folder) + 1);
    add_strings(&payload, command->argv);
    add_strings(&payload, command->variables);
    if (payload.length > FRAME_REQUEST_MAX)
        return fail(error, "the command and its variables are over 4 MiB");
    frame_queue(sandbox, FRAME_RUN, payload.data, payload.length);
    sandbox->has_run = true;
    return true;
}

static void queue_input(Exchange *exchange, const char *data, size_t length) {
    frame_queue(exchange->sandbox, FRAME_INPUT, data, length);
    exchange->input_pending = true;
    exchange->input_ended = !length;
    exchange->input_sent += length;
}

static void forward_stdin(Exchange *exchange) {
    static char block[FRAME_DATA_MAX];
    ssize_t count = read(STDIN_FILENO, block, sizeof block);
    if (count >= 0 || errno != EAGAIN)
        queue_input(exchange, block, count < 0 ? 0 : (size_t)count);
}

static int watch_window(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGWINCH);
    sigprocmask(SIG_BLOCK, &signals, nullptr);
    return signalfd(-1, &signals, SFD_CLOEXEC);
}

static void forward_window(Sandbox *sandbox, int signals) {
    struct signalfd_siginfo unused;
    struct winsize window;
    if (read(signals, &unused, sizeof unused) > 0 && ioctl(STDIN_FILENO, TIOCGWINSZ, &window) == 0)
        frame_queue(sandbox, FRAME_RESIZE, &window, sizeof window);
}

static void kill_command(Exchange *exchange, bool *reason) {
    if (exchange->killed)
        return;
    *reason = exchange->killed = true;
    exchange->deadline = clock_now() + KILL_TIMEOUT;
    frame_queue(exchange->sandbox, FRAME_KILL, nullptr, 0);
}

static bool take_frame(Exchange *exchange, const Frame *frame, Error *error) {
    const SandboxCommand *command = exchange->command;
    if (frame->kind == FRAME_TAKEN && exchange->input_pending) {
        exchange->input_pending = exchange->input_ended;
        return true;
    }
    if (frame->kind == FRAME_DONE && frame->length == sizeof(RunReply)) {
        memcpy(&exchange->result->reply, frame->data, sizeof(RunReply));
        return exchange->done = true;
    }
    Stream stream = frame->kind - FRAME_STDOUT;
    uint64_t allowed = smaller(command->output_max, INT64_MAX) + OUTPUT_TAIL;
    if (stream >= STREAM_COUNT || (exchange->received[stream] += frame->length) > allowed)
        return frame_lose(exchange->sandbox, "the sandbox's init broke the protocol", error);
    if (command->on_output &&
        !command->on_output(command->context, stream, frame->data, frame->length))
        kill_command(exchange, &exchange->result->stopped);
    return true;
}

static bool take_frames(Exchange *exchange, Error *error) {
    Frame frame;
    int state = 0;
    while (!exchange->done && (state = frame_next(exchange->sandbox, &frame, error)) > 0)
        if (!take_frame(exchange, &frame, error))
            return false;
    return state >= 0;
}

static bool take_turn(Exchange *exchange, int window, Error *error) {
    const SandboxCommand *command = exchange->command;
    bool wants_input = !exchange->input_pending;
    if (wants_input && !command->forward_stdin)
        queue_input(exchange, command->input ? command->input + exchange->input_sent : "",
                    smaller(command->input_length - exchange->input_sent, FRAME_DATA_MAX));
    struct pollfd more[] = {{wants_input && command->forward_stdin ? STDIN_FILENO : -1, POLLIN, 0},
                            {window, POLLIN, 0}};
    /* The clock is read before the socket, so a command that ended in time is not called late just
     * because we were busy. */
    bool late = clock_now() >= exchange->deadline;
    if (!frame_exchange(exchange->sandbox, more, LENGTH(more), exchange->deadline, error) ||
        !take_frames(exchange, error))
        return false;
    if (exchange->done)
        return true;
    if (more[0].revents)
        forward_stdin(exchange);
    if (more[1].revents)
        forward_window(exchange->sandbox, window);
    if (late && exchange->killed)
        return frame_lose(exchange->sandbox, "the sandbox no longer answers", error);
    if (late)
        kill_command(exchange, &exchange->result->timed_out);
    else if (command->on_wake && !command->on_wake(command->context))
        kill_command(exchange, &exchange->result->stopped);
    return true;
}

void sandbox_set_user(Sandbox *sandbox, const Ids *ids) {
    if (sandbox->root)
        frame_queue(sandbox, FRAME_ACT, ids, sizeof *ids);
}

bool sandbox_run(Sandbox *sandbox, const SandboxCommand *command, CommandResult *result,
                 Error *error) {
    Exchange exchange = {
        .sandbox = sandbox, .command = command, .result = result, .deadline = command->deadline};
    AUTO_CLOSE int window = command->flags & RUN_TERMINAL ? watch_window() : -1;
    *result = (CommandResult){};
    log_step("%s: running %s", sandbox->name, command->argv->count ? command->argv->items[0] : "");
    if (!queue_request(sandbox, command, error))
        return false;
    while (!exchange.done)
        if (!take_turn(&exchange, window, error))
            return false;
    if (!(command->flags & RUN_SERVICE))
        log_step("%s: it ended with status %d%s", sandbox->name, result->reply.exit_code,
                 result->timed_out ? ", out of time" : "");
    return true;
}
