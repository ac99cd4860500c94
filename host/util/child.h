/* A forked copy of this program, which sends JSON values to its parent. Fork only outside fibers.
 * The child gets SIGTERM when the parent lets go of it, or ends in any way. */
#pragma once

#include "util/json.h"

typedef struct Child {
    pid_t pid;    /* 0 in the child itself */
    int news;     /* the pipe for the values */
    int lifeline; /* a pipe to which nothing is written */
    Buffer unread;
    struct Child *older;
} Child;

/* Returns twice, as fork does. `child` must stay where it is until child_end. */
bool child_fork(Child *child, Error *error);

/* In the child. After child_await_parent, SIGTERM no longer ends it, and it should _exit. */
void child_send(const Child *self, const cJSON *value);
void child_await_parent(const Child *self);

/* The next value, or nullptr if none has come yet or the child has `*ended`. Poll `news` for more.
 */
cJSON *child_receive(Child *child, bool *ended);
/* Lets go of it. child_end also waits until it has ended. */
void child_let_go(Child *child);
void child_end(Child *child);
