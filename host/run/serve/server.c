/* Reading the client's lines, and ending with the client. */
#include "run/serve/served.h"

#define PIECE (64 * KIB)
/* For a client that has closed our input, to read the last answers. */
#define PARTING_TIME (5 * SECOND)

CancelToken server_token;

static struct {
    int input, output;
    const int *endings;
    Fiber *reader;
    size_t fiber_count;
    bool was_ended;
} server;

void server_count_fiber(int change) {
    server.fiber_count += (size_t)change;
    if (!server.fiber_count && server_token.cancelled)
        fiber_wake(server.reader);
}

static void watch(void *) {
    struct pollfd endings[] = {{server.endings[0], POLLIN, 0}, {server.endings[1], POLLIN, 0}};
    fiber_set_token(&server_token);
    while (!fiber_cancelled())
        if ((server.was_ended = fiber_poll(endings, LENGTH(endings), NEVER)))
            cancel_request(&server_token);
}

/* A line that is too long is refused at once, and its rest is passed over. */
typedef struct {
    Buffer text;
    bool is_too_long;
} Line;

static void take_bytes(Line *line, const char *data, size_t length) {
    while (length && output_await_reader(IGNORED)) {
        const char *end = memchr(data, '\n', length);
        size_t piece = end ? (size_t)(end - data) : length;
        if (!line->is_too_long && (line->is_too_long = line->text.length + piece > LINE_SIZE_MAX))
            requests_refuse_line(&(Error){.text = "the line is over 4 MiB"});
        if (!line->is_too_long)
            buffer_add(&line->text, data, piece);
        if (!end)
            return;
        if (!line->is_too_long)
            requests_take_line(buffer_text(&line->text), line->text.length);
        buffer_resize(&line->text, 0);
        line->is_too_long = false;
        data += piece + 1;
        length -= piece + 1;
    }
}

static void read_lines(void) {
    AUTO_FREE char *piece = allocate(PIECE, 1);
    Line line = {};
    for (ssize_t count = 1; count && !fiber_cancelled();) {
        count = read(server.input, piece, PIECE);
        if (count > 0) {
            take_bytes(&line, piece, (size_t)count);
            fiber_wait(0);
        } else if (count < 0 && errno == EAGAIN) {
            fiber_poll(&(struct pollfd){server.input, POLLIN, 0}, 1, NEVER);
        } else if (count < 0 && errno != EINTR) {
            break;
        }
    }
    if (line.text.length && !line.is_too_long)
        requests_refuse_line(&(Error){.text = "the input ended within a line"});
    buffer_free(&line.text);
}

static void run_server(void *) {
    AUTO_BUFFER greeting = {};
    server.reader = fiber_current();
    output_start(server.output);
    buffer_add_text(&greeting, "{\"protocol\":1,\"version\":\"" VERSION "\"}\n");
    output_add(&greeting);
    fiber_start(watch, nullptr);
    fiber_set_token(&server_token);
    read_lines();
    cancel_request(&server_token);
    while (server.fiber_count)
        fiber_wait(NEVER);
    served_forget_all();
    plans_close();
    output_finish(clock_now() + (server.was_ended ? 0 : PARTING_TIME));
}

bool serve(int input, int output, const int endings[2]) {
    server = (typeof(server)){.input = input, .output = output, .endings = endings};
    server_token = (CancelToken){};
    fiber_run(run_server, nullptr);
    gateway_stop();
    return !server.was_ended;
}
