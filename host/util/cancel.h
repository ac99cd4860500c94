/* Cancellation. Tokens form a tree: a run has one, and each of its fibers and sandboxes has one
 * beneath that. Cancelling a token cancels all beneath it, and is never undone.
 *
 * A token starts as {} and lies within what it stands for, which must detach it before it goes.
 * Only the event loop's thread changes tokens; any thread may read `cancelled`. */
#pragma once

#include "util/memory.h"

#include <sys/queue.h>

typedef struct CancelToken CancelToken;

struct CancelToken {
    _Atomic bool cancelled;
    void (*on_cancel)(void *context); /* may be nullptr; it must not wait, or move a token */
    void *context;
    CancelToken *parent;
    LIST_HEAD(, CancelToken) children;
    LIST_ENTRY(CancelToken) sibling;
};

void cancel_request(CancelToken *token);
/* Moves the token beneath `parent`, or with nullptr detaches it. A cancelled parent cancels it. */
void cancel_set_parent(CancelToken *token, CancelToken *parent);
