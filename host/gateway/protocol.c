#include "gateway/protocol.h"

#include "util/descriptors.h"

#include <poll.h>
#include <sys/socket.h>

#define BLOCK_SIZE 65536

static_assert(LISTENERS_MAX + 1 <= DESCRIPTORS_MAX);

static void flush(Wire *wire) {
    Buffer *out = &wire->outgoing;
    if (!out->length)
        return;
    ssize_t sent = send(wire->fd, out->data, out->length, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0 || errno != EAGAIN)
        buffer_drop_front(out, sent < 0 ? out->length : (size_t)sent);
}

void wire_send(Wire *wire, const cJSON *message) {
    json_print_line(&wire->outgoing, message);
    flush(wire);
}

void wire_exchange(Wire *wire) {
    Buffer *in = &wire->incoming;
    flush(wire);
    if (wire->consumed)
        buffer_drop_front(in, wire->consumed);
    wire->searched -= wire->consumed;
    wire->consumed = 0;
    for (ssize_t count = BLOCK_SIZE; count == BLOCK_SIZE && !wire->ended;) {
        count = recv(wire->fd, buffer_reserve(in, BLOCK_SIZE), BLOCK_SIZE, MSG_DONTWAIT);
        buffer_resize(in, in->length + (count < 0 ? 0 : (size_t)count));
        wire->ended = count == 0 || (count < 0 && errno != EAGAIN);
    }
}

cJSON *wire_next(Wire *wire) {
    const char *text = buffer_text(&wire->incoming), *line = text + wire->consumed;
    const char *end = memchr(text + wire->searched, '\n', wire->incoming.length - wire->searched);
    wire->searched = end ? (size_t)(end + 1 - text) : wire->incoming.length;
    if (!end)
        return nullptr;
    wire->consumed = wire->searched;
    cJSON *message = json_parse(line, (size_t)(end - line), IGNORED);
    wire->ended |= !message;
    return message;
}

short wire_poll_events(const Wire *wire) {
    return (short)(POLLIN | (wire->outgoing.length ? POLLOUT : 0));
}

void wire_close(Wire *wire) {
    close_descriptor(&wire->fd);
    buffer_free(&wire->incoming);
    buffer_free(&wire->outgoing);
}

bool wire_send_descriptors(int socket, const int *fds, size_t count) {
    return descriptors_send(socket, "L", 1, fds, count, MSG_DONTWAIT);
}

int wire_receive_descriptors(int socket, int fds[LISTENERS_MAX + 1]) {
    size_t count = LISTENERS_MAX + 1;
    ssize_t received = descriptors_receive(socket, &(char){}, 1, fds, &count, MSG_DONTWAIT);
    if (received <= 0)
        return (int)received;
    errno = EMFILE;
    return count ? (int)count : -1;
}
