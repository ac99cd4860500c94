/* C functions for a built-in Lua module (results/output/call.h). They know nothing of Lua's API:
 * each takes one plain value and returns one. */
#pragma once

#include "util/json.h"

typedef struct {
    const char *name;
    /* Lua takes over the result. For nullptr it gets nil and the error's text. */
    cJSON *(*call)(void *context, const cJSON *argument, Error *error);
} NativeFunction;

/* The result of one that has no other. */
static inline cJSON *native_done(bool ok) {
    return ok ? cJSON_CreateTrue() : nullptr;
}
