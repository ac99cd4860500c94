/* Fibers that wait in line for one thing, such as a lock or room in a buffer. */
#pragma once

#include "util/fiber.h"

/* It starts as {}. */
typedef struct {
    struct Waiter *first, *last;
} Queue;

/* Waits until this fiber is the first in line and `*busy` is false. False if it is cancelled. */
bool queue_wait(Queue *queue, const bool *busy, Error *error);
/* Call it when `*busy` has become false. */
void queue_wake(const Queue *queue);

typedef struct {
    Queue queue;
    bool held;
} Lock;

bool lock_take(Lock *lock, Error *error);
void lock_release(Lock *lock);
