/* Running one command in a sandbox. */
#include "sandbox/internal.h"

#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

/* Between reports to init on a timed command. */
#define LONGEST_PAUSE SECOND
#define SHORTEST_PAUSE 10
/* A command that ends sooner has not waited enough to ask the gateway about. */
#define SHORT_COMMAND 50
/* Of taking frames that have piled up, before the socket gets a turn. */
#define TURN 10

typedef struct {
    Sandbox *sandbox;
    const SandboxCommand *command;
    CommandResult *result;
    uint64_t received[STREAM_COUNT];
    uint64_t next_report, reports_owed; /* answers, that is */
    uint64_t lost_before;
    uint64_t deadline;
    bool is_timed; /* by reports to init */
    AnswerWait answer;
    ReadAhead ahead;
    bool behind; /* frames may have come that are not taken yet */
    size_t input_sent;
    void (*on_connected)(void *context); /* until a relay is */
    bool input_pending, input_ended, killed, done;
} Exchange;

static void add_strings(Buffer *payload, const Strings *strings) {
    for (size_t i = 0; i < strings->count; i++)
        buffer_add(payload, strings->items[i], strlen(strings->items[i]) + 1);
}

static bool queue_request(Sandbox *sandbox, const SandboxCommand *command, uint64_t time,
                          Error *error) {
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
    request.time = time;
    request.cpus = sandbox->cpus;
    AUTO_BUFFER payload = {};
    buffer_add(&payload, &request, sizeof request);
    buffer_add(&payload, command->folder, strlen(command->folder) + 1);
    add_strings(&payload, command->argv);
    add_strings(&payload, command->variables);
    if (payload.length > FRAME_REQUEST_MAX)
        return fail(error, "the command and its variables are over 4 MiB");
    frame_queue(sandbox, FRAME_RUN, payload.data, payload.length);
    (sandbox->whole ? sandbox->whole : sandbox)->has_run = true;
    return true;
}

static void queue_input(Exchange *exchange, const char *data, size_t length) {
    frame_queue(exchange->sandbox, FRAME_INPUT, data, length);
    exchange->input_pending = true;
    exchange->input_ended = !length;
    exchange->input_sent += length;
}

/* A file is always ready, so it never gets to the event loop, which can't watch one. */
static ssize_t read_stdin(char *block, size_t room) {
    if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) <= 0)
        return -1;
    ssize_t count = read(STDIN_FILENO, block, room);
    return count < 0 && errno != EAGAIN ? 0 : count;
}

static void offer_input(Exchange *exchange) {
    static char block[FRAME_DATA_MAX];
    const SandboxCommand *command = exchange->command;
    if (!command->forward_stdin && !command->next_input) {
        queue_input(exchange, command->input ? command->input + exchange->input_sent : "",
                    smaller(command->input_length - exchange->input_sent, FRAME_DATA_MAX));
        return;
    }
    ssize_t count = command->forward_stdin
                        ? read_stdin(block, sizeof block)
                        : command->next_input(command->context, block, sizeof block);
    if (count >= 0)
        queue_input(exchange, block, (size_t)count);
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
    frame_queue(exchange->sandbox, FRAME_KILL, nullptr, 0);
}

static void note_timing(Exchange *exchange, Timing timing) {
    exchange->result->spent = timing_spent(timing);
    exchange->sandbox->time_lost =
        exchange->lost_before + less_by(timing.elapsed, exchange->result->spent);
}

/* Init's clock is never ahead of ours, so time is not up before the next report. */
static void take_timing(Exchange *exchange, const Frame *frame) {
    Timing timing;
    memcpy(&timing, frame->data, sizeof timing);
    note_timing(exchange, timing);
    const SandboxCommand *command = exchange->command;
    uint64_t limit = command->time_max ? smaller(*command->time_max, command->time) : command->time;
    uint64_t left = less_by(limit, exchange->result->spent);
    if (!left && limit < command->time)
        kill_command(exchange, &exchange->result->timed_out);
    exchange->next_report =
        smaller(exchange->next_report, clock_now() + larger(left, SHORTEST_PAUSE));
    exchange->reports_owed--;
}

