/* Where Lua code comes from: a user's is text alone. It is found in the plugin folders, and pinned
 * as it is read. */
#include "plan/lua/internal.h"
#include "util/files.h"

#include <lualib.h>

/* A table in the registry: the global variables as they were before any user's file ran. */
#define FIRST_GLOBALS "trialbox.globals"

/* A user's file is "@" and its name in messages. A built-in one starts with "=". */
static char *chunk_name_of(const Script *script, const char *path) {
    const char *built_in = path_within(path, DATA_DIR "/plugins");
    const char *beside = path_within(path, script->folder);
    if (same_text(path, script->file))
        return format_text("@%s", script->shown);
    return built_in ? format_text("=%s", built_in) : format_text("@%s", beside ? beside : path);
}

/* `make install` has compiled each built-in plugin, under the digest of its text. So one that has
 * been edited since is parsed, and no bytecode ever comes from a user. */
static bool load_compiled(lua_State *lua, const char *path) {
    AUTO_FREE char *compiled =
        format_text(PROGRAM_DIR "/bytecode/%s", sources_pin(script_of(lua)->sources, path));
    if (luaL_loadfilex(lua, compiled, "b") == LUA_OK)
        return true;
    lua_pop(lua, 1);
    return false;
}

/* Pushes the file as a function. */
bool load_source(lua_State *lua, const char *path, Error *error) {
    Script *script = script_of(lua);
    AUTO_BUFFER text = {};
    AUTO_FREE char *name = chunk_name_of(script, path);
    if (!sources_read(script->sources, path, &text, error))
        return false;
    const char *code = buffer_text(&text);
    code += starts_with(code, "\xef\xbb\xbf") ? 3 : 0;
    code += starts_with(code, "#") ? strcspn(code, "\n") : 0;
    if (*code == *LUA_SIGNATURE)
        return fail(error, "%s is compiled Lua; plugins load only as text", name + 1);
    if (*name == '@')
        origin_note_file(script, name, path);
    if (!(built_in_name(path) && load_compiled(lua, path)) &&
        luaL_loadbufferx(lua, code, text.length - (size_t)(code - buffer_text(&text)), name, "t"))
        return fail(error, "%s", lua_tostring(lua, -1));
    if (built_in_name(path)) {
        lua_getfield(lua, LUA_REGISTRYINDEX, FIRST_GLOBALS);
        lua_setupvalue(lua, -2, 1);
    }
    return true;
}

static bool is_pinned(const Script *script, const char *path) {
    return sources_pin(script->sources, path);
}

