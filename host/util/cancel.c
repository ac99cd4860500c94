#include "util/cancel.h"

void cancel_request(CancelToken *token) {
    if (token->cancelled)
        return;
    token->cancelled = true;
    if (token->on_cancel)
        token->on_cancel(token->context);
    for (CancelToken *child = LIST_FIRST(&token->children); child;
         child = LIST_NEXT(child, sibling))
        cancel_request(child);
}

void cancel_set_parent(CancelToken *token, CancelToken *parent) {
    if (token->parent)
        LIST_REMOVE(token, sibling);
    if ((token->parent = parent))
        LIST_INSERT_HEAD(&parent->children, token, sibling);
    if (parent && parent->cancelled)
        cancel_request(token);
}
