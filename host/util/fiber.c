#include "util/fiber.h"

#include <assert.h>
#include <event2/event.h>
#include <limits.h>
#include <pthread.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#define LEAVING(saved, stack, size) __sanitizer_start_switch_fiber(saved, stack, size)
#define ARRIVED(saved, stack, size) __sanitizer_finish_switch_fiber(saved, stack, size)
#define FORGET_FRAMES(stack) __asan_unpoison_memory_region(stack, STACK_SIZE)
#else
#define FORGET_FRAMES(stack) ((void)(stack))
#define LEAVING(saved, stack, size) ((void)(saved), (void)(stack), (void)(size))
#define ARRIVED(saved, stack, size) ((void)(saved), (void)(stack), (void)(size))
#endif

/* Address space only: a page costs memory once it is touched. Lua's 200 nested C calls fit. */
#define STACK_SIZE ((size_t)4 << 20)
#define GUARD_SIZE ((size_t)64 << 10)
/* A new stack costs more than most requests to `serve` do, so a few are kept for later fibers. */
#define SPARE_STACKS_MAX 4

/* The loop reads the clock at least once a beat. A gap of several, in which the program did not
 * compute, is a stall. */
#define BEAT 100
#define LONGEST_GAP 300

struct Fiber {
    ucontext_t context;
    char *stack;
    struct event *wake;
    FiberBody body;
    void *argument, *local;
    CancelToken cancel;
    uint64_t cpu_time_of_others; /* in microseconds */
    bool ended;
};

/* Other threads have no loop, so there the waits simply block. */
static _Thread_local struct {
    struct event_base *events;
    ucontext_t context;
    const void *stack;
    size_t stack_size;
    Fiber *current;
    void *local;
    size_t fiber_count;
    char *spare_stacks[SPARE_STACKS_MAX];
    size_t spare_count;
} loop;

static struct {
    pthread_mutex_t lock;
    uint64_t last_read; /* 0 outside fiber_run */
    uint64_t cpu_time;  /* as it was then */
    uint64_t total;
} stalls = {.lock = PTHREAD_MUTEX_INITIALIZER};

static uint64_t microseconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * 1000000 + (uint64_t)time.tv_nsec / 1000;
}

uint64_t clock_real(void) {
    return microseconds_on(CLOCK_MONOTONIC) / 1000;
}

static uint64_t read_clock(uint64_t *stalled) {
    pthread_mutex_lock(&stalls.lock);
    uint64_t now = clock_real(), gap = now - stalls.last_read;
    if (stalls.last_read && gap >= BEAT / 2) {
        uint64_t cpu_time = microseconds_on(CLOCK_PROCESS_CPUTIME_ID) / 1000;
        uint64_t idle = less_by(gap, cpu_time - stalls.cpu_time);
        /* A reading in the first half of a beat is not noted, and the clock must not go back. */
        stalls.total += idle > LONGEST_GAP ? idle - BEAT / 2 : 0;
        stalls.last_read = now;
        stalls.cpu_time = cpu_time;
    }
    *stalled = stalls.total;
    pthread_mutex_unlock(&stalls.lock);
    return now - *stalled;
}

uint64_t clock_now(void) {
    return read_clock(&(uint64_t){});
}

uint64_t clock_stalled(void) {
    uint64_t stalled;
    read_clock(&stalled);
    return stalled;
}

static void watch_for_stalls(bool wanted) {
    pthread_mutex_lock(&stalls.lock);
    stalls.last_read = wanted ? clock_real() : 0;
    pthread_mutex_unlock(&stalls.lock);
}

static void beat(evutil_socket_t, short, void *) {
    clock_now();
}

uint64_t fiber_clock(void) {
    uint64_t others = loop.current ? loop.current->cpu_time_of_others : 0;
    return (microseconds_on(CLOCK_THREAD_CPUTIME_ID) - others) / 1000;
}

static void resume(evutil_socket_t, short, void *argument) {
    Fiber *fiber = loop.current = argument;
    void *saved = nullptr;
    LEAVING(&saved, fiber->stack, STACK_SIZE);
    swapcontext(&loop.context, &fiber->context);
    ARRIVED(saved, nullptr, nullptr);
    loop.current = nullptr;
    if (!fiber->ended)
        return;
    event_free(fiber->wake);
    FORGET_FRAMES(fiber->stack);
    if (loop.spare_count < SPARE_STACKS_MAX)
        loop.spare_stacks[loop.spare_count++] = fiber->stack;
    else
        munmap(fiber->stack, STACK_SIZE);
    free(fiber);
    if (--loop.fiber_count == 0)
        event_base_loopbreak(loop.events);
}

static void suspend(void) {
    void *saved = nullptr;
    LEAVING(loop.current->ended ? nullptr : &saved, loop.stack, loop.stack_size);
    swapcontext(&loop.current->context, &loop.context);
    ARRIVED(saved, nullptr, nullptr);
}

