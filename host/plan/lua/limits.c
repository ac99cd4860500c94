/* Bounds on plugin code: it takes turns with the event loop, and ends if it loops or hoards. */
#include "plan/lua/internal.h"
#include "units.h"
#include "util/fiber.h"

#define HOOK_INSTRUCTIONS 10000
#define SLICE 50 /* milliseconds of computing, after which other fibers get a turn */
#define COMPUTE_MAX (10 * SECOND)

void *limits_allocate(void *context, void *block, size_t old_size, size_t size) {
    Script *script = context;
    bool table = !block && size && old_size == LUA_TTABLE;
    old_size = block ? old_size : 0;
    if (size > old_size && size - old_size > SCRIPT_MEMORY_MAX - script->memory)
        return nullptr;
    block = pool_resize(&script->pool, block, old_size, size);
    if (size && !block)
        return nullptr;
    script->memory += size - old_size;
    static_assert(sizeof(Origin) <= POOL_SPARE_BYTES, "an Origin fits behind a table");
    if (table)
        memcpy((char *)block + (origin_offset = size), &origin_now, sizeof(Origin));
    return block;
}

Call *call_current(void) {
    return fiber_local();
}

static void hook(lua_State *lua, lua_Debug *event);

/* From here on the hook runs at every instruction and raises again, so a pcall gains nothing. */
int call_abort(lua_State *lua, const char *why) {
    Call *call = call_current();
    if (!call)
        return luaL_error(lua, "%s", why);
    call->abort_reason = call->abort_reason ? call->abort_reason : why;
    lua_sethook(lua, hook, LUA_MASKCOUNT, 1);
    lua_sethook(call->lua, hook, LUA_MASKCOUNT, 1);
    luaL_where(lua, 0);
    lua_pushstring(lua, call->abort_reason);
    lua_concat(lua, 2);
    return lua_error(lua);
}

void call_check_deadline(lua_State *lua) {
    const Call *call = call_current();
    if (fiber_cancelled() || (call && clock_now() >= call->deadline))
        call_abort(lua, fiber_cancelled() ? "cancelled" : "the plugin ran out of time");
}

void call_note_wait(void) {
    Call *call = call_current();
    if (call)
        call->last_wait = call->slice_start = fiber_clock();
}

/* Their turns are not taken out of the call's time. */
static void let_others_run(Call *call) {
    uint64_t before = clock_now();
    fiber_wait(0);
    call->deadline += smaller(clock_now() - before, NEVER - call->deadline);
}

void limits_check(lua_State *lua, const char *too_long) {
    Call *call = call_current();
    if (!call)
        return;
    uint64_t now = fiber_clock();
    if (now - call->slice_start >= SLICE && !call->abort_reason && fiber_current()) {
        call->slice_start = now;
        let_others_run(call);
    }
    /* Past the deadline, a second of computing is a loop, and not an agent that ran out of time. */
    uint64_t most = clock_now() >= call->deadline ? SECOND
                    : call->compute_max           ? call->compute_max
                                                  : COMPUTE_MAX;
    if (call->abort_reason || fiber_cancelled())
        call_abort(lua, "cancelled");
    if (now - call->last_wait >= most)
        call_abort(lua, too_long);
}

static void hook(lua_State *lua, lua_Debug *event) {
    if (event->event != LUA_HOOKLINE)
        limits_check(lua,
                     "the plugin computed for too long without waiting; does it loop for ever?");
    else if (call_current())
        origin_note_line(lua, event);
}

void limits_follow_lines(Call *call) {
    lua_sethook(call->lua, hook, LUA_MASKCOUNT | LUA_MASKLINE, HOOK_INSTRUCTIONS);
}

void call_begin(Script *script, int function, uint64_t deadline, Call *call) {
    *call = (Call){.lua = lua_newthread(script->lua), .deadline = deadline};
    call->thread = luaL_ref(script->lua, LUA_REGISTRYINDEX);
    lua_sethook(call->lua, hook, LUA_MASKCOUNT, HOOK_INSTRUCTIONS);
    if (function)
        lua_rawgeti(call->lua, LUA_REGISTRYINDEX, function);
}

bool call_run(Call *call, int results, Error *error) {
    lua_State *lua = call->lua;
    Call *outer = fiber_local();
    fiber_set_local(call);
    call_note_wait();
    int status = lua_pcall(lua, lua_gettop(lua) - 1, results, 0);
    fiber_set_local(outer);
    if (status == LUA_OK && !call->abort_reason)
        return true;
    if (status == LUA_ERRMEM) {
        lua_gc(lua, LUA_GCCOLLECT);
        return fail(error, "plugins used up their 4 GiB of memory");
    }
    if (status != LUA_OK && lua_type(lua, -1) == LUA_TSTRING)
        return fail(error, "%s", lua_tostring(lua, -1));
    return call->abort_reason
               ? fail(error, "%s", call->abort_reason)
               : fail(error, "a plugin raised a %s as its error", luaL_typename(lua, -1));
}

void call_end(Call *call) {
    if (call->lua)
        luaL_unref(script_of(call->lua)->lua, LUA_REGISTRYINDEX, call->thread);
    call->lua = nullptr;
}
