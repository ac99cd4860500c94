/* The parts of Lua's library that would let one plugin stall or end the run, or write raw to the
 * terminal, in forms that can't. */
#include "plan/lua/internal.h"
#include "util/fiber.h"
#include "util/process.h"
#include "util/text.h"

#include <sys/mman.h>

static int print(lua_State *lua) {
    int count = lua_gettop(lua);
    luaL_Buffer line;
    luaL_buffinit(lua, &line);
    for (int i = 1; i <= count; i++) {
        luaL_addstring(&line, i > 1 ? "\t" : "");
        luaL_tolstring(lua, i, nullptr);
        luaL_addvalue(&line);
    }
    luaL_pushresult(&line);
    /* The live display keeps the cursor at its own top, and is drawn again below this line. */
    fputs(isatty(STDOUT_FILENO) ? "\033[J" : "", stdout);
    text_print(stdout, "%s\n", lua_tostring(lua, -1));
    fflush(stdout);
    return 0;
}

/* Waits on the fiber, and no longer than the call may take. Returns -1 if it can't start. */
static int run_shell(const char *command, int output) {
    const Call *call = call_current();
    Program program = {.argv = ARGV("/bin/sh", "-c", command), .own_group = fiber_current()};
    pid_t pid;
    if (!process_start(&program, (int[]){-1, output, STDERR_FILENO}, &pid, IGNORED))
        return -1;
    int status = process_wait(pid, call ? call->deadline : 0);
    call_note_wait();
    return status;
}

static int push_status(lua_State *lua, int status) {
    errno = status < 0 ? errno : 0;
    return luaL_execresult(lua, status < 0 ? -1 : status << 8);
}

static int execute(lua_State *lua) {
    int status = run_shell(luaL_optstring(lua, 1, "true"), STDOUT_FILENO);
    call_check_deadline(lua);
    return push_status(lua, status);
}

typedef struct {
    luaL_Stream stream;
    int status;
} Finished;

static int close_finished(lua_State *lua) {
    Finished *finished = luaL_checkudata(lua, 1, LUA_FILEHANDLE);
    close_file(&finished->stream.f);
    return push_status(lua, finished->status);
}

/* The command runs to its end first, so that no read can block. */
static int open_process(lua_State *lua) {
    const char *command = luaL_checkstring(lua, 1);
    luaL_argcheck(lua, same_text(luaL_optstring(lua, 2, "r"), "r"), 2, "only reading is possible");
    Finished *finished = lua_newuserdatauv(lua, sizeof *finished, 0);
    *finished = (Finished){{fdopen(memfd_create("trialbox", MFD_CLOEXEC), "r"), close_finished}, 0};
    luaL_setmetatable(lua, LUA_FILEHANDLE);
    if (!finished->stream.f ||
        (finished->status = run_shell(command, fileno(finished->stream.f))) < 0)
        return luaL_fileresult(lua, 0, command);
    rewind(finished->stream.f);
    call_check_deadline(lua);
    return 1;
}

/* Lua calls no hook within a finalizer, so a loop there could never be ended. */
static int set_metatable(lua_State *lua) {
    if (lua_istable(lua, 2)) {
        lua_pushliteral(lua, "__gc");
        luaL_argcheck(lua, lua_rawget(lua, 2) == LUA_TNIL, 2,
                      "a plugin may not use __gc; use __close");
        lua_pop(lua, 1);
    }
    return lua_tocfunction(lua, lua_upvalueindex(2))(lua);
}

/* Lua calls no hook within xpcall's handler for an error that a hook raised, either. So a call that
 * is being aborted skips the handler. */
static int handle_unless_aborted(lua_State *lua) {
    const Call *call = call_current();
    if (call && call->abort_reason)
        return 1;
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_insert(lua, 1);
    lua_call(lua, 1, 1);
    return 1;
}

static int call_with_handler(lua_State *lua) {
    luaL_checktype(lua, 2, LUA_TFUNCTION);
    lua_pushvalue(lua, 2);
    lua_pushcclosure(lua, handle_unless_aborted, 1);
    lua_replace(lua, 2);
    return lua_tocfunction(lua, lua_upvalueindex(2))(lua);
}

static int refuse(lua_State *lua) {
    return luaL_error(lua, "a plugin may not call %s", lua_tostring(lua, lua_upvalueindex(1)));
}

/* Each replacement has its name and the function that it replaces as upvalues. */
void system_install(lua_State *lua) {
    static const struct {
        const char *library, *name;
        lua_CFunction function;
    } replacements[] = {
        {"_G", "print", print},
        {"_G", "setmetatable", set_metatable},
        {"_G", "xpcall", call_with_handler},
        {"debug", "setmetatable", refuse},
        {"os", "execute", execute},
        {"io", "popen", open_process},
        {"os", "exit", refuse},
        {"os", "setlocale", refuse},
        {"debug", "sethook", refuse},
        {"debug", "debug", refuse},
        {"debug", "getregistry", refuse},
    };
    patterns_install(lua);
    files_install(lua);
    for (size_t i = 0; i < LENGTH(replacements); i++) {
        lua_getglobal(lua, replacements[i].library);
        lua_pushfstring(lua, "%s.%s", replacements[i].library, replacements[i].name);
        lua_getfield(lua, -2, replacements[i].name);
        lua_pushcclosure(lua, replacements[i].function, 2);
        lua_setfield(lua, -2, replacements[i].name);
        lua_pop(lua, 1);
    }
}
