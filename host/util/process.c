#include "util/process.h"

#include "util/fiber.h"
#include "util/files.h"

#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

bool process_start(const Program *program, const int stdio[3], pid_t *pid, Error *error) {
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawn_file_actions_init(&actions);
    for (int fd = 0; fd < 3; fd++) {
        if (stdio[fd] < 0)
            posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
        else
            posix_spawn_file_actions_adddup2(&actions, stdio[fd], fd);
    }
    if (program->folder)
        posix_spawn_file_actions_addchdir_np(&actions, program->folder);
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigaddset(&signals, SIGPIPE);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, (short)(POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                                  (program->own_group ? POSIX_SPAWN_SETSID : 0)));
    errno = posix_spawnp(pid, program->argv[0], &actions, &attributes, (char *const *)program->argv,
                         program->environment ? program->environment : environ);
    bool started = !errno || fail_errno(error, "can't run %s", program->argv[0]);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return started;
}

int process_wait(pid_t pid, uint64_t deadline) {
    AUTO_CLOSE int handle = pidfd_open(pid, 0);
    struct pollfd ended = {handle, POLLIN, 0};
    for (bool killed = false; handle >= 0 && !ended.revents;) {
        bool due = !killed && fiber_cancelled();
        if (!fiber_poll(&ended, 1,
                        killed ? NEVER
                        : due  ? 0
                               : deadline) &&
            !killed && (due || clock_now() >= deadline)) {
            kill(getpgid(pid) == pid ? -pid : pid, SIGKILL);
            killed = true;
        }
    }
    int status = 0;
    while (waitpid(pid, &status, 0) < 0)
        if (errno != EINTR)
            return 125;
    return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

static bool read_back(int fd, Buffer *out, Error *error) {
    return lseek(fd, 0, SEEK_SET) == 0 && file_read_descriptor(fd, PROCESS_OUTPUT_MAX, out, error);
}

/* Files in memory stand in for pipes, so nothing can block. */
bool process_capture(const Program *program, const Buffer *input, uint64_t deadline,
                     ProcessResult *result, Error *error) {
    AUTO_CLOSE int in = memfd_create("trialbox", MFD_CLOEXEC);
    AUTO_CLOSE int out = memfd_create("trialbox", MFD_CLOEXEC);
    AUTO_CLOSE int errors = memfd_create("trialbox", MFD_CLOEXEC);
    pid_t pid;
    if (in < 0 || out < 0 || errors < 0 ||
        (input && (!write_all(in, input->data, input->length) || lseek(in, 0, SEEK_SET) < 0)))
        return fail_errno(error, "can't run %s", program->argv[0]);
    if (!process_start(program, (int[]){in, out, errors}, &pid, error))
        return false;
    result->status = process_wait(pid, deadline);
    return (read_back(out, &result->output, error) && read_back(errors, &result->errors, error)) ||
           fail_within(error, "the output of %s", program->argv[0]);
}

void process_result_free(ProcessResult *result) {
    buffer_free(&result->output);
    buffer_free(&result->errors);
}

bool process_check(const Program *program, int status, const char *errors, Error *error) {
    size_t length = strlen(errors);
    while (length && errors[length - 1] == '\n')
        length--;
    if (status && length)
        return fail(error, "%.*s", (int)length, errors);
    return !status || fail(error, "%s ended with status %d", program->argv[0], status);
}

bool process_run(const Program *program, const Buffer *input, Buffer *output, Error *error) {
    AUTO(process_result_free) ProcessResult result = {};
    uint64_t deadline = program->timeout ? clock_now() + program->timeout : NEVER;
    if (!process_capture(program, input, deadline, &result, error))
        return false;
    if (!process_check(program, result.status, buffer_text(&result.errors), error))
        return false;
    if (output)
        buffer_add(output, buffer_text(&result.output), result.output.length);
    return true;
}
