/* Runs in a trial, and prints each call that the filter let through. The arguments are such that
 * the kernel would do nothing with them. With an argument, it makes a call of a foreign ABI. */
#include <errno.h>
#include <netinet/in.h>
#include <sched.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define CALL(name, ...) {#name "(" #__VA_ARGS__ ")", SYS_##name, {__VA_ARGS__}, ENOSYS}

static const struct {
    const char *name;
    long number, arguments[3];
    int answer;
} calls[] = {
    CALL(mount, 0),
    CALL(umount2, 0),
    CALL(fsopen, 0),
    CALL(open_tree, -1),
    CALL(move_mount, -1),
    CALL(pivot_root, 0),
    CALL(setns, -1),
    CALL(clone3, 0),
    CALL(clone, CLONE_NEWUSER | CLONE_FS),
    CALL(unshare, CLONE_NEWUSER | 1),
    CALL(unshare, CLONE_NEWNET | 1),
    CALL(keyctl, -1),
    CALL(add_key, 0),
    CALL(request_key, 0),
    CALL(bpf, -1),
    CALL(perf_event_open, 0),
    CALL(io_uring_setup, 0),
    CALL(userfaultfd, -1),
    CALL(open_by_handle_at, -1),
    CALL(syslog, -1),
    CALL(pidfd_getfd, -1),
    CALL(socket, AF_INET, SOCK_DCCP),
    CALL(socket, AF_INET6, SOCK_SEQPACKET),
    CALL(socket, AF_INET, SOCK_STREAM, IPPROTO_SCTP),
    CALL(socket, AF_NETLINK, SOCK_RAW, 12),
    {"vsock", SYS_socket, {AF_VSOCK, -1}, EAFNOSUPPORT},
    {"packet socket", SYS_socket, {AF_PACKET, -1}, EAFNOSUPPORT},
};

int main(int argc, char **argv) {
    (void)argv;
#ifdef __x86_64__
    long i386_getpid = 20;
    if (argc > 1)
        __asm__ volatile("int $0x80" : "+a"(i386_getpid));
#endif
    for (size_t i = 0; argc == 1 && i < sizeof calls / sizeof *calls; i++) {
        const long *with = calls[i].arguments;
        if (syscall(calls[i].number, with[0], with[1], with[2], 0L, 0L) >= 0 ||
            errno != calls[i].answer)
            puts(calls[i].name);
    }
    puts("done");
    return 0;
}
