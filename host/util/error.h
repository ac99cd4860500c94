/* The host's one error type. A function that can fail takes an Error last and returns false; its
 * callers add context on the way up, and main prints it. */
#pragma once

#include "util/memory.h"

typedef struct {
    char text[2048];
} Error;

PRINTF(2) void error_set(Error *error, const char *format, ...);
PRINTF(2) void error_set_errno(Error *error, const char *format, ...);
PRINTF(2) void error_add_context(Error *error, const char *format, ...);

/* Each is false, so that `return fail(error, ...)` ends a function. fail_errno adds what errno says
 * after the text, and fail_within adds the error so far. */
#define fail(...) failed((error_set(__VA_ARGS__), 0))
#define fail_errno(...) failed((error_set_errno(__VA_ARGS__), 0))
#define fail_within(...) failed((error_add_context(__VA_ARGS__), 0))

static inline bool failed(int unused) {
    (void)unused;
    return false;
}
