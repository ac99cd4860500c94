/* Coroutines on one libevent loop. Each trial is a fiber, so the engine's C and a plugin's Lua both
 * read as straight lines. Only the waits here, and what is built on them, let another fiber run.
 * Outside fiber_run they simply block, so a command with one sandbox needs no loop. */
#pragma once

#include "util/amounts.h"
#include "util/cancel.h"
#include "util/error.h"

#include <poll.h>

#define NEVER UINT64_MAX
#define FIBER_POLL_MAX 4

typedef struct Fiber Fiber;
typedef void (*FiberBody)(void *argument);

/* All in milliseconds. Within fiber_run, clock_now stands still while this program is stalled: when
 * it is stopped, as by Ctrl-Z, or can't turn its loop for the machine's sake. So no deadline passes
 * that it had no chance to meet. */
uint64_t clock_now(void);
uint64_t clock_real(void);    /* never stands still, and never steps */
uint64_t clock_stalled(void); /* the difference */
uint64_t fiber_clock(void);   /* the CPU time that the current fiber has had */

/* Runs `body` as the first fiber, and returns when every fiber has ended. */
void fiber_run(FiberBody body, void *argument);
/* The new fiber first runs when this one waits. */
void fiber_start(FiberBody body, void *argument);
Fiber *fiber_current(void);
/* One pointer for each fiber, and one for outside them: the call into Lua that it is making. */
void *fiber_local(void);
void fiber_set_local(void *value);
/* Ends the fiber's present or next wait early. Waits must therefore sit in loops. */
void fiber_wake(Fiber *fiber);
/* From now on the token, which may be nullptr, cancels the current fiber: that wakes it, and makes
 * fiber_cancelled true. Returns the token that did so before. */
CancelToken *fiber_set_token(CancelToken *token);
bool fiber_cancelled(void);

/* Waits for a descriptor, the deadline or a wake. Returns whether a descriptor is ready. */
bool fiber_poll(struct pollfd *fds, size_t count, uint64_t deadline);
void fiber_wait(uint64_t deadline);
