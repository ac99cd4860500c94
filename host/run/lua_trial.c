/* The `trial` that plugins get: a plain table, so that they can keep their own state in it. */
#include "run/trial.h"

/* A table in the registry, from each object to a box that points at its trial while that lasts. */
#define BOXES "trialbox.boxes"
#define NOTE_SIZE_MAX (16 * KIB)
#define NOTES_MAX 100

static void push_boxes(lua_State *lua) {
    if (luaL_getsubtable(lua, LUA_REGISTRYINDEX, BOXES))
        return;
    lua_newtable(lua);
    lua_pushliteral(lua, "k");
    lua_setfield(lua, -2, "__mode");
    lua_setmetatable(lua, -2);
}

/* Pushes the box of the object at an absolute index, or nil. */
static Trial **push_box(lua_State *lua, int index) {
    push_boxes(lua);
    lua_pushvalue(lua, index);
    lua_rawget(lua, -2);
    lua_remove(lua, -2);
    return lua_touserdata(lua, -1);
}

Trial *lua_trial_check(lua_State *lua) {
    luaL_checkany(lua, 1);
    Trial **box = push_box(lua, 1);
    lua_pop(lua, 1);
    if (!box || !*box)
        script_raise(lua,
                     box ? &(Error){.text = "that trial is over"}
                         : &(Error){.text = "call it with a colon, as in trial:friction(...)"});
    return box ? *box : nullptr;
}

void lua_trial_check_going(lua_State *lua, Trial *trial) {
    Call *call = call_current();
    if (!call || trial->in_hook || trial->fiber != fiber_current())
        return;
    /* While a command runs, only init knows. */
    if (!trial->sandbox_busy && !trial_time_left(trial))
        trial_note_timeout(trial);
    if (trial->timed_out || trial->failed || trial->abandoned ||
        (trial->stopped && trial->phase == PHASE_AGENT) || !trial->sandbox ||
        sandbox_is_lost(trial->sandbox)) {
        call->overdue = true;
        call_abort(lua, "the trial has ended");
    }
}

static int friction(lua_State *lua) {
    row_add_friction(lua_trial_check(lua), luaL_checkstring(lua, 2));
    return 0;
}

static int stop(lua_State *lua) {
    Trial *trial = lua_trial_check(lua);
    trial_stop(trial, "stopped", luaL_optstring(lua, 2, "stopped by a plugin"));
    lua_trial_check_going(lua, trial);
    return 0;
}

static int make_error(lua_State *lua) {
    Trial *trial = lua_trial_check(lua);
    Error error;
    error_set(&error, "%s", luaL_checkstring(lua, 2));
    trial_fail(trial, &error);
    return script_raise(lua, &error);
}

static bool add_note(lua_State *lua, Trial *trial, const char *key, Error *error) {
    cJSON *notes = json_get(trial->row, "notes");
    AUTO_JSON *value = value_to_json(lua, 3, error);
    AUTO_BUFFER text = {};
    if (!value)
        return false;
    json_print(&text, value);
    if (text.length + strlen(key) > NOTE_SIZE_MAX ||
        (cJSON_GetArraySize(notes) >= NOTES_MAX && !json_get(notes, key)))
        return fail(error, "a trial keeps at most 100 notes of 16 KiB each");
    json_set(notes, key, value);
    value = nullptr;
    return true;
}

static int annotate(lua_State *lua) {
    Trial *trial = lua_trial_check(lua);
    Error error;
    if (lua_gettop(lua) < 3)
        lua_pushboolean(lua, true);
    return add_note(lua, trial, luaL_checkstring(lua, 2), &error) ? 0 : script_raise(lua, &error);
}

/* trial:step(kind, text), or trial:step { kind = ..., text = ..., ... } */
static int step(lua_State *lua) {
    Trial *trial = lua_trial_check(lua);
    Error error = {.text = "only the agent and its hooks can add a step"};
    lua_settop(lua, 3);
    if (!lua_istable(lua, 2)) {
        lua_newtable(lua);
        lua_insert(lua, 2);
        lua_setfield(lua, 2, "text");
        lua_setfield(lua, 2, "kind");
    }
    cJSON *node = trial->phase == PHASE_AGENT && trial->fiber == fiber_current()
                      ? value_to_json(lua, 2, &error)
                      : nullptr;
    if (!node || !steps_add(trial, node, &error))
        return script_raise(lua, &error);
    steps_flush(trial);
    lua_trial_check_going(lua, trial);
    return 0;
}