static void enter(void) {
    ARRIVED(nullptr, &loop.stack, &loop.stack_size);
    loop.current->body(loop.current->argument);
    fiber_set_token(nullptr);
    loop.current->ended = true;
    suspend();
}

static void require(bool ok) {
    if (!ok) {
        perror("trialbox: can't set up the event loop");
        _exit(125);
    }
}

static char *make_stack(void) {
    char *stack = mmap(nullptr, STACK_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    require(stack != MAP_FAILED && mprotect(stack, GUARD_SIZE, PROT_NONE) == 0);
    madvise(stack, STACK_SIZE, MADV_NOHUGEPAGE);
    return stack;
}

void fiber_start(FiberBody body, void *argument) {
    Fiber *fiber = allocate(1, sizeof *fiber);
    fiber->body = body;
    fiber->argument = argument;
    fiber->stack = loop.spare_count ? loop.spare_stacks[--loop.spare_count] : make_stack();
    fiber->wake = event_new(loop.events, -1, 0, resume, fiber);
    require(fiber->wake && getcontext(&fiber->context) == 0);
    fiber->context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = STACK_SIZE};
    makecontext(&fiber->context, enter, 0);
    loop.fiber_count++;
    fiber_wake(fiber);
}

void fiber_run(FiberBody body, void *argument) {
    struct event_config *config = event_config_new();
    require(config && event_config_set_flag(config, EVENT_BASE_FLAG_NO_CACHE_TIME |
                                                        EVENT_BASE_FLAG_PRECISE_TIMER) == 0);
    loop.events = event_base_new_with_config(config);
    event_config_free(config);
    require(loop.events);
    fiber_start(body, argument);
    struct event *beats = event_new(loop.events, -1, EV_PERSIST, beat, nullptr);
    require(beats && event_add(beats, &(struct timeval){.tv_usec = BEAT * 1000L}) == 0);
    watch_for_stalls(true);
    event_base_loop(loop.events, 0);
    watch_for_stalls(false);
    event_free(beats);
    event_base_free(loop.events);
    loop.events = nullptr;
}

Fiber *fiber_current(void) {
    return loop.current;
}

void *fiber_local(void) {
    return loop.current ? loop.current->local : loop.local;
}

void fiber_set_local(void *value) {
    *(loop.current ? &loop.current->local : &loop.local) = value;
}

void fiber_wake(Fiber *fiber) {
    event_active(fiber->wake, EV_TIMEOUT, 0);
}

static void wake_on_cancel(void *fiber) {
    fiber_wake(fiber);
}

CancelToken *fiber_set_token(CancelToken *token) {
    Fiber *fiber = loop.current;
    if (!fiber)
        return nullptr;
    CancelToken *before = fiber->cancel.parent;
    cancel_set_parent(&fiber->cancel, nullptr);
    fiber->cancel = (CancelToken){.on_cancel = wake_on_cancel, .context = fiber};
    cancel_set_parent(&fiber->cancel, token);
    return before;
}

bool fiber_cancelled(void) {
    return loop.current && loop.current->cancel.cancelled;
}

static void wake_on_event(evutil_socket_t, short, void *fiber) {
    fiber_wake(fiber);
}

static void wait_in_loop(const struct pollfd *fds, size_t count, int timeout) {
    struct event *events[FIBER_POLL_MAX + 1] = {nullptr};
    for (size_t i = 0; i < count; i++) {
        if (fds[i].fd < 0)
            continue;
        short what = (short)((fds[i].events & POLLIN ? EV_READ : 0) |
                             (fds[i].events & POLLOUT ? EV_WRITE : 0) |
                             (fds[i].events & POLLRDHUP ? EV_CLOSED : 0));
        events[i] = event_new(loop.events, fds[i].fd, what, wake_on_event, loop.current);
        require(events[i] && event_add(events[i], nullptr) == 0);
    }
    if (timeout >= 0) {
        events[count] = evtimer_new(loop.events, wake_on_event, loop.current);
        struct timeval time = {timeout / 1000, timeout % 1000 * 1000L};
        require(events[count] && event_add(events[count], &time) == 0);
    }
    suspend();
    for (size_t i = 0; i <= count; i++)
        if (events[i])
            event_free(events[i]);
}

bool fiber_poll(struct pollfd *fds, size_t count, uint64_t deadline) {
    assert(count <= FIBER_POLL_MAX);
    uint64_t now = clock_now();
    int timeout = deadline == NEVER ? -1
                  : deadline < now  ? 0
                                    : (int)smaller(deadline - now, INT_MAX);
    if (loop.current) {
        uint64_t before = microseconds_on(CLOCK_THREAD_CPUTIME_ID);
        wait_in_loop(fds, count, timeout);
        loop.current->cpu_time_of_others += microseconds_on(CLOCK_THREAD_CPUTIME_ID) - before;
        timeout = 0;
    }
    for (size_t i = 0; i < count; i++)
        fds[i].revents = 0;
    return (count || timeout) && poll(fds, count, timeout) > 0;
}

void fiber_wait(uint64_t deadline) {
    fiber_poll(nullptr, 0, deadline);
}
