/* The lines on their way to the client. */
#include "run/serve/server.h"

/* With this much unread, events wait. Results do not, so with far more no request is read. */
#define EVENTS_WAIT_AT (256 * KIB)
#define READING_STOPS_AT (8 * MIB)

static struct {
    int fd;
    Buffer lines;
    size_t sent;
    Fiber *writer;
    Queue events, readers;
    bool is_full, is_overfull;
    uint64_t deadline;
} output;

static void measure(void) {
    size_t unsent = output.lines.length - output.sent;
    if (!(output.is_full = unsent >= EVENTS_WAIT_AT))
        queue_wake(&output.events);
    if (!(output.is_overfull = unsent >= READING_STOPS_AT))
        queue_wake(&output.readers);
}

/* False if the client must read first. */
static bool write_some(void) {
    Buffer *lines = &output.lines;
    ssize_t count = write(output.fd, lines->data + output.sent, lines->length - output.sent);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return false;
    if (count < 0)
        cancel_request(&server_token);
    output.sent = count < 0 ? lines->length : output.sent + (size_t)count;
    if (output.sent >= lines->length / 2) {
        buffer_drop_front(lines, output.sent);
        output.sent = 0;
    }
    return true;
}

static void write_lines(void *) {
    output.writer = fiber_current();
    while (output.deadline == NEVER || (output.lines.length && clock_now() < output.deadline)) {
        while (output.lines.length && write_some())
            continue;
        measure();
        if (output.lines.length || output.deadline == NEVER)
            fiber_poll(&(struct pollfd){output.fd, POLLOUT, 0}, output.lines.length > 0,
                       output.deadline);
    }
    output.writer = nullptr;
    buffer_free(&output.lines);
}

void output_start(int fd) {
    output = (typeof(output)){.fd = fd, .deadline = NEVER};
    fiber_start(write_lines, nullptr);
}

void output_add(const Buffer *line) {
    buffer_add(&output.lines, line->data, line->length);
    measure();
    if (output.writer)
        fiber_wake(output.writer);
}

bool output_await_room(Error *error) {
    return queue_wait(&output.events, &output.is_full, error);
}

bool output_await_reader(Error *error) {
    return queue_wait(&output.readers, &output.is_overfull, error);
}

void output_finish(uint64_t deadline) {
    output.deadline = deadline;
    if (output.writer)
        fiber_wake(output.writer);
}
