/* Starting sandboxes in turn, and ending them. */
#include "sandbox/internal.h"
#include "site/trials.h"
#include "util/process.h"

#include <sys/queue.h>
#include <sys/socket.h>

/* Well within the second for which the helper keeps a waiting user's place. */
#define RETRY_PAUSE 100
#define CLEAN_UP_TIMEOUT (5 * SECOND)

typedef struct Waiter {
    Fiber *fiber;
    TAILQ_ENTRY(Waiter) link;
} Waiter;

typedef struct {
    pid_t keeper;
    int socket; /* open if the keeper was told to leave its sweep to us */
} Ending;

/* Only the first of those who wait asks the helper again. */
static TAILQ_HEAD(, Waiter) waiters = TAILQ_HEAD_INITIALIZER(waiters);
static Error shortage;
static Sandbox *alive;
static size_t ending_count;
static bool cancelled, sweep_owed;

static void wake_first_waiter(void) {
    const Waiter *first = TAILQ_FIRST(&waiters);
    if (first && first->fiber)
        fiber_wake(first->fiber);
}

static void release(Sandbox *sandbox) {
    if ((*sandbox->previous = sandbox->next))
        sandbox->next->previous = sandbox->previous;
    close_descriptor(&sandbox->keeper_socket);
    close_descriptor(&sandbox->init_socket);
    close_descriptor(&sandbox->passed);
    for (size_t i = 0; i < sandbox->reserved_count; i++)
        close(sandbox->reserved[i].fd);
    free(sandbox->reserved);
    cpus_give_back(&sandbox->cpus);
    buffer_free(&sandbox->said);
    buffer_free(&sandbox->incoming);
    buffer_free(&sandbox->outgoing);
    free(sandbox);
}

/* Listing sweeps first. A cgroup whose keeper was killed takes a moment to empty. */
static bool sweep(void) {
    AUTO_RECORDS records = {0};
    bool clear = records_read(&records, &(Error){0});
    for (size_t i = 0; i < records.count; i++)
        clear =
            clear && (records.items[i].host != getpid() || records.items[i].state != SLOT_TAKEN);
    return clear;
}

/* A start sweeps too, so keepers that end among other sandboxes are spared a call of the helper. */
static void sweep_if_last(void) {
    uint64_t deadline = clock_now() + CLEAN_UP_TIMEOUT;
    while (sweep_owed && !ending_count && !alive && clock_now() < deadline)
        if ((sweep_owed = !sweep()))
            fiber_wait(clock_now() + RETRY_PAUSE);
}

static void reap_keeper(void *argument) {
    AUTO_FREE Ending *ending = argument;
    if (process_wait(ending->keeper, NEVER) || ending->socket >= 0)
        sweep_owed = true;
    close_descriptor(&ending->socket);
    ending_count--;
    wake_first_waiter();
    sweep_if_last();
}

static void end_behind(Sandbox *sandbox) {
    Ending *ending = allocate(1, sizeof *ending);
    *ending = (Ending){sandbox->keeper, -1};
    if ((alive != sandbox || sandbox->next) &&
        send(sandbox->keeper_socket, &(char){KEEPER_END}, 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1) {
        ending->socket = sandbox->keeper_socket;
        sandbox->keeper_socket = -1;
    }
    ending_count++;
    release(sandbox);
    fiber_start(reap_keeper, ending);
}

void sandbox_close(Sandbox **sandbox) {
    if (!*sandbox)
        return;
    pid_t keeper = (*sandbox)->keeper;
    bool behind = keeper && fiber_current();
    (behind ? end_behind : release)(*sandbox);
    *sandbox = NULL;
    if (keeper && !behind && site_is_in_job()) /* whose end would kill it before its sweep */
        process_wait(keeper, NEVER);
}

static CallOutcome try_start(const SandboxSpec *spec, Sandbox **started, Error *error) {
    Sandbox *sandbox = allocate(1, sizeof *sandbox);
    *sandbox = (Sandbox){
        .keeper_socket = -1, .init_socket = -1, .passed = -1, .next = alive, .previous = &alive};
    if (alive)
        alive->previous = &sandbox->next;
    alive = sandbox;
    CallOutcome outcome = keeper_call(sandbox, spec, error);
    if (outcome == CALL_BUSY) {
        shortage = *error;
        process_wait(sandbox->keeper, NEVER);
        sandbox->keeper = 0;
    }
    if (outcome == CALL_STARTED)
        frame_queue(sandbox, FRAME_ENTER, spec->workdir, strlen(spec->workdir));
    else
        sandbox_close(&sandbox);
    *started = sandbox;
    return outcome;
}

static Sandbox *start_in_turn(const SandboxSpec *spec, WaitNotice notice, void *context,
                              Error *error) {
    Sandbox *sandbox = NULL;
    bool asked = TAILQ_EMPTY(&waiters) && !cancelled;
    if (asked && try_start(spec, &sandbox, error) != CALL_BUSY)
        return sandbox;
    Waiter waiter = {.fiber = fiber_current()};
    TAILQ_INSERT_TAIL(&waiters, &waiter, link);
    while (!cancelled) {
        notice(shortage.text, context);
        fiber_wait(TAILQ_FIRST(&waiters) == &waiter ? clock_now() + RETRY_PAUSE : NEVER);
        if (!cancelled && TAILQ_FIRST(&waiters) == &waiter &&
            try_start(spec, &sandbox, error) != CALL_BUSY)
            break;
    }
    TAILQ_REMOVE(&waiters, &waiter, link);
    wake_first_waiter();
    sweep_if_last();
    if (cancelled)
        error_set(error, "cancelled");
    return sandbox;
}

Sandbox *sandbox_start(const SandboxSpec *spec, WaitNotice notice, void *context, Error *error) {
    Sandbox *sandbox = start_in_turn(spec, notice, context, error);
    if (sandbox && spec->owners && spec->owners->length &&
        !transfer_owners(sandbox, spec->owners, error)) {
        error_add_context(error, "can't give the image's files their owners");
        sandbox_close(&sandbox);
    }
    return sandbox;
}

void sandbox_cancel_all(void) {
    cancelled = true;
    for (const Sandbox *sandbox = alive; sandbox; sandbox = sandbox->next) {
        shutdown(sandbox->keeper_socket, SHUT_WR);
        shutdown(sandbox->init_socket, SHUT_RDWR);
    }
    wake_first_waiter();
}

bool sandbox_cancelled(void) {
    return cancelled;
}

bool sandbox_is_lost(const Sandbox *sandbox) {
    return sandbox->lost;
}
