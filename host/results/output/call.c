#include "results/output/call.h"

#include "results/output/internal.h"

typedef struct {
    Output output; /* first, so that output_of() finds the whole */
    const BuiltIn *module;
    const char *function;
    cJSON *argument, *result;
} BuiltInCall;

static cJSON *run_native(lua_State *lua, Error *error) {
    const BuiltInCall *call = (BuiltInCall *)output_of(lua);
    const NativeFunction *native = lua_touserdata(lua, lua_upvalueindex(1));
    AUTO_JSON *argument = value_to_json(lua, 1, error);
    return argument ? native->call(call->module->context, argument, error) : nullptr;
}

static int call_native(lua_State *lua) {
    Error error;
    lua_settop(lua, 1);
    cJSON *result = run_native(lua, &error);
    if (result)
        return output_return_json(lua, result);
    lua_pushnil(lua);
    lua_pushstring(lua, error.text);
    return 2;
}

static void install_natives(lua_State *lua, const BuiltIn *module) {
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    lua_pushfstring(lua, "%s.native", module->name);
    lua_newtable(lua);
    for (const NativeFunction *native = module->natives; native && native->name; native++) {
        lua_pushlightuserdata(lua, (void *)native);
        lua_pushcclosure(lua, call_native, 1);
        lua_setfield(lua, -2, native->name);
    }
    lua_rawset(lua, -3);
}

static int call_function(lua_State *lua) {
    BuiltInCall *call = (BuiltInCall *)output_of(lua);
    output_install(lua);
    install_natives(lua, call->module);
    lua_getglobal(lua, "require");
    lua_pushstring(lua, call->module->name);
    lua_call(lua, 1, 1);
    lua_getfield(lua, -1, call->function);
    value_push(lua, call->argument);
    lua_call(lua, 1, 1);
    call->result = value_to_json(lua, -1, &call->output.error);
    output_check(lua, call->result);
    return 0;
}

cJSON *built_in_call(const BuiltIn *module, const char *function, cJSON *argument, Error *error) {
    BuiltInCall call = {.module = module, .function = function, .argument = argument};
    if (!output_run(&call.output, true, call_function, error))
        json_free(&call.result);
    cJSON_Delete(argument);
    return call.result;
}
