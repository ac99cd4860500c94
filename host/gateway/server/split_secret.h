/* A stream splits its text at any place, so a secret may come in pieces that no search of one event
 * finds. This follows each text through a reply's JSON, in any API: the pieces of one text are the
 * strings under the same name, in events that have the same indexes. */
#pragma once

#include "util/buffer.h"

typedef struct {
    size_t start, length; /* in the reply's body */
} Span;

/* The end of a text so far, which is the start of a secret. */
typedef struct {
    Span name;
    uint64_t indexes; /* a hash of them */
    Span *pieces;
    size_t count, length; /* of the pieces, and of all their bytes */
    size_t held_from;     /* if it is long enough to be held back, the event that made it so */
} SecretStart;

typedef struct {
    SecretStart starts[8]; /* the longest ones */
} SplitSecrets;

/* Takes the next event of `body`, or a whole reply. Overwrites the pieces of each secret that it
 * completes, and returns whether there was one. */
bool split_secrets_mask(SplitSecrets *split, const Strings *redactions, char *body, Span event);
/* Where the events begin that must wait until it shows whether they hold a secret, or SIZE_MAX. */
size_t split_secrets_held_from(const SplitSecrets *split);
/* The texts that have had no piece since that place in the body have ended, and hold back nothing.
 */
void split_secrets_release(SplitSecrets *split, size_t since);
void split_secrets_free(SplitSecrets *split);
