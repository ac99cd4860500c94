/* What a host could say to init. Each input gets the whole of init, as pid 1 of a new namespace, on
 * an empty root and with no privilege. It must end in order, and say nothing but frames. */
#include "jail.h"
#include "request.h"
#include "sandbox/init/init.h"
#include "util/files.h"

#include <errno.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define NOBODY 65534

int init_main(void);

/* From the linker: the bounds of libFuzzer's counters, and the two sides of --wrap=_exit. */
extern char counters[], counters_end[];
[[noreturn]] void really_exit(int status) __asm__("__real__exit");
[[noreturn]] void hand_back_coverage(int status) __asm__("__wrap__exit");

static char *coverage;

/* Without the sanitizer's memcpy, which would take the counters for one overrun array. */
__attribute__((no_sanitize("address", "coverage"))) static void merge(volatile char *to,
                                                                      const volatile char *from) {
    for (ptrdiff_t i = 0; i < counters_end - counters; i++)
        if (from[i])
            to[i] = from[i];
}

void hand_back_coverage(int status) {
    merge(coverage, counters);
    really_exit(status);
}

/* An input can't carry a descriptor, so a socket with its next frame's payload stands for one. Each
 * "@" in that ends a message that brings an open file. */
int receive_file(void) __asm__("__wrap_channel_receive_descriptor");

int receive_file(void) {
    AUTO_BUFFER payload = {};
    channel_receive(&payload);
    int ends[2];
    REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, ends) == 0);
    AUTO_CLOSE int file = open("/w/d/f", O_RDONLY | O_NONBLOCK);
    for (size_t at = 0, length; at < payload.length; at += length) {
        const char *part = payload.data + at, *mark = memchr(part, '@', payload.length - at);
        length = mark ? (size_t)(mark + 1 - part) : payload.length - at;
        descriptor_send(ends[1], part, length, mark ? file : -1);
    }
    close(ends[1]);
    return ends[0];
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    coverage = mmap(nullptr, (size_t)(counters_end - counters), PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    REQUIRE(coverage != MAP_FAILED && unshare(CLONE_NEWNET) == 0);
    return 0;
}

/* The descriptor gets the folder above it. */
static void make_folder(const char *path, const char *text, int descriptor) {
    REQUIRE(mkdir(path, 0755) == 0 && chdir(path) == 0 && mkdir("d", 0755) == 0);
    AUTO_CLOSE int file = open("d/f", O_WRONLY | O_CREAT, 0644);
    REQUIRE(write_all(file, text, strlen(text)) && symlink(text, "l") == 0);
    AUTO_CLOSE int folder = open("..", FOLDER_FLAGS);
    REQUIRE(dup2(folder, descriptor) == descriptor);
}

[[noreturn]] static void become_init(int host) {
    REQUIRE(dup2(host, 0) == 0 && close_range(3, ~0U, 0) == 0);
    REQUIRE(dup2(0, INIT_UPPER_FD) >= 0 && dup2(0, INIT_LOWER_FD) >= 0);
    enter_jail();
    REQUIRE(syscall(SYS_setuid, NOBODY) == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    REQUIRE(mkdir("/lower", 0755) == 0);
    make_folder("/w", "new", INIT_UPPER_FD);
    make_folder("/lower/" LAYER_TREE, "old", INIT_LOWER_FD);
    REQUIRE(mkdir("/run", 0755) == 0 && mkdir("/run/trialbox", 0755) == 0);
    _exit(init_main());
}

static void check_frames(int init) {
    static char payload[FRAME_DATA_MAX];
    for (FrameHeader header; read_exactly(init, &header, sizeof header);) {
        REQUIRE(header.kind >= FRAME_DATA && header.kind <= FRAME_FAILED);
        REQUIRE(header.length <= FRAME_DATA_MAX && read_exactly(init, payload, header.length));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    int ends[2], status;
    memset(coverage, 0, (size_t)(counters_end - counters));
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    REQUIRE(write_all(ends[0], data, size) && shutdown(ends[0], SHUT_WR) == 0);
    pid_t init = (pid_t)syscall(SYS_clone, CLONE_NEWPID | SIGCHLD, 0, 0, 0, 0);
    REQUIRE(init >= 0);
    if (init == 0)
        become_init(ends[1]);
    close(ends[1]);
    check_frames(ends[0]);
    close(ends[0]);
    REQUIRE(TEMP_FAILURE_RETRY(waitpid(init, &status, 0)) == init && status == 0);
    merge(counters, coverage);
    return 0;
}
