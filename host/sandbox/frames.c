/* Frames on init's socket (sandbox/init/protocol.h). */
#include "gateway/protocol.h"
#include "sandbox/internal.h"
#include "util/descriptors.h"

#include <sys/socket.h>

bool frame_lose(Sandbox *sandbox, const char *why, Error *error) {
    sandbox->lost = true;
    return sandbox->cancel.cancelled ? fail_code(error, ECANCELED, "cancelled")
                                     : fail(error, "%s", why);
}

static bool begins_request(FrameKind kind) {
    return kind != FRAME_SET_USER && kind != FRAME_DATA && kind != FRAME_INPUT &&
           kind != FRAME_RESIZE && kind != FRAME_KILL;
}

void frame_queue(Sandbox *sandbox, FrameKind kind, const void *data, size_t length) {
    if (sandbox->whole && begins_request(kind))
        channel_begin_request(sandbox);
    buffer_add(&sandbox->outgoing, &(FrameHeader){kind, (uint32_t)length}, sizeof(FrameHeader));
    buffer_add(&sandbox->outgoing, data, length);
}

void frame_add_bytes(Sandbox *sandbox, const char *data, size_t length) {
    buffer_drop_front(&sandbox->incoming, sandbox->consumed);
    sandbox->consumed = 0;
    buffer_add(&sandbox->incoming, data, length);
}

/* A descriptor is welcome only until the first command has run. */
static ssize_t receive(Sandbox *sandbox) {
    static thread_local char block[FRAME_DATA_MAX + sizeof(FrameHeader)];
    size_t welcome = !sandbox->has_run && sandbox->passed < 0;
    ssize_t count = descriptors_receive(sandbox->init_socket, block, sizeof block, &sandbox->passed,
                                        &welcome, MSG_DONTWAIT);
    if (count > 0)
        frame_add_bytes(sandbox, block, (size_t)count);
    return count;
}

/* When only a channel's worker has ended, init shuts only one direction of its socket. */
static bool note_end(Sandbox *sandbox, Error *error) {
    struct pollfd shut = {sandbox->init_socket, 0, 0};
    if (sandbox->whole && sandbox->cancel.cancelled)
        return frame_lose(sandbox, INIT_GONE_TEXT, error);
    sandbox->worker_killed = sandbox->whole && poll(&shut, 1, 0) == 0;
    sandbox->init_gone = !sandbox->worker_killed;
    return sandbox->init_gone
               ? frame_lose(sandbox, INIT_GONE_TEXT, error)
               : fail_code(error, EINTR, "the process that served this request was killed");
}

bool frame_exchange(Sandbox *sandbox, struct pollfd *more, size_t count, uint64_t deadline,
                    Error *error) {
    Buffer *out = &sandbox->outgoing;
    if (sandbox->lost || sandbox->cancel.cancelled)
        return frame_lose(sandbox, INIT_GONE_TEXT, error);
    if (sandbox->whole && !channel_hand_over(sandbox, error))
        return false;
    if (out->length) {
        ssize_t sent =
            send(sandbox->init_socket, out->data, out->length, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return note_end(sandbox, error);
        buffer_drop_front(out, sent < 0 ? 0 : (size_t)sent);
        /* A caller that is only sending has nothing to wait for. */
        if (!out->length && !count)
            return true;
    }
    struct pollfd fds[FIBER_POLL_MAX] = {
        {sandbox->init_socket, (short)(POLLIN | (out->length ? POLLOUT : 0)), 0}};
    for (size_t i = 0; i < count; i++)
        fds[i + 1] = more[i];
    fiber_poll(fds, count + 1, deadline);
    for (size_t i = 0; i < count; i++)
        more[i] = fds[i + 1];
    ssize_t received = fds[0].revents & ~POLLOUT ? receive(sandbox) : 1;
    return received > 0 || (received < 0 && errno == EAGAIN) || note_end(sandbox, error);
}

bool frame_send_descriptor(Sandbox *sandbox, int fd, Error *error) {
    for (uint64_t deadline = clock_now() + REQUEST_TIMEOUT;;) {
        if (!sandbox->outgoing.length && wire_send_descriptors(sandbox->init_socket, &fd, 1))
            return true;
        if (!sandbox->outgoing.length && errno != EAGAIN && errno != ETOOMANYREFS)
            return note_end(sandbox, error);
        if (clock_now() >= deadline)
            return frame_lose(sandbox, "the sandbox no longer answers", error);
        if (!frame_exchange(sandbox, nullptr, 0, clock_now() + 10, error))
            return false;
    }
}

bool sandbox_has_ended(const Sandbox *sandbox) {
    return sandbox->init_gone;
}

int frame_next(Sandbox *sandbox, Frame *frame, Error *error) {
    FrameHeader header;
    size_t available = sandbox->incoming.length - sandbox->consumed;
    if (available < sizeof header)
        return 0;
    const char *start = sandbox->incoming.data + sandbox->consumed;
    memcpy(&header, start, sizeof header);
    if (header.length > FRAME_DATA_MAX || header.kind < FRAME_DATA || header.kind > FRAME_FAILED) {
        frame_lose(sandbox, "the sandbox's init broke the protocol", error);
        return -1;
    }
    if (available < sizeof header + header.length)
        return 0;
    *frame = (Frame){header.kind, start + sizeof header, header.length};
    sandbox->consumed += sizeof header + header.length;
    if (frame->kind != FRAME_FAILED)
        return 1;
    error_set_code(error, frame->length ? (uint8_t)*frame->data : 0, "%.*s",
                   frame->length ? (int)frame->length - 1 : 0, frame->data + 1);
    if (error->code == WRITES_LOST)
        error->code = ERROR_MACHINE;
    return -1;
}
