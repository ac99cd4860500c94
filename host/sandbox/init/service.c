/* Commands in the background: how each ended, and the end of its output. */
#include "sandbox/init/init.h"

#include <netinet/in.h>
#include <sys/socket.h>

static struct {
    pid_t pid;
    int output, exit_code; /* `output` is 0 for none, as 0 is the host's socket */
    Buffer tail;
    size_t tail_max;
} services[SERVICES_MAX];

void tail_add(Buffer *tail, const char *data, size_t length, size_t size_max) {
    size_t kept = smaller(length, size_max);
    buffer_add(tail, data + length - kept, kept);
    buffer_drop_front(tail, tail->length - smaller(tail->length, size_max));
}

void service_register(const RunRequest *request, pid_t pid, int output) {
    uint32_t number = request->service;
    services[number].tail_max = smaller(request->output_max, SERVICE_TAIL_MAX);
    services[number].pid = pid;
    services[number].output = output;
    services[number].exit_code = 0;
    buffer_free(&services[number].tail);
}

void service_note_exit(pid_t pid, int exit_code) {
    for (size_t i = 0; i < SERVICES_MAX; i++) {
        if (services[i].pid == pid) {
            services[i].pid = 0;
            services[i].exit_code = exit_code;
        }
    }
}

/* A tail grows to twice its size before it is cut, so that short writes don't each move it. */
void service_note_output(int fd, const char *data, ssize_t length) {
    for (size_t i = 0; i < SERVICES_MAX; i++) {
        Buffer *tail = &services[i].tail;
        if (services[i].output != fd)
            continue;
        if (length > 0)
            buffer_add(tail, data, (size_t)length);
        else
            services[i].output = 0;
        if (tail->length > 2 * services[i].tail_max)
            buffer_drop_front(tail, tail->length - services[i].tail_max);
    }
}

static int connect_to(const void *address, socklen_t size, unsigned milliseconds) {
    int fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
    struct timeval timeout = {milliseconds / 1000, milliseconds % 1000 * 1000L};
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout) == 0 &&
        connect(fd, address, size) == 0)
        return fd;
    int cause = errno == EINPROGRESS ? ETIMEDOUT : errno;
    close_descriptor(&fd);
    errno = cause;
    return -1;
}

int loopback_connect(uint16_t port, unsigned milliseconds) {
    struct sockaddr_in old = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    struct sockaddr_in6 new = {
        .sin6_family = AF_INET6, .sin6_port = htons(port), .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int fd = connect_to(&old, sizeof old, milliseconds), cause = errno;
    if (fd < 0 && (fd = connect_to(&new, sizeof new, milliseconds)) < 0)
        errno = cause;
    return fd;
}

static bool is_listening(uint16_t port) {
    AUTO_CLOSE int fd = loopback_connect(port, 100);
    return fd >= 0;
}

bool service_report(const Buffer *payload, Error *error) {
    ServiceRequest request = {.service = SERVICES_MAX};
    if (payload->length == sizeof request)
        memcpy(&request, payload->data, sizeof request);
    if (request.service >= SERVICES_MAX)
        return fail(error, "bad request");
    if (CPU_COUNT(&request.cpus))
        starvation_watch(&request.cpus);
    const Buffer *tail = &services[request.service].tail;
    const Restarts *restarts = restarts_of(request.service);
    ServiceReply reply = {.exit_code = services[request.service].exit_code,
                          .running = services[request.service].pid != 0,
                          .listening = request.port && is_listening((uint16_t)request.port),
                          .failures = restarts ? restarts->failures : 0,
                          .pausing = restarts && restarts->pausing,
                          .starved = starvation_total()};
    channel_send(FRAME_DATA, &reply, sizeof reply);
    size_t wanted = smaller(request.tail, services[request.service].tail_max);
    for (size_t at = less_by(tail->length, wanted); at < tail->length; at += FRAME_DATA_MAX)
        channel_send(FRAME_DATA, tail->data + at, smaller(tail->length - at, FRAME_DATA_MAX));
    return true;
}
