#include "rootfs/image/unpacker.h"

#include "util/fiber.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>

#define PIPE_SIZE (1 << 20)

bool read_program(const Program *program, int input, StreamReader read, void *context,
                  Error *error) {
    int ends[2];
    pid_t pid;
    AUTO_CLOSE int errors = memfd_create("trialbox", MFD_CLOEXEC);
    if (errors < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(error, "can't run %s", program->argv[0]);
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_SIZE);
    AUTO_FCLOSE FILE *stream = fdopen(ends[0], "r");
    bool started = stream && process_start(program, (int[]){input, ends[1], errors}, &pid, error);
    close(ends[1]);
    if (!started)
        return false;
    bool taken = read(stream, context, error);
    close_file(&stream);
    int status = process_wait(pid, NEVER);
    char message[1024] = "";
    bool silent = pread(errors, message, sizeof message - 1, 0) <= 0;
    /* A reader that gave up has closed the pipe, and its own error is then the cause. */
    if (!taken && (silent || status == 128 + SIGPIPE))
        return false;
    return process_check(program, status, message, error) && taken;
}
