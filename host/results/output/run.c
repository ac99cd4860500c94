/* The run that a format is given: a table of functions, each with the run as its first upvalue. */
#include "results/output/internal.h"

#include <math.h>

static Results *run_of(lua_State *lua) {
    return lua_touserdata(lua, lua_upvalueindex(1));
}

static int get_recorded(lua_State *lua) {
    const cJSON *value = json_get(run_of(lua)->plan, luaL_checkstring(lua, 1));
    if (value)
        output_push_json(lua, value);
    return value != nullptr;
}

/* `recorded` would make tables for every task, which take more memory than all the rows' places. */
static int get_tags(lua_State *lua) {
    Buffer *text = &output_of(lua)->text;
    lua_newtable(lua);
    JSON_EACH (task, json_get(run_of(lua)->plan, "tasks")) {
        const cJSON *tags = json_get(task, "tags");
        if (!json_text(task, "id", nullptr) || !cJSON_IsArray(tags) || !tags->child)
            continue;
        buffer_resize(text, 0);
        json_print(text, tags);
        value_push(lua, json_get(task, "id"));
        lua_pushlstring(lua, text->data, text->length);
        lua_rawset(lua, -3);
    }
    return 1;
}

static int get_source(lua_State *lua) {
    const Results *run = run_of(lua);
    const char *pin = lua_pushfstring(lua, "source:%s", luaL_checkstring(lua, 1));
    Buffer *text = &output_of(lua)->text;
    buffer_resize(text, 0);
    if (!sources_read_copy(run->folder, json_text(json_get(run->plan, "pins"), pin, ""), text,
                           IGNORED))
        return 0;
    lua_pushlstring(lua, buffer_text(text), text->length);
    return 1;
}

/* Where an iterator stands. It is the iterator's second upvalue. */
typedef struct {
    uint64_t next, end, left;
    const DatasetArm *arm;
} Cursor;

static int return_iterator(lua_State *lua, lua_CFunction step, Cursor cursor) {
    lua_pushvalue(lua, lua_upvalueindex(1));
    *(Cursor *)lua_newuserdatauv(lua, sizeof cursor, 0) = cursor;
    lua_pushcclosure(lua, step, 2);
    return 1;
}

static int next_row(lua_State *lua) {
    Results *run = run_of(lua);
    Output *output = output_of(lua);
    Cursor *cursor = lua_touserdata(lua, lua_upvalueindex(2));
    while (cursor->left && (cursor->next = results_next(run, cursor->next)) < cursor->end) {
        uint64_t index = cursor->next++;
        const cJSON *row = row_try_read(lua, run, index);
        output_check(lua, row || (!output->request->trial &&
                                  results_drop_if_damaged(run, index, &output->error)));
        double repeat = (double)output->request->repeat;
        if (row && selection_keeps(&output->dataset->selection, row) &&
            (repeat == 0 || json_number(row, "trial", 0) == repeat)) {
            cursor->left--;
            row_push(lua, run, index);
            return 1;
        }
    }
    return 0;
}

static int get_rows(lua_State *lua) {
    const Output *output = output_of(lua);
    Cursor cursor = {.next = output->trial,
                     .end = output->request->trial ? output->trial + 1 : run_of(lua)->total,
                     .left = output->request->limit ? output->request->limit : UINT64_MAX};
    return return_iterator(lua, next_row, cursor);
}