static bool take_frame(Exchange *exchange, const Frame *frame, Error *error) {
    const SandboxCommand *command = exchange->command;
    if (frame->kind == FRAME_TAKEN && exchange->input_pending) {
        exchange->input_pending = exchange->input_ended;
        if (exchange->on_connected)
            exchange->on_connected(command->context);
        exchange->on_connected = nullptr;
        return true;
    }
    exchange->answer = (AnswerWait){};
    if (frame->kind == FRAME_TIMING && frame->length == sizeof(Timing) && exchange->reports_owed) {
        take_timing(exchange, frame);
        return true;
    }
    if (frame->kind == FRAME_DONE && frame->length == sizeof(RunReply)) {
        memcpy(&exchange->result->reply, frame->data, sizeof(RunReply));
        return exchange->done = true;
    }
    Stream stream = frame->kind - FRAME_STDOUT;
    uint64_t allowed = smaller(command->output_max, INT64_MAX) + OUTPUT_TAIL;
    if (stream >= STREAM_COUNT || !frame->length ||
        (exchange->received[stream] += frame->length) > allowed)
        return frame_lose(exchange->sandbox, "the sandbox's init broke the protocol", error);
    if (exchange->is_timed)
        read_ahead_resume(&exchange->ahead);
    if (command->on_output &&
        !command->on_output(command->context, stream, frame->data, frame->length))
        kill_command(exchange, &exchange->result->stopped);
    return true;
}

static bool take_frames(Exchange *exchange, Error *error) {
    Frame frame;
    int state = 0;
    for (uint64_t end = exchange->sandbox->whole ? NEVER : clock_now() + TURN;
         !exchange->done && (!state || clock_now() < end) &&
         (state = frame_next(exchange->sandbox, &frame, error)) > 0;)
        if (!take_frame(exchange, &frame, error))
            return false;
    exchange->behind = state > 0;
    return state >= 0;
}

static uint64_t next_wake(const Exchange *exchange) {
    uint64_t wake = exchange->answer.until ? exchange->answer.until : NEVER;
    if (exchange->killed)
        return wake;
    return smaller(wake, smaller(exchange->deadline, exchange->next_report));
}

/* `now` is from before the socket was read, so a command or an answer that came in time is not
 * called late just because we were busy. */
static bool keep_time(Exchange *exchange, uint64_t now, Error *error) {
    AnswerWait *answer = &exchange->answer;
    if (answer->until && now >= answer->until && !answer_wait_goes_on(exchange->sandbox, answer))
        return frame_lose(exchange->sandbox, "the sandbox no longer answers", error);
    /* A channel's worker keeps the time itself, and says if the command had ended before. */
    if (now >= exchange->deadline && !exchange->behind)
        kill_command(exchange, exchange->sandbox->whole ? &(bool){} : &exchange->result->timed_out);
    if (now >= exchange->next_report && !exchange->killed) {
        timing_report(exchange->sandbox);
        exchange->next_report = clock_now() + LONGEST_PAUSE;
        exchange->reports_owed++;
    }
    return true;
}

static bool take_turn(Exchange *exchange, int window, Error *error) {
    const SandboxCommand *command = exchange->command;
    if (!exchange->input_pending)
        offer_input(exchange);
    bool awaits_stdin = !exchange->input_pending && command->forward_stdin;
    struct pollfd more[] = {{awaits_stdin ? STDIN_FILENO : -1, POLLIN, 0}, {window, POLLIN, 0}};
    if (!exchange->answer.until && (exchange->killed || exchange->reports_owed))
        exchange->answer = answer_wait_begin();
    exchange->behind |= read_ahead_pause(&exchange->ahead, exchange->sandbox);
    uint64_t now = clock_now();
    if (!frame_exchange(exchange->sandbox, more, LENGTH(more),
                        exchange->behind ? 0 : next_wake(exchange), error) ||
        !take_frames(exchange, error))
        return false;
    if (exchange->done)
        return true;
    if (more[1].revents)
        forward_window(exchange->sandbox, window);
    if (!keep_time(exchange, now, error))
        return false;
    /* Steps from the gateway go to hooks too. */
    if (exchange->is_timed && exchange->sandbox->connections[CONNECTION_MODEL])
        read_ahead_resume(&exchange->ahead);
    if (command->on_wake && !command->on_wake(command->context))
        kill_command(exchange, &exchange->result->stopped);
    return true;
}

