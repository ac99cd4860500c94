/* What the files of the formats' Lua binding share. formats/lib/types.lua describes the Lua side.
 */
#pragma once

#include "plan/lua/script.h"
#include "results/diff/patch.h"
#include "results/output/output.h"
#include "results/task_reader.h"

#include <zlib.h>

/* One printing. A Lua error unwinds past AUTO clean-up, so this owns all that a C function holds
 * while it calls Lua's API. Each use of `text`, `json` or `patch` first empties it. */
typedef struct {
    Script script; /* first, so that script_of() finds the whole */
    Dataset *dataset;
    const OutputRequest *request;
    uint64_t trial; /* the index of the request's trial, if it has one */

    Row row; /* the one that was read last, which is of `row_run` */
    const Results *row_run;
    size_t row_users;    /* calls that point into `row`; no other is read while there is one */
    TaskReader tasks[2]; /* by run; each is opened when a `meta` is first asked for */
    TrialFolder folder;  /* the one that was opened last: that of `folder_index` in `folder_run` */
    const Results *folder_run;
    uint64_t folder_index;
    z_stream deflater;
    Buffer text;
    cJSON *json;
    Patch patch;
    Error error;
} Output;

static inline Output *output_of(lua_State *lua) {
    return (Output *)script_of(lua);
}

/* output.c. Makes the Lua state, calls `body` in it, and frees all that the Output holds. Lua calls
 * `body`, so that running out of memory within it is an error like any other. */
bool output_run(Output *output, bool only_built_in, lua_CFunction body, Error *error);
/* For `body` to begin with: adds the modules that formats have from C. */
void output_install(lua_State *lua);
/* Pushes JSON as value_push does, but so that formats/lib/json.lua can print it again
 * with its order, its nulls and all its digits. */
void output_push_json(lua_State *lua, const cJSON *node);
/* The same for a node that it takes over. Returns 1. */
int output_return_json(lua_State *lua, cJSON *node);
/* Unless `ok`, ends the format with the Output's error, which no pcall can hold. */
void output_check(lua_State *lua, bool ok);

/* rows.c. A row in Lua holds only its place, and is read when one of its keys is asked for. */
void rows_install(lua_State *lua);
void row_push(lua_State *lua, const Results *run, uint64_t index);
int row_push_id(lua_State *lua, const Results *run, uint64_t index); /* returns 1 */
/* nullptr leaves the cause in the Output's error. */
const cJSON *row_try_read(lua_State *lua, const Results *run, uint64_t index);
/* Adds `meta`, `answer`, `read`, `open`, `diff` and `cells` to the table on top. */
void rows_add_functions(lua_State *lua);

/* statistics.c */
int statistics_open(lua_State *lua);
const Dataset *loaded_dataset(lua_State *lua);
/* An argument from 1 to `count`, as an index from 0. */
size_t check_index(lua_State *lua, int argument, size_t count);

/* run.c */
void run_object_push(lua_State *lua, const Results *run);
