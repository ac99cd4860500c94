#include "util/interrupt.h"

#include "util/fiber.h"
#include "util/files.h"

#include <signal.h>
#include <sys/wait.h>

#define CHILDREN_TIMEOUT 3000
#define CHILDREN_PAUSE 10

static const int endings[] = {SIGHUP, SIGINT, SIGTERM};
static bool enabled;

static void end_by(int number) {
    sigset_t none;
    sigemptyset(&none);
    signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    raise(number);
}

/* A signal often comes twice, to the process and to its group, so the sweep ignores them. */
static void start_sweep(int number) {
    char digits[] = {(char)('0' + number / 10), (char)('0' + number % 10), '\0'};
    for (size_t i = 0; i < LENGTH(endings); i++)
        signal(endings[i], SIG_IGN);
    if (file_draft)
        unlink(file_draft);
    execve("/proc/self/exe", (char *const *)ARGV("trialbox", "worker", "sweep", digits), environ);
    end_by(number);
}

void interrupt_enable(void) {
    enabled = true;
}

void interrupt_expect_drafts(void) {
    struct sigaction before;
    for (size_t i = 0; enabled && i < LENGTH(endings); i++)
        if (sigaction(endings[i], nullptr, &before) == 0 && before.sa_handler == SIG_DFL)
            signal(endings[i], start_sweep);
}

void interrupt_finish(int number, void (*sweep)(void)) {
    uint64_t deadline = clock_real() + CHILDREN_TIMEOUT;
    for (pid_t ended; (ended = waitpid(-1, nullptr, WNOHANG)) >= 0 && clock_real() < deadline;)
        poll(nullptr, 0, ended ? 0 : CHILDREN_PAUSE);
    sweep();
    end_by(number);
    _exit(128 + number);
}
