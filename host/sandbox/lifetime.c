/* Starting sandboxes in turn, and ending them. */
#include "sandbox/internal.h"
#include "site/trials.h"
#include "util/process.h"

#include <sys/socket.h>

/* Well within the second for which the helper keeps a waiting user's place. */
#define RETRY_PAUSE 100
/* Well beyond that second: see plan_retry. */
#define BACK_OFF_MAX (4 * SECOND)
#define CLEAN_UP_TIMEOUT (5 * SECOND)

typedef struct {
    pid_t keeper;
    int socket; /* open if the keeper was told to leave its cgroup for us to have removed */
} Ending;

/* Sandboxes that start together. The first stands in line for all. */
typedef struct {
    Sandbox **sandboxes;
    const SandboxSpec *specs;
    size_t count;
    uint64_t pause, back_off; /* before the next try; the most that chance last added to that */
} Group;

/* The sandboxes that wait for room. Only the first asks the helper again. */
static TAILQ_HEAD(, Sandbox) waiters = TAILQ_HEAD_INITIALIZER(waiters);
static Error shortage;                   /* what the helper last said it has no room for */
static size_t alive_count, ending_count; /* of keepers */
static uint64_t ended_count;             /* of keepers, so far */
static bool clean_up_owed;               /* a keeper has left its cgroup for the helper to remove */

static void wake_first_waiter(void) {
    const Sandbox *first = TAILQ_FIRST(&waiters);
    if (first && first->starter)
        fiber_wake(first->starter);
}

/* The helper removes unused cgroups before it lists trials. One whose keeper was killed takes a
 * moment to empty. */
static bool clean_up(void) {
    AUTO_RECORDS records = {};
    bool clear = records_read(&records, IGNORED);
    for (size_t i = 0; i < records.count; i++)
        clear =
            clear && (records.items[i].host != getpid() || records.items[i].state != SLOT_TAKEN);
    return clear;
}

/* Each start cleans up as well, so only the end of the last sandbox needs a call of the helper. */
static void clean_up_if_last(void) {
    uint64_t deadline = clock_now() + CLEAN_UP_TIMEOUT;
    while (clean_up_owed && !ending_count && !alive_count && clock_now() < deadline)
        if ((clean_up_owed = !clean_up()))
            fiber_wait(clock_now() + RETRY_PAUSE);
}

static void reap_keeper(void *argument) {
    AUTO_FREE Ending *ending = argument;
    if (process_wait(ending->keeper, NEVER) || ending->socket >= 0)
        clean_up_owed = true;
    close_descriptor(&ending->socket);
    ending_count--;
    ended_count++;
    wake_first_waiter();
    clean_up_if_last();
}

