/* Leaving a job to built-in Lua, apart from any experiment. As with a built-in format, each call
 * has a Lua state of its own, which loads only what was installed. */
#pragma once

#include "util/native.h"

typedef struct {
    const char *name;              /* such as "trialbox.site" */
    const NativeFunction *natives; /* the module NAME.native, up to one with no name */
    void *context;                 /* for those */
} BuiltIn;

/* Calls a function of the module, and takes over `argument`, which may be nullptr. The caller frees
 * the result. nullptr is an error. */
cJSON *built_in_call(const BuiltIn *module, const char *function, cJSON *argument, Error *error);
