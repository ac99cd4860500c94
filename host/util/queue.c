#include "util/queue.h"

typedef struct Waiter {
    Fiber *fiber;
    struct Waiter *before, *next;
} Waiter;

void queue_wake(const Queue *queue) {
    if (queue->first)
        fiber_wake(queue->first->fiber);
}

bool queue_wait(Queue *queue, const bool *busy, Error *error) {
    AUTO_FREE Waiter *waiter = allocate(1, sizeof *waiter);
    *waiter = (Waiter){fiber_current(), queue->last, nullptr};
    *(queue->last ? &queue->last->next : &queue->first) = waiter;
    queue->last = waiter;
    while ((*busy || queue->first != waiter) && !fiber_cancelled())
        fiber_wait(NEVER);
    *(waiter->before ? &waiter->before->next : &queue->first) = waiter->next;
    *(waiter->next ? &waiter->next->before : &queue->last) = waiter->before;
    queue_wake(queue);
    return !fiber_cancelled() || fail_code(error, ECANCELED, "cancelled");
}

bool lock_take(Lock *lock, Error *error) {
    return queue_wait(&lock->queue, &lock->held, error) && (lock->held = true);
}

void lock_release(Lock *lock) {
    lock->held = false;
    queue_wake(&lock->queue);
}
