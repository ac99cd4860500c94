/* Channels: further handles of a sandbox. Each request on one has a new socket, whose other end
 * goes to a process that init starts for it (init/workers.c). */
#include "gateway/protocol.h"
#include "sandbox/internal.h"

#include <sys/socket.h>

/* The kernel limits a user's descriptors in flight, and tells nobody when there is room again. */
#define RETRY_PAUSE 10

bool channels_prepare(Sandbox *sandbox, Error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "can't make a socket");
    sandbox->channel_socket = ends[0];
    AUTO_CLOSE int far = ends[1];
    frame_queue(sandbox, FRAME_CHANNELS, nullptr, 0);
    /* If the sandbox has ended already, the first request says so. */
    frame_send_descriptor(sandbox, far, IGNORED);
    return true;
}

static void on_cancel(void *context) {
    const Sandbox *channel = context;
    shutdown(channel->init_socket, SHUT_RDWR);
}

Sandbox *sandbox_open_channel(Sandbox *sandbox, Error *error) {
    Sandbox *whole = sandbox->whole ? sandbox->whole : sandbox;
    if (sandbox->cancel.cancelled)
        return error_set_code(error, ECANCELED, "cancelled"), nullptr;
    Sandbox *channel = allocate(1, sizeof *channel);
    *channel = (Sandbox){.name = copy_text(whole->name),
                         .whole = whole,
                         .init_socket = -1,
                         .far_end = -1,
                         .passed = -1,
                         .disk_limit = whole->disk_limit,
                         .root = whole->root,
                         .user = sandbox->user,
                         .has_user = sandbox->has_user,
                         .has_run = true,
                         .cpus = whole->cpus,
                         .cancel = {.on_cancel = on_cancel, .context = channel}};
    cancel_set_parent(&channel->cancel, &sandbox->cancel);
    whole->channel_count++;
    return channel;
}

static void hang_up(Sandbox *channel) {
    close_descriptor(&channel->init_socket);
    close_descriptor(&channel->far_end);
    buffer_free(&channel->incoming);
    buffer_free(&channel->outgoing);
    channel->consumed = 0;
}

void channel_begin_request(Sandbox *channel) {
    int ends[2] = {-1, -1};
    hang_up(channel);
    channel->socket_errno =
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 ? errno : 0;
    channel->init_socket = ends[0];
    channel->far_end = ends[1];
    channel->lost = channel->init_gone;
    channel->worker_killed = false;
    if (channel->has_user)
        frame_queue(channel, FRAME_SET_USER, &channel->user, sizeof channel->user);
}

bool channel_hand_over(Sandbox *channel, Error *error) {
    if ((errno = channel->socket_errno))
        return fail_errno(error, "can't make a socket");
    for (uint64_t deadline = clock_now() + REQUEST_TIMEOUT; channel->far_end >= 0;) {
        if (wire_send_descriptors(channel->whole->channel_socket, &channel->far_end, 1))
            close_descriptor(&channel->far_end);
        else if ((channel->init_gone = errno == EPIPE || errno == ECONNRESET))
            return frame_lose(channel, INIT_GONE_TEXT, error);
        else if (clock_now() >= deadline || channel->cancel.cancelled)
            return frame_lose(channel, "the sandbox no longer answers", error);
        else
            fiber_wait(clock_now() + RETRY_PAUSE);
    }
    return true;
}

Sandbox *channel_free(Sandbox *channel) {
    Sandbox *whole = channel->whole;
    cancel_request(&channel->cancel);
    while (!LIST_EMPTY(&channel->cancel.children))
        cancel_set_parent(LIST_FIRST(&channel->cancel.children), nullptr);
    cancel_set_parent(&channel->cancel, nullptr);
    hang_up(channel);
    free((char *)channel->name);
    free(channel);
    return --whole->channel_count == 0 && whole->closed ? whole : nullptr;
}