static int model_ending(lua_State *lua) {
    Trial *trial = lua_trial_check(lua);
    if (trial->fiber == fiber_current() && !trial->in_hook && !trial->sandbox_busy) {
        if (trial->sandbox && *sandbox_connection(trial->sandbox, CONNECTION_MODEL))
            gateway_catch_up(*sandbox_connection(trial->sandbox, CONNECTION_MODEL));
        network_take_events(trial);
    }
    lua_pushstring(lua, trial->network.ending);
    lua_pushinteger(lua, (lua_Integer)trial->network.endings);
    return 2;
}

static const luaL_Reg trial_methods[] = {{"friction", friction},         {"stop", stop},
                                         {"annotate", annotate},         {"step", step},
                                         {"ask", lua_trial_ask},         {"error", make_error},
                                         {"model_ending", model_ending}, {nullptr, nullptr}};

/* Takes the box on top, and pushes the object in its place. */
static void wrap_box(lua_State *lua, const char *kind, const luaL_Reg *methods) {
    lua_newtable(lua);
    if (luaL_newmetatable(lua, kind)) {
        lua_newtable(lua);
        luaL_setfuncs(lua, methods, 0);
        lua_setfield(lua, -2, "__index");
    }
    lua_setmetatable(lua, -2);
    push_boxes(lua);
    lua_pushvalue(lua, -2);
    lua_pushvalue(lua, -4);
    lua_rawset(lua, -3);
    lua_pop(lua, 1);
    lua_remove(lua, -2);
}

void lua_set_text(lua_State *lua, const char *key, const char *text) {
    lua_pushstring(lua, text);
    lua_setfield(lua, -2, key);
}

void lua_trial_push(lua_State *lua, Trial *trial) {
    if (trial->object) {
        lua_rawgeti(lua, LUA_REGISTRYINDEX, trial->object);
        return;
    }
    *(Trial **)lua_newuserdatauv(lua, sizeof(Trial *), 0) = trial;
    wrap_box(lua, "trial", trial_methods);
    lua_set_text(lua, "id", trial->id);
    lua_set_text(lua, "task", json_text(trial->spec, "id", ""));
    lua_set_text(lua, "agent", json_text(trial->agent, "id", ""));
    lua_set_text(lua, "model", json_text(trial->agent, "model", nullptr));
    lua_set_text(lua, "treatment", json_text(json_get(trial->spec, "treatment"), "id", ""));
    lua_set_text(lua, "workdir", trial->layout->cwd);
    lua_set_text(lua, "control", trial->control);
    lua_pushlstring(lua, buffer_text(&trial->prompt), trial->prompt.length);
    lua_setfield(lua, -2, "prompt");
    value_push_text(lua, json_text(trial->spec, "prompt", ""));
    lua_setfield(lua, -2, "task_prompt");
    lua_set_text(lua, "api", json_text(json_get(trial->agent, "provider"), "api", nullptr));
    lua_pushinteger(lua, (lua_Integer)branch_repeat(trial));
    lua_setfield(lua, -2, "trial");
    plan_push_meta(trial->run->plan, trial->planned.task, lua);
    lua_setfield(lua, -2, "meta");
    lua_pushvalue(lua, -1);
    trial->object = luaL_ref(lua, LUA_REGISTRYINDEX);
}

void lua_trial_push_object(lua_State *lua, Trial *trial, const char *kind,
                           const luaL_Reg *methods) {
    lua_trial_push(lua, trial);
    push_box(lua, lua_gettop(lua));
    lua_remove(lua, -2);
    wrap_box(lua, kind, methods);
}

void lua_trial_release(Trial *trial) {
    lua_State *lua = trial->run->plan->script.lua;
    if (!trial->object)
        return;
    lua_trial_push(lua, trial);
    *push_box(lua, lua_gettop(lua)) = nullptr;
    lua_pop(lua, 2);
    luaL_unref(lua, LUA_REGISTRYINDEX, trial->object);
}