static void reap_in_background(Sandbox *sandbox) {
    Ending *ending = allocate(1, sizeof *ending);
    *ending = (Ending){sandbox->keeper, -1};
    if (alive_count &&
        send(sandbox->keeper_socket, &(char){KEEPER_END}, 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1) {
        ending->socket = sandbox->keeper_socket;
        sandbox->keeper_socket = -1;
    }
    ending_count++;
    fiber_start(reap_keeper, ending);
}

static void sandbox_free(Sandbox *owned) {
    AUTO_FREE Sandbox *sandbox = owned;
    alive_count -= sandbox->keeper != 0;
    if (sandbox->keeper && fiber_current())
        reap_in_background(sandbox);
    close_descriptor(&sandbox->keeper_socket);
    close_descriptor(&sandbox->init_socket);
    close_descriptor(&sandbox->passed);
    close_descriptor(&sandbox->channel_socket);
    ports_close(sandbox, 0);
    free(sandbox->ports);
    cpus_give_back(&sandbox->cpus);
    buffer_free(&sandbox->from_keeper);
    buffer_free(&sandbox->incoming);
    buffer_free(&sandbox->outgoing);
    buffer_free(&sandbox->peer_names);
    /* The end of a batch job would kill the keeper before it has removed its cgroup. */
    if (sandbox->keeper && !fiber_current() && site_is_in_job())
        process_wait(sandbox->keeper, NEVER);
}

void sandbox_close(Sandbox **sandbox_pointer) {
    Sandbox *sandbox = *sandbox_pointer;
    *sandbox_pointer = nullptr;
    if (sandbox && sandbox->whole)
        sandbox = channel_free(sandbox);
    if (!sandbox)
        return;
    if (!sandbox->closed)
        log_step("%s: closing the sandbox", sandbox->name);
    sandbox->closed = true;
    cancel_set_parent(&sandbox->cancel, nullptr);
    for (ConnectionKind kind = 0; kind < CONNECTION_COUNT; kind++)
        gateway_free(&sandbox->connections[kind]);
    if (sandbox->channel_count)
        sandbox_cancel(sandbox);
    else
        sandbox_free(sandbox);
}

/* Makes it as it was before the helper was called, and waits until its room is free. */
static void let_go(Sandbox *sandbox, bool has_started) {
    close_descriptor(&sandbox->keeper_socket);
    close_descriptor(&sandbox->init_socket);
    clean_up_owed |= process_wait(sandbox->keeper, NEVER) && has_started;
    sandbox->keeper = 0;
    alive_count--;
    buffer_free(&sandbox->from_keeper);
    cpus_give_back(&sandbox->cpus);
    CPU_ZERO(&sandbox->cpus);
}

/* Two groups that each got a part of the room must not do so again and again. Nor may each be kept
 * out by the place that the helper holds for the other. So they come back at random, and later
 * each time, which also bounds the work of starting sandboxes in vain. */
static void plan_retry(Group *group, bool got_some, uint64_t took) {
    uint64_t most = larger(BACK_OFF_MAX, smaller(32 * took, MINUTE));
    group->pause = RETRY_PAUSE;
    if (!got_some)
        return;
    group->back_off = smaller(2 * larger(group->back_off, RETRY_PAUSE), most);
    group->pause += arc4random_uniform((uint32_t)group->back_off);
}

/* A sandbox counts as alive for as long as it has a keeper. */
static CallOutcome try_start(Group *group, Error *error) {
    uint64_t began = clock_now(), ended_before = ended_count;
    CallOutcome outcome = CALL_STARTED;
    size_t tried = 0;
    for (; tried < group->count && outcome == CALL_STARTED; tried++) {
        Sandbox *sandbox = group->sandboxes[tried];
        alive_count++;
        sandbox->in_group = group->count > 1;
        outcome = keeper_call(sandbox, &group->specs[tried], error);
        alive_count -= !sandbox->keeper;
        if (outcome == CALL_STARTED && group->specs[tried].volumes.count &&
            !*sandbox->volume_loop &&
            !volumes_offer(&group->sandboxes[tried], group->count - tried, error))
            outcome = CALL_FAILED;
    }
    if (outcome != CALL_BUSY)
        return outcome;
    shortage = *error;
    for (size_t i = 0; i < tried; i++)
        shutdown(group->sandboxes[i]->keeper_socket, SHUT_WR);
    for (size_t i = 0; i < tried; i++)
        let_go(group->sandboxes[i], i + 1 < tried);
    /* Room that this program has given up meanwhile is worth another try soon. */
    plan_retry(group, tried > 1 && ended_count == ended_before, clock_now() - began);
    return outcome;
}

/* The room that it lacks may be held by the changes of a trial whose smaller sandbox is behind it
 * in line. So while the disk is full, the waiters take turns. */
static void go_to_back(Sandbox *sandbox) {
    fiber_wait(clock_now() + RETRY_PAUSE);
    TAILQ_REMOVE(&waiters, sandbox, in_line);
    TAILQ_INSERT_TAIL(&waiters, sandbox, in_line);
    if (TAILQ_FIRST(&waiters) != sandbox)
        wake_first_waiter();
}

void sandbox_print_wait(const char *reason) {
    fprintf(stderr, "trialbox: waiting for %s\n", reason);
}

static bool start_in_turn(Group *group, Error *error) {
    Sandbox *sandbox = group->sandboxes[0];
    const SandboxSpec *spec = group->specs;
    CallOutcome outcome = CALL_BUSY;
    if (TAILQ_EMPTY(&waiters) && !sandbox->cancel.cancelled &&
        (outcome = try_start(group, error)) != CALL_BUSY)
        return outcome == CALL_STARTED;
    sandbox->starter = fiber_current();
    if (spec->goes_first)
        TAILQ_INSERT_HEAD(&waiters, sandbox, in_line);
    else
        TAILQ_INSERT_TAIL(&waiters, sandbox, in_line);
    for (bool told = false; outcome == CALL_BUSY && !sandbox->cancel.cancelled; told = true) {
        if (spec->on_wait)
            spec->on_wait(shortage.text, spec->context);
        else if (!told)
            sandbox_print_wait(shortage.text);
        fiber_wait(TAILQ_FIRST(&waiters) == sandbox ? clock_now() + group->pause : NEVER);
        if (sandbox->cancel.cancelled || TAILQ_FIRST(&waiters) != sandbox)
            continue;
        outcome = try_start(group, error);
        if (outcome == CALL_BUSY && error->code == ENOSPC)
            go_to_back(sandbox);
    }
    TAILQ_REMOVE(&waiters, sandbox, in_line);
    sandbox->starter = nullptr;
    wake_first_waiter();
    clean_up_if_last();
    return sandbox->cancel.cancelled ? fail_code(error, ECANCELED, "cancelled")
                                     : outcome == CALL_STARTED;
}

/* The keeper ends the sandbox when its socket is shut, and whoever waits on init's is woken. */
static void on_cancel(void *context) {
    const Sandbox *sandbox = context;
    shutdown(sandbox->keeper_socket, SHUT_WR);
    shutdown(sandbox->init_socket, SHUT_RDWR);
    if (sandbox->starter)
        fiber_wake(sandbox->starter);
}

static bool prepare(Sandbox *sandbox, const SandboxSpec *spec, Error *error) {
    log_step("%s: the sandbox is up, with its workspace at %s", sandbox->name, spec->workdir);
    frame_queue(sandbox, FRAME_ENTER, spec->workdir, strlen(spec->workdir));
    if (!channels_prepare(sandbox, error))
        return false;
    if (spec->owners && spec->owners->length && !volumes_apply_other_owners(sandbox, spec, error))
        return fail_within(error, "can't give the image's files their owners");
    if (spec->user)
        sandbox_set_user(sandbox, spec->user);
    if (spec->reconnects && !ports_reserve(sandbox, spec->connections[CONNECTION_NETWORK], error))
        return false;
    for (ConnectionKind kind = 0; kind < CONNECTION_COUNT; kind++)
        if (spec->connections[kind] &&
            !sandbox_connect(sandbox, kind, spec->connections[kind], error))
            return false;
    return true;
}

static Sandbox *sandbox_new(const SandboxSpec *spec) {
    Sandbox *sandbox = allocate(1, sizeof *sandbox);
    *sandbox = (Sandbox){.name = spec->name ? spec->name : "sandbox",
                         .keeper_socket = -1,
                         .init_socket = -1,
                         .passed = -1,
                         .channel_socket = -1,
                         .disk_limit = spec->limits.of[DISK],
                         .root = spec->root,
                         .has_proxy = spec->reconnects ||
                                      json_get(spec->connections[CONNECTION_NETWORK], "allow"),
                         .cancel = {.on_cancel = on_cancel, .context = sandbox}};
    cancel_set_parent(&sandbox->cancel, spec->cancel);
    log_step("%s: starting a sandbox on %zu layers%s", sandbox->name, spec->layers->count,
             spec->root ? ", with root" : "");
    return sandbox;
}

bool sandbox_start_group(const SandboxSpec *specs, size_t count, Sandbox **sandboxes,
                         Error *error) {
    for (size_t i = 0; i < count; i++) {
        sandboxes[i] = sandbox_new(&specs[i]);
        if (count > 1 || sandboxes[i]->has_proxy)
            sandboxes[i]->address = (uint8_t)(NETWORK_FIRST + i);
    }
    Group group = {.sandboxes = sandboxes, .specs = specs, .count = count, .pause = RETRY_PAUSE};
    bool started =
        (count == 1 || keeper_check_group(specs, count, error)) && start_in_turn(&group, error);
    for (size_t i = 0; started && i < count; i++)
        started = prepare(sandboxes[i], &specs[i], error);
    started = started && volumes_seed(specs, sandboxes, count, error);
    for (size_t i = 0; !started && i < count; i++)
        sandbox_close(&sandboxes[i]);
    return started;
}

Sandbox *sandbox_start(const SandboxSpec *spec, Error *error) {
    Sandbox *sandbox;
    sandbox_start_group(spec, 1, &sandbox, error);
    return sandbox;
}

void sandbox_cancel(Sandbox *sandbox) {
    cancel_request(&sandbox->cancel);
}

bool sandbox_is_lost(const Sandbox *sandbox) {
    return sandbox->whole
               ? sandbox->init_gone || sandbox->whole->lost || sandbox->whole->cancel.cancelled
               : sandbox->lost;
}
