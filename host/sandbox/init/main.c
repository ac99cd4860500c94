#include "sandbox/init/init.h"

#include "request.h"

#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/socket.h>

static bool listen_on_loopback(const Buffer *payload, Error *error) {
    uint16_t port;
    if (payload->length != sizeof port)
        return fail(error, "bad request");
    memcpy(&port, payload->data, sizeof port);
    /* The proxy also takes the connections that network/tcp.c brings it through eth0. */
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(port),
                                  .sin_addr.s_addr =
                                      htonl(port == PROXY_PORT ? INADDR_ANY : INADDR_LOOPBACK)};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0)
        return fail_errno(error, "can't listen on port %u", port);
    if (port == PROXY_PORT)
        network_note_proxy();
    channel_send_descriptor(fd);
    return true;
}

static const struct {
    bool (*handle)(const Buffer *payload, Error *error);
    bool answered; /* by an empty FRAME_DONE; the others send their own, or get none */
    bool needs_pid_1;
} handlers[] = {
    [FRAME_ENTER] = {workspace_set, false, true},
    [FRAME_RUN] = {command_run, false, false},
    [FRAME_END_ALL] = {command_end_all, true, true},
    [FRAME_EXTRACT] = {transfer_extract, true, false},
    [FRAME_WRITE] = {transfer_write, true, false},
    [FRAME_READ] = {transfer_read, true, false},
    [FRAME_CHANGES] = {diff_workspace_send, true, false},
    [FRAME_LISTEN] = {listen_on_loopback, false, true},
    [FRAME_SET_USER] = {user_set, false, false},
    [FRAME_OWNERS] = {owners_apply, true, true},
    [FRAME_DIFF_ROOTFS] = {diff_rootfs_send, true, false},
    [FRAME_COPY_OUT] = {copy_out_send, true, false},
    [FRAME_COPY] = {diff_tree_send, true, false},
    [FRAME_SERVICE] = {service_report, true, true},
    [FRAME_PRIVATE] = {private_make, true, true},
    [FRAME_WATCH] = {watch_report, true, true},
    [FRAME_SET_ASIDE] = {set_aside_add, true, true},
    [FRAME_PUT_BACK] = {set_aside_put_back, true, true},
    [FRAME_SCRATCH] = {space_send_device, true, false},
    [FRAME_PEER] = {peer_add, true, true},
    [FRAME_FORWARD] = {forward_add, true, true},
    [FRAME_SEED] = {seed_send, true, false},
    [FRAME_CHANNELS] = {workers_prepare, false, true},
    [FRAME_CONNECT] = {command_relay, false, false},
    [FRAME_READ_TREE] = {transfer_read_tree, true, false},
    [FRAME_WRITE_TREE] = {transfer_write_tree, true, false},
    [FRAME_FORK_SEND] = {fork_send, true, false},
    [FRAME_FORK_APPLY] = {fork_apply, true, false},
};

FrameKind serve_request(void) {
    AUTO_BUFFER payload = {};
    Error error;
    FrameKind kind = channel_receive(&payload);
    if (kind >= LENGTH(handlers) || !handlers[kind].handle)
        return kind;
    bool handled = is_worker() && handlers[kind].needs_pid_1
                       ? fail(&error, "a channel can't make this request")
                       : handlers[kind].handle(&payload, &error);
    if ((handlers[kind].answered && !space_check(&error)) || !handled)
        channel_send_failure(&error);
    else if (handlers[kind].answered)
        channel_send(FRAME_DONE, nullptr, 0);
    set_file_access(AS_INIT);
    return kind;
}

int main(void) {
    /* Anywhere else, its kill(-1) would reach all of a user's processes. */
    if (getpid() != 1 || prctl(PR_SET_DUMPABLE, 0) < 0) {
        fputs("trialbox-init: this program is run by trialbox; see trialbox(1)\n", stderr);
        return HELPER_FAILED;
    }
    umask(022);
    network_prepare();
    space_prepare();
    command_prepare();
    for (;;) {
        command_wait_for_host();
        serve_request();
    }
}
