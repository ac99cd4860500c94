/* The host's one error type. A function that can fail takes an Error last and returns false; its
 * callers add context on the way up, and main prints it. The text is for people. Code that must
 * tell one failure from another looks at `code`. */
#pragma once

#include "util/memory.h"

#include <errno.h>

/* Causes that no errno names. */
enum {
    ERROR_GATEWAY = -1, /* the gateway would not serve a sandbox */
    ERROR_SERVICE = -2, /* a service in a sandbox ended, or was not ready in time */
    ERROR_MACHINE = -3, /* trouble of the machine's that no agent can bring about */
};

typedef struct {
    char text[2048];
    int code; /* an errno, an ERROR_..., or 0 */
} Error;

PRINTF(3) void error_set_code(Error *error, int code, const char *format, ...);
PRINTF(2) void error_set_errno(Error *error, const char *format, ...);
PRINTF(2) void error_add_context(Error *error, const char *format, ...); /* keeps the code */
#define error_set(error, ...) error_set_code(error, 0, __VA_ARGS__)

/* Each is false, so that `return fail(error, ...)` ends a function. fail_errno adds what errno says
 * after the text, and fail_within adds the error so far. */
#define fail(...) failed((error_set(__VA_ARGS__), 0))
#define fail_code(...) failed((error_set_code(__VA_ARGS__), 0))
#define fail_errno(...) failed((error_set_errno(__VA_ARGS__), 0))
#define fail_within(...) failed((error_add_context(__VA_ARGS__), 0))

/* The same, for a function whose failure is nullptr, -1 or some other `value`. */
#define fail_as(value, ...) (error_set(__VA_ARGS__), value)
#define fail_errno_as(value, ...) (error_set_errno(__VA_ARGS__), value)
#define fail_within_as(value, ...) (error_add_context(__VA_ARGS__), value)

/* The Error to pass where the cause of a failure does not matter. */
#define IGNORED (&(Error){.code = 0})

static inline bool failed(int) {
    return false;
}
