#include "plan/lua/internal.h"
#include "rootfs/inputs/library.h"
#include "units.h"
#include "util/fiber.h"
#include "util/files.h"

#include <lualib.h>

#define EVALUATION_COMPUTE_MAX (30 * SECOND)

Script *script_of(lua_State *lua) {
    void *script;
    lua_getallocf(lua, &script);
    return script;
}

static int panic(lua_State *lua) {
    fprintf(stderr, "trialbox: Lua: %s\n", lua_tostring(lua, -1));
    _exit(1);
}

static void find_plugin_folders(Script *script) {
    AUTO_FREE char *config = user_config_folder();
    if (*script->file) {
        strings_add(&script->plugin_folders, script->folder);
        strings_take(&script->plugin_folders, path_join(script->folder, "plugins"));
    }
    if (config)
        strings_take(&script->plugin_folders, path_join(config, "plugins"));
    strings_add(&script->plugin_folders, CONFIG_DIR "/plugins");
    strings_add(&script->plugin_folders, DATA_DIR "/plugins");
}

static bool start(Script *script, Error *error) {
    find_plugin_folders(script);
    lua_State *lua = script->lua = lua_newstate(limits_allocate, script);
    if (!lua)
        return fail(error, "out of memory");
    lua_atpanic(lua, panic);
    luaL_openlibs(lua);
    loading_install(lua);
    system_install(lua);
    loading_keep_globals(lua);
    /* A sample of tasks drawn at random must be the same when the run is resumed. */
    if (luaL_dostring(lua, "math.randomseed(0)") != LUA_OK)
        return fail(error, "out of memory");
    lua_settop(lua, 0);
    return true;
}

bool script_open_plain(Script *script, Sources *sources, Error *error) {
    *script = (Script){.sources = sources,
                       .file = copy_text(""),
                       .shown = copy_text("a plugin"),
                       .folder = copy_text(".")};
    return start(script, error);
}

bool script_open(Script *script, Sources *sources, const char *file, const char *shown,
                 Error *error) {
    *script = (Script){.sources = sources,
                       .file = copy_text(file),
                       .shown = copy_text(shown),
                       .folder = path_parent(file)};
    if (!start(script, error))
        return false;
    AUTO_CALL call = {};
    call_begin(script, 0, NEVER, &call);
    call.compute_max = EVALUATION_COMPUTE_MAX;
    limits_follow_lines(&call);
    if (!load_source(call.lua, file, error) || !call_run(&call, 1, error))
        return false;
    lua_xmove(call.lua, script->lua, 1);
    return true;
}

void script_close(Script *script) {
    if (script->lua)
        lua_close(script->lua);
    pool_free(&script->pool);
    origin_forget_files(script);
    free(script->file);
    free(script->shown);
    free(script->folder);
    strings_free(&script->plugin_folders);
    *script = (Script){};
}
