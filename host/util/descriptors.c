#include "util/descriptors.h"

#include <assert.h>
#include <sys/socket.h>

typedef union {
    struct cmsghdr header;
    char room[CMSG_SPACE(DESCRIPTORS_MAX * sizeof(int))];
} Rights;

static struct msghdr message_of(struct iovec *data, Rights *rights, size_t count) {
    assert(count <= DESCRIPTORS_MAX);
    return (struct msghdr){.msg_iov = data,
                           .msg_iovlen = 1,
                           .msg_control = count ? rights : nullptr,
                           .msg_controllen = count ? CMSG_LEN(count * sizeof(int)) : 0};
}

bool descriptors_send(int socket, const void *data, size_t length, const int *fds, size_t count,
                      int flags) {
    Rights rights = {.header = {CMSG_LEN(count * sizeof(int)), SOL_SOCKET, SCM_RIGHTS}};
    struct msghdr message = message_of(&(struct iovec){(void *)data, length}, &rights, count);
    memcpy(rights.room + CMSG_LEN(0), fds, count * sizeof(int));
    return sendmsg(socket, &message, flags | MSG_NOSIGNAL) == (ssize_t)length;
}

ssize_t descriptors_receive(int socket, void *data, size_t room, int *fds, size_t *count,
                            int flags) {
    Rights rights = {};
    struct msghdr message = message_of(&(struct iovec){data, room}, &rights, *count);
    ssize_t length = recvmsg(socket, &message, flags | MSG_CMSG_CLOEXEC);
    bool has_rights =
        length > 0 && CMSG_FIRSTHDR(&message) && rights.header.cmsg_type == SCM_RIGHTS;
    *count = has_rights ? (rights.header.cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0;
    memcpy(fds, rights.room + CMSG_LEN(0), *count * sizeof(int));
    return length;
}
