/* `trialbox serve`: readies this process to be its client's child. */
#include "cli/command.h"
#include "run/run.h"
#include "run/serve/server.h"
#include "util/console.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>

/* What the client's terminal sends is the client's to handle, unless a person types the lines. */
static int take_signals(int input) {
    sigset_t endings, blocked;
    sigemptyset(&endings);
    sigaddset(&endings, SIGTERM);
    sigaddset(&endings, SIGHUP);
    blocked = endings;
    sigaddset(&blocked, SIGINT);
    sigaddset(&blocked, SIGQUIT);
    sigprocmask(SIG_BLOCK, &blocked, nullptr);
    signal(SIGPIPE, SIG_IGN);
    if (!isatty(input))
        setsid();
    return signalfd(-1, isatty(input) ? &blocked : &endings, SFD_CLOEXEC);
}

bool cli_serve(const Arguments *, Error *error) {
    /* The end of the input does not tell of the client's, if a child of its has the pipe too. */
    pid_t parent = getppid();
    AUTO_CLOSE int client = pidfd_open(parent, 0);
    if (getppid() != parent)
        return true;
    /* Lua and other programs must not get at the protocol. */
    AUTO_CLOSE int input = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    AUTO_CLOSE int output = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0);
    AUTO_CLOSE int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    AUTO_CLOSE int signals = take_signals(input);
    if (input < 0 || output < 0 || signals < 0 || dup2(nothing, STDIN_FILENO) < 0 ||
        dup2(STDERR_FILENO, STDOUT_FILENO) < 0)
        return fail_errno(error, "can't take over standard input and output");
    int input_flags = fcntl(input, F_GETFL), output_flags = fcntl(output, F_GETFL);
    fcntl(input, F_SETFL, input_flags | O_NONBLOCK);
    fcntl(output, F_SETFL, output_flags | O_NONBLOCK);
    room_for_jobs();
    console_start();
    bool has_client = serve(input, output, (int[]){client, signals});
    fcntl(input, F_SETFL, input_flags);
    fcntl(output, F_SETFL, output_flags);
    if (!has_client) /* standard error may never be read */
        _exit(0);
    console_finish();
    return true;
}