static void settle_time(Exchange *exchange) {
    CommandResult *result = exchange->result;
    Timing timing = result->reply.timing;
    if (timing.elapsed > SHORT_COMMAND)
        timing_add_wait(&timing, timing_ask_gateway(exchange->sandbox));
    note_timing(exchange, timing);
    if (result->reply.timed_out) {
        result->timed_out = true;
        result->spent = exchange->command->time;
    }
}

void sandbox_set_user(Sandbox *sandbox, const Ids *ids) {
    sandbox->user = *ids;
    sandbox->has_user = sandbox->root;
    if (sandbox->root && !sandbox->whole)
        frame_queue(sandbox, FRAME_SET_USER, ids, sizeof *ids);
}

/* The nearer of a command's two limits, as a time from now; or 0 for none. */
static uint64_t plain_time(const SandboxCommand *command) {
    if (command->deadline == NEVER)
        return command->time;
    uint64_t left = larger(less_by(command->deadline, clock_now()), 1);
    return command->time ? smaller(command->time, left) : left;
}

static void settle_on_channel(Exchange *exchange, uint64_t time) {
    CommandResult *result = exchange->result;
    if (exchange->sandbox->worker_killed) {
        result->reply.exit_code = 128 + SIGKILL;
        exchange->done = true;
    }
    result->timed_out = time && result->reply.timed_out;
    result->spent = result->timed_out ? time : result->reply.timing.elapsed;
}

bool sandbox_run(Sandbox *sandbox, const SandboxCommand *command, CommandResult *result,
                 Error *error) {
    uint64_t time = sandbox->whole ? plain_time(command) : command->time;
    bool is_timed = time && !sandbox->whole;
    Exchange exchange = {
        .sandbox = sandbox,
        .command = command,
        .result = result,
        .deadline = !sandbox->whole ? command->deadline
                    : time          ? clock_now() + time + LONGEST_PAUSE
                                    : NEVER,
        .is_timed = is_timed,
        .next_report = is_timed ? clock_now() + smaller(command->time, LONGEST_PAUSE) : NEVER,
        .lost_before = sandbox->time_lost,
        .ahead = {.socket = sandbox->init_socket,
                  .size_max = (smaller(command->output_max, GIB) + MIB) * STREAM_COUNT}};
    AUTO_CLOSE int window = command->flags & RUN_TERMINAL ? watch_window() : -1;
    *result = (CommandResult){};
    log_step("%s: running %s", sandbox->name, command->argv->count ? command->argv->items[0] : "");
    if (!queue_request(sandbox, command, time, error))
        return false;
    while (!exchange.done && take_turn(&exchange, window, error))
        continue;
    read_ahead_end(&exchange.ahead);
    if (sandbox->whole)
        settle_on_channel(&exchange, time);
    if (!exchange.done)
        return false;
    if (is_timed)
        settle_time(&exchange);
    if (!(command->flags & RUN_SERVICE))
        log_step("%s: it ended with status %d%s", sandbox->name, result->reply.exit_code,
                 result->timed_out ? ", out of time" : "");
    return true;
}

bool sandbox_relay(Sandbox *sandbox, uint16_t port, void (*on_connected)(void *context),
                   const SandboxCommand *streams, Error *error) {
    SandboxCommand command = *streams;
    command.output_max = UINT64_MAX;
    Exchange exchange = {.sandbox = sandbox,
                         .command = &command,
                         .result = &(CommandResult){},
                         .deadline = NEVER,
                         .next_report = NEVER,
                         .on_connected = on_connected,
                         .input_pending = true};
    log_step("%s: connecting to port %u", sandbox->name, port);
    frame_queue(sandbox, FRAME_CONNECT, &port, sizeof port);
    while (!exchange.done && take_turn(&exchange, -1, error))
        continue;
    return exchange.done;
}
