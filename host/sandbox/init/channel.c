/* Frames on the host's socket. */
#include "sandbox/init/init.h"

#include "util/descriptors.h"
#include "util/files.h"

#include <sys/socket.h>

static Buffer queue;

void channel_give_up(void) {
    if (is_worker())
        processes_end_descendants();
    _exit(0);
}

FrameKind channel_receive(Buffer *payload) {
    FrameHeader header;
    buffer_resize(payload, 0);
    if (!read_exactly(HOST_FD, &header, sizeof header) || header.length > FRAME_REQUEST_MAX ||
        !read_exactly(HOST_FD, buffer_reserve(payload, header.length), header.length))
        channel_give_up();
    buffer_resize(payload, header.length);
    return header.kind;
}

void channel_queue(FrameKind kind, const void *payload, size_t length) {
    buffer_add(&queue, &(FrameHeader){kind, (uint32_t)length}, sizeof(FrameHeader));
    buffer_add(&queue, payload, length);
}

static bool send_queued(int flags) {
    ssize_t count =
        queue.length ? send(HOST_FD, queue.data, queue.length, flags | MSG_NOSIGNAL) : 0;
    if (count < 0 && errno != EAGAIN)
        channel_give_up();
    if (count > 0)
        buffer_drop_front(&queue, (size_t)count);
    return count > 0;
}

bool channel_flush(void) {
    return send_queued(MSG_DONTWAIT);
}

size_t channel_queued(void) {
    return queue.length;
}

void channel_drop_queue(void) {
    buffer_free(&queue);
}

static bool send_frame(int socket, FrameKind kind, const void *payload, size_t length) {
    FrameHeader header = {kind, (uint32_t)length};
    struct iovec parts[] = {{&header, sizeof header}, {(void *)payload, length}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = LENGTH(parts)};
    /* A worker that is stopped meanwhile may have sent only a part. */
    for (size_t left = sizeof header + length; left;) {
        ssize_t count = sendmsg(socket, &message, MSG_NOSIGNAL);
        if (count < 0)
            return false;
        left -= (size_t)count;
        for (size_t i = 0, sent = (size_t)count; i < LENGTH(parts) && sent; i++) {
            size_t part = smaller(sent, parts[i].iov_len);
            parts[i] = (struct iovec){(char *)parts[i].iov_base + part, parts[i].iov_len - part};
            sent -= part;
        }
    }
    return true;
}

static void send_whole_queue(void) {
    while (queue.length)
        send_queued(0);
}

void channel_send(FrameKind kind, const void *payload, size_t length) {
    send_whole_queue();
    if (!send_frame(HOST_FD, kind, payload, length))
        channel_give_up();
}

void channel_refuse(int socket, const Error *error) {
    AUTO_BUFFER payload = {};
    buffer_add(&payload, &(uint8_t){error->code > 0 ? (uint8_t)error->code : 0}, 1);
    buffer_add_text(&payload, error->text);
    send_frame(socket, FRAME_FAILED, payload.data, payload.length);
}

void channel_send_failure(const Error *error) {
    send_whole_queue();
    channel_refuse(HOST_FD, error);
}

bool descriptor_send(int socket, const void *data, size_t length, int fd) {
    return descriptors_send(socket, data, length, &fd, fd >= 0, 0);
}

ssize_t descriptor_receive_with(int socket, void *data, size_t room, int *fd) {
    *fd = -1;
    return descriptors_receive(socket, data, room, fd, &(size_t){1}, 0);
}

bool descriptor_receive(int socket, int *fd) {
    return descriptor_receive_with(socket, &(char){}, 1, fd) == 1;
}

void channel_send_descriptor(int fd) {
    send_whole_queue();
    if (!descriptor_send(HOST_FD, &(FrameHeader){FRAME_DONE, 0}, sizeof(FrameHeader), fd))
        channel_give_up();
}

int channel_receive_descriptor(void) {
    int fd;
    if (!descriptor_receive(HOST_FD, &fd))
        channel_give_up();
    return fd;
}

static ssize_t write_data(void *, const char *data, size_t length) {
    for (size_t sent = 0; sent < length; sent += FRAME_DATA_MAX)
        channel_send(FRAME_DATA, data + sent, smaller(length - sent, FRAME_DATA_MAX));
    return (ssize_t)length;
}

FILE *channel_open_output(void) {
    static char buffer[FRAME_DATA_MAX];
    FILE *stream = fopencookie(nullptr, "w", (cookie_io_functions_t){.write = write_data});
    if (!stream)
        channel_give_up();
    setvbuf(stream, buffer, _IOFBF, sizeof buffer);
    return stream;
}

typedef struct {
    Buffer frame;
    size_t offset;
    bool ended;
} Input;

static void next_frame(Input *input) {
    if (channel_receive(&input->frame) != FRAME_DATA)
        channel_give_up();
    input->offset = 0;
    input->ended = !input->frame.length;
}

static ssize_t read_data(void *cookie, char *data, size_t length) {
    Input *input = cookie;
    if (input->offset == input->frame.length && !input->ended)
        next_frame(input);
    length = smaller(length, input->frame.length - input->offset);
    memcpy(data, input->frame.data + input->offset, length);
    input->offset += length;
    return (ssize_t)length;
}

static int close_input(void *cookie) {
    Input *input = cookie;
    while (!input->ended)
        next_frame(input);
    buffer_free(&input->frame);
    free(input);
    return 0;
}

FILE *channel_open_input(void) {
    static char buffer[FRAME_DATA_MAX];
    FILE *stream = fopencookie(allocate(1, sizeof(Input)), "r",
                               (cookie_io_functions_t){.read = read_data, .close = close_input});
    if (!stream)
        channel_give_up();
    setvbuf(stream, buffer, _IOFBF, sizeof buffer);
    return stream;
}
