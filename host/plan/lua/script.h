/* The one Lua state of a run, which holds the experiment and its plugins. Lua code is loaded only
 * as text. Each call into it has a thread of its own, is bounded in time and memory, and may wait
 * on its fiber while other trials go on.
 *
 * A Lua error unwinds past AUTO clean-up. So a C function for Lua does its work in a function that
 * returns an Error, and raises that afterwards. */
#pragma once

#include "plan/lua/pool.h"
#include "plan/sources.h"

#include <lauxlib.h>
#include <lua.h>

#define SCRIPT_MEMORY_MAX ((size_t)4 << 30)

typedef struct {
    lua_State *lua;
    Sources *sources;
    char *file;  /* the experiment's absolute path */
    char *shown; /* and what messages call it */
    char *folder;
    Strings plugin_folders;           /* in the order of the search */
    Strings chunk_names, chunk_paths; /* of the user's files, by the number in an Origin */
    size_t memory;
    Pool pool;
} Script;

/* Makes a state with no experiment, in which `require` finds the user's, the site's and the
 * built-in plugins. Relative paths start in the current folder. */
bool script_open_plain(Script *script, Sources *sources, Error *error);
/* Evaluates the experiment file, and leaves its value on top of `script->lua`. */
bool script_open(Script *script, Sources *sources, const char *file, const char *shown,
                 Error *error);
void script_close(Script *script);
Script *script_of(lua_State *lua);

/* One call into Lua. Set the bounds, push the arguments on `lua`, and make the call. It is
 * aborted if its fiber is cancelled. */
typedef struct {
    lua_State *lua;
    uint64_t deadline;
    uint64_t compute_max; /* the most that it may compute in a row without waiting; 0 for 10 s */
    bool overdue;         /* it was ended from outside: by its deadline, or a stop */

    /* The rest is limits.c's. */
    int thread;
    uint64_t last_wait, slice_start; /* on fiber_clock */
    const char *abort_reason;
} Call;

#define AUTO_CALL AUTO(call_end) Call

/* `function` is a reference in the registry, or 0 if the caller pushes it. */
void call_begin(Script *script, int function, uint64_t deadline, Call *call);
/* On success the results are on `call->lua`. */
bool call_run(Call *call, int results, Error *error);
void call_end(Call *call);

/* For C functions that Lua calls. */
Call *call_current(void);  /* nullptr in a finalizer that runs outside any call */
void call_note_wait(void); /* after waiting on the fiber */
/* Raises an error that no pcall can hold. `why` must outlive the call. */
int call_abort(lua_State *lua, const char *why);
int script_raise(lua_State *lua, const Error *error);

/* Loads a module that the engine itself calls, and gives its reference in the registry. */
bool script_require(Script *script, const char *name, int *module, Error *error);

/* Puts "FILE:LINE: KEYS" before the error. `where` is that of a checked table (plan/kinds.lua). */
void origin_add_context(const Script *script, const char *where, Error *error);

/* JSON null is absent from an object, and is `tb.null` elsewhere. */
void value_push(lua_State *lua, const cJSON *node);
void value_push_text(lua_State *lua, const char *held); /* a cJSON string's true bytes */
/* Pushes the value of a JSON text. */
bool value_parse(lua_State *lua, const char *text, size_t length, Error *error);
/* nullptr with an error for what JSON can't hold. */
cJSON *value_to_json(lua_State *lua, int index, Error *error);
/* For what the plan's own Lua returns: it may be of any size, and a function becomes the number of
 * its reference in the registry. */
cJSON *value_to_plan_json(lua_State *lua, int index, Error *error);