static bool is_file(const Script *, const char *path) {
    struct stat status;
    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

static char *search_folders(const Script *script, const char *name,
                            bool (*is_there)(const Script *script, const char *path)) {
    AUTO_FREE char *relative = copy_text(name);
    for (char *dot; (dot = strchr(relative, '.'));)
        *dot = '/';
    for (size_t i = 0; i < 2 * script->plugin_folders.count; i++) {
        char *path = format_text("%s/%s%s", script->plugin_folders.items[i / 2], relative,
                                 i % 2 ? "/init.lua" : ".lua");
        /* An experiment may well be called trialbox.lua. */
        if (!same_text(path, script->file) && is_there(script, path))
            return path;
        free(path);
    }
    return nullptr;
}

/* Returns 1 with the module's function pushed, 0 if there is none, or -1. A reopened run gets the
 * module that it had, whatever the folders hold now and whoever's they are. */
static int find_module(lua_State *lua, const char *name, Error *error) {
    const Script *script = script_of(lua);
    AUTO_FREE char *key = format_text("module:%s", name);
    const char *pinned = map_get(script->sources->pins, key);
    AUTO_FREE char *path = pinned                      ? copy_text(pinned)
                           : script->sources->recorded ? search_folders(script, name, is_pinned)
                                                       : nullptr;
    if (!path && !(path = search_folders(script, name, is_file)))
        return 0;
    if (!built_in_name(path) && !path_within(path, script->folder))
        map_set(script->sources->pins, key, path);
    return load_source(lua, path, error) ? 1 : -1;
}

static int search(lua_State *lua) {
    Error error;
    int state = find_module(lua, luaL_checkstring(lua, 1), &error);
    if (state < 0)
        return luaL_error(lua, "%s", error.text);
    if (state == 0)
        lua_pushliteral(
            lua,
            "none beside the experiment, or among your plugins, the site's or the built-in ones");
    return 1;
}

/* modules(folder): the names of the plugins in that subfolder of any plugin folder. */
int list_modules(lua_State *lua) {
    const Script *script = script_of(lua);
    const char *subfolder = luaL_checkstring(lua, 1);
    AUTO_STRINGS names = {};
    for (size_t i = 0; i < script->plugin_folders.count; i++) {
        AUTO_FREE char *path = path_join(script->plugin_folders.items[i], subfolder);
        AUTO_CLOSE int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        Error ignored;
        if (folder >= 0)
            folder_list(folder, &names, &ignored);
    }
    lua_newtable(lua);
    for (size_t i = 0; i < names.count; i++) {
        lua_pushlstring(lua, names.items[i], strcspn(names.items[i], "."));
        lua_rawseti(lua, -2, (lua_Integer)i + 1);
    }
    return 1;
}

static bool load_relative(lua_State *lua, const char *name, Error *error) {
    AUTO_FREE char *path = path_join(script_of(lua)->folder, name);
    return load_source(lua, path, error);
}

static int load_file(lua_State *lua) {
    Error error;
    lua_settop(lua, 3);
    if (!load_relative(lua, luaL_checkstring(lua, 1), &error)) {
        lua_pushnil(lua);
        lua_pushstring(lua, error.text);
        return 2;
    }
    if (!lua_isnil(lua, 3)) {
        lua_pushvalue(lua, 3);
        lua_setupvalue(lua, -2, 1);
    }
    return 1;
}

static int do_file(lua_State *lua) {
    Error error;
    lua_settop(lua, 1);
    if (!load_relative(lua, luaL_checkstring(lua, 1), &error))
        return script_raise(lua, &error);
    lua_call(lua, 0, LUA_MULTRET);
    return lua_gettop(lua) - 1;
}

/* Lua's own `load` is the upvalue. Its third argument is the mode. */
static int load_text(lua_State *lua) {
    if (lua_gettop(lua) < 3)
        lua_settop(lua, 3);
    lua_pushliteral(lua, "t");
    lua_replace(lua, 3);
    return lua_tocfunction(lua, lua_upvalueindex(1))(lua);
}

void loading_install(lua_State *lua) {
    lua_register(lua, "loadfile", load_file);
    lua_register(lua, "dofile", do_file);
    lua_getglobal(lua, "load");
    lua_pushcclosure(lua, load_text, 1);
    lua_setglobal(lua, "load");

    lua_getglobal(lua, LUA_LOADLIBNAME);
    lua_pushnil(lua);
    lua_setfield(lua, -2, "loadlib");
    /* The first searcher, of preloaded modules, stays. The last two would load C. */
    lua_getfield(lua, -1, "searchers");
    for (int i = 4; i >= 2; i--) {
        if (i == 2)
            lua_pushcfunction(lua, search);
        else
            lua_pushnil(lua);
        lua_rawseti(lua, -2, i);
    }
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    lua_pushcfunction(lua, open_native);
    lua_setfield(lua, -2, "trialbox.native");
    lua_pushcfunction(lua, open_engine);
    lua_setfield(lua, -2, "trialbox.engine");
    lua_pop(lua, 3);
}

void loading_keep_globals(lua_State *lua) {
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, FIRST_GLOBALS);
    lua_pushglobaltable(lua);
    for (lua_pushnil(lua); lua_next(lua, -2);)
        lua_setfield(lua, -4, lua_tostring(lua, -2));
    lua_pop(lua, 2);
}

bool script_require(Script *script, const char *name, int *module, Error *error) {
    lua_State *lua = script->lua;
    lua_getfield(lua, LUA_REGISTRYINDEX, FIRST_GLOBALS);
    lua_getfield(lua, -1, "require");
    lua_remove(lua, -2);
    lua_pushstring(lua, name);
    if (lua_pcall(lua, 1, 1, 0) != LUA_OK)
        return fail(error, "%s", lua_isstring(lua, -1) ? lua_tostring(lua, -1) : name);
    *module = luaL_ref(lua, LUA_REGISTRYINDEX);
    return true;
}
