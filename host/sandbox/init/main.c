#include "sandbox/init/init.h"

#include "request.h"
#include "util/files.h"

#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/socket.h>

static bool listen_on_loopback(const Buffer *payload, Error *error) {
    uint16_t port;
    if (payload->length != sizeof port)
        return fail(error, "bad request");
    memcpy(&port, payload->data, sizeof port);
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    AUTO_CLOSE int fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 || listen(fd, 128) < 0)
        return fail_errno(error, "can't listen on port %u", port);
    channel_send_descriptor(fd);
    return true;
}

static bool enter_workspace(const Buffer *payload, Error *error) {
    (void)error;
    if (chdir(buffer_text(payload)) < 0)
        _exit(0);
    return true;
}

static const Handler handlers[] = {
    [FRAME_ENTER] = enter_workspace,
    [FRAME_RUN] = command_run,
    [FRAME_END_ALL] = command_end_all,
    [FRAME_PLANT] = transfer_extract,
    [FRAME_WRITE] = transfer_write,
    [FRAME_READ] = transfer_read,
    [FRAME_CHANGES] = diff_workspace_send,
    [FRAME_LISTEN] = listen_on_loopback,
    [FRAME_ACT] = user_set,
    [FRAME_OWNERS] = owners_apply,
    [FRAME_CAPTURE] = diff_rootfs_send,
    [FRAME_GATHER] = copy_out_send,
    [FRAME_SERVICE] = service_report,
    [FRAME_PRIVATE] = private_make,
};

static void send_failure(const Error *error) {
    AUTO_BUFFER payload = {0};
    buffer_add(&payload, &(uint8_t){error->code > 0 ? (uint8_t)error->code : 0}, 1);
    buffer_add_text(&payload, error->text);
    channel_send(FRAME_FAILED, payload.data, payload.length);
}

int main(void) {
    /* Anywhere else, its kill(-1) would reach all of a user's processes. */
    if (getpid() != 1 || prctl(PR_SET_DUMPABLE, 0) < 0) {
        fputs("trialbox-init: this program is run by trialbox; see trialbox(1)\n", stderr);
        return HELPER_FAILED;
    }
    umask(022);
    space_prepare();
    command_prepare();
    for (;;) {
        AUTO_BUFFER payload = {0};
        Error error;
        command_wait_for_host();
        FrameKind kind = channel_receive(&payload);
        if (kind < LENGTH(handlers) && handlers[kind] && !handlers[kind](&payload, &error))
            send_failure(&error);
        set_file_access(AS_INIT);
    }
}
