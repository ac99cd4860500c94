/* A copy of this program, which sends JSON values to its parent. The child gets SIGTERM when the
 * parent lets go of it, or ends in any way. */
#pragma once

#include "util/json.h"

typedef struct Child {
    pid_t pid;    /* 0 in the child itself */
    int news;     /* the pipe for the values */
    int lifeline; /* a pipe that brings nothing after the request */
    Buffer unread;
    struct Child *older;
} Child;

/* Returns twice, as fork does, and is not for a fiber. `child` must stay where it is until
 * child_end. */
bool child_fork(Child *child, Error *error);
/* For a fiber, or a program with threads: runs this program anew, in a process group of its own
 * that all gets the SIGTERM. There child_begin returns `request`, or nullptr. */
bool child_start(Child *child, const char *const *argv, const cJSON *request, Error *error);
cJSON *child_begin(Child *self);

/* In the child. child_finish sends its last value, and waits until the parent lets go. SIGTERM then
 * no longer ends it. */
void child_send(const Child *self, const cJSON *value);
void child_finish(const Child *self, const cJSON *value);

/* The next value, or nullptr if none has come yet or the child has `*ended`. Poll `news` for more.
 */
cJSON *child_receive(Child *child, bool *ended);
/* The same, but it waits: until the deadline, or until the fiber is cancelled. */
cJSON *child_await(Child *child, uint64_t deadline, bool *ended);
/* Lets go of it. child_end also waits until it has ended. */
void child_let_go(Child *child);
void child_end(Child *child);
