/* Work that may block, such as a write to a disk. It runs on a thread while its fiber waits, and
 * other fibers go on. Outside a fiber it is simply called.
 *
 * The work may use whatever only the waiting fiber would use, its sandbox included, but never Lua
 * or anything that fibers share and change. */
#pragma once

#include "util/error.h"

#include <pthread.h>

typedef bool (*BlockingWork)(void *context, Error *error);

bool blocking_run(BlockingWork work, void *context, Error *error);
/* The same, but past the deadline or once the fiber is cancelled, a system call in which the work
 * waits fails with EINTR. It still returns only when the work has. */
bool blocking_run_until(BlockingWork work, void *context, uint64_t deadline, Error *error);

/* Starts a thread that leaves signals to the main one. Sets errno. */
bool thread_start(pthread_t *thread, void *(*body)(void *), void *argument);