static int next_trial(lua_State *lua) {
    const Dataset *dataset = output_of(lua)->dataset;
    Cursor *cursor = lua_touserdata(lua, lua_upvalueindex(2));
    if (cursor->next == cursor->arm->count)
        return 0;
    const DatasetTrial *trial = &dataset->trials[cursor->arm->trials[cursor->next++]];
    row_push(lua, &dataset->runs[cursor->arm->run], trial->index);
    lua_pushstring(lua, STATUS_NAMES[trial->status]);
    lua_pushnumber(lua, isfinite(trial->usage[USAGE_SECONDS]) ? trial->usage[USAGE_SECONDS] : 0);
    const char *task = map_key(&dataset->task_ids, trial->task);
    value_push(lua, &(cJSON){.type = cJSON_String, .valuestring = (char *)task});
    lua_pushinteger(lua, (lua_Integer)trial->repeat);
    lua_pushboolean(lua, trial->suspect);
    if (trial->ending)
        lua_pushinteger(lua, trial->ending);
    else
        lua_pushnil(lua);
    for (size_t kind = 0; kind < USAGE_COUNT; kind++)
        lua_pushnumber(lua, trial->usage[kind]);
    return 7 + USAGE_COUNT;
}

static int get_trials(lua_State *lua) {
    const Dataset *dataset = loaded_dataset(lua);
    size_t arm = check_index(lua, 1, dataset->arm_count);
    return return_iterator(lua, next_trial, (Cursor){.arm = &dataset->arms[arm]});
}

static int call_with_task(lua_State *lua) {
    output_push_json(lua, lua_touserdata(lua, 2));
    lua_remove(lua, 2);
    lua_call(lua, 1, 0);
    return 0;
}

/* The reader of tasks is on the C stack, so a Lua error is caught and left on top for get_tasks. */
static bool visit_task(const cJSON *task, void *context, Error *) {
    lua_State *lua = context;
    if (!selection_keeps_task(&output_of(lua)->dataset->selection, json_text(task, "id", "")))
        return true;
    lua_pushcfunction(lua, call_with_task);
    lua_pushvalue(lua, 1);
    lua_pushlightuserdata(lua, (void *)task);
    return lua_pcall(lua, 2, 0, 0) == LUA_OK;
}

static int get_tasks(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TFUNCTION);
    lua_settop(lua, 1);
    bool ok = run_folder_read_tasks(run_of(lua)->folder, visit_task, lua, &output_of(lua)->error);
    if (lua_gettop(lua) > 1)
        return lua_error(lua);
    output_check(lua, ok);
    return 0;
}

/* Sets `filters` in the table on top, if there are any. */
static void add_filters(lua_State *lua, const Selection *selection) {
    if (!selection->narrows)
        return;
    cJSON *filters = cJSON_CreateObject();
    for (SelectionKey key = 0; key < BY_COUNT; key++)
        if (selection->asked[key].count)
            json_set(filters, SELECTION_KEYS[key], json_new_strings(&selection->asked[key]));
    output_return_json(lua, filters);
    lua_setfield(lua, -2, "filters");
}

void run_object_push(lua_State *lua, const Results *run) {
    static const luaL_Reg functions[] = {{"recorded", get_recorded}, {"tags", get_tags},
                                         {"rows", get_rows},         {"trials", get_trials},
                                         {"tasks", get_tasks},       {"source", get_source},
                                         {nullptr, nullptr}};
    lua_newtable(lua);
    lua_pushlightuserdata(lua, (void *)run);
    luaL_setfuncs(lua, functions, 1);
    rows_add_functions(lua);
    lua_pushstring(lua, run->folder);
    lua_setfield(lua, -2, "folder");
    lua_pushinteger(lua, (lua_Integer)run->finished);
    lua_setfield(lua, -2, "finished");
    lua_pushinteger(lua, (lua_Integer)run->total);
    lua_setfield(lua, -2, "total");
    lua_pushinteger(lua, (lua_Integer)smaller(output_of(lua)->request->detail_size, INT64_MAX));
    lua_setfield(lua, -2, "detail_size");
    lua_pushboolean(lua, isatty(STDOUT_FILENO));
    lua_setfield(lua, -2, "terminal");
    lua_pushboolean(lua, output_of(lua)->request->with_pins);
    lua_setfield(lua, -2, "with_pins");
    add_filters(lua, &output_of(lua)->dataset->selection);
    if (output_of(lua)->request->trial) {
        row_push(lua, run, output_of(lua)->trial);
        lua_setfield(lua, -2, "trial");
    }
}
