#include "util/blocking.h"

#include "util/fiber.h"

#include <semaphore.h>
#include <signal.h>
#include <sys/eventfd.h>

#define INTERRUPT SIGRTMIN
/* A signal that comes just before the system call does not end it, so it is sent again. */
#define INTERRUPT_PAUSE 10

/* There are as many as were ever busy at once, so no work waits behind work that has stalled. */
typedef struct Thread {
    pthread_t id;
    sem_t start;
    int done; /* an eventfd */
    BlockingWork work;
    void *context;
    Error *error;
    _Atomic bool result;
    struct Thread *next_idle;
} Thread;

static Thread *idle;

bool thread_start(pthread_t *thread, void *(*body)(void *), void *argument) {
    sigset_t blocked, before;
    sigfillset(&blocked);
    sigdelset(&blocked, INTERRUPT);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    errno = pthread_create(thread, nullptr, body, argument);
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    return !errno;
}

static void *serve(void *argument) {
    for (Thread *thread = argument;;) {
        if (sem_wait(&thread->start) < 0)
            continue;
        thread->result = thread->work(thread->context, thread->error);
        eventfd_write(thread->done, 1);
    }
    return nullptr;
}

static void do_nothing(int) {
}

/* A forked child has none of the threads. */
static void forget_threads(void) {
    idle = nullptr;
}

[[gnu::constructor]] static void prepare_for_forks(void) {
    pthread_atfork(nullptr, nullptr, forget_threads);
}

static Thread *add_thread(void) {
    Thread *thread = allocate(1, sizeof *thread);
    sigaction(INTERRUPT, &(struct sigaction){.sa_handler = do_nothing}, nullptr);
    sem_init(&thread->start, 0, 0);
    if ((thread->done = eventfd(0, EFD_CLOEXEC)) >= 0 && thread_start(&thread->id, serve, thread))
        return thread;
    close_descriptor(&thread->done);
    free(thread);
    return nullptr;
}

static bool run(BlockingWork work, void *context, const uint64_t *deadline, Error *error) {
    Thread *thread = !fiber_current() ? nullptr : idle ? idle : add_thread();
    if (!thread) /* also at the user's limit of threads, where late is better than never */
        return work(context, error);
    idle = thread->next_idle;
    thread->work = work;
    thread->context = context;
    thread->error = error;
    sem_post(&thread->start);
    for (struct pollfd done = {thread->done, POLLIN, 0}; !done.revents;) {
        bool due = deadline && (fiber_cancelled() || clock_now() >= *deadline);
        if (!fiber_poll(&done, 1,
                        due        ? clock_now() + INTERRUPT_PAUSE
                        : deadline ? *deadline
                                   : NEVER) &&
            due)
            pthread_kill(thread->id, INTERRUPT);
    }
    eventfd_read(thread->done, &(eventfd_t){});
    thread->next_idle = idle;
    idle = thread;
    return thread->result;
}

bool blocking_run(BlockingWork work, void *context, Error *error) {
    return run(work, context, nullptr, error);
}

bool blocking_run_until(BlockingWork work, void *context, uint64_t deadline, Error *error) {
    return run(work, context, &deadline, error);
}
