/* A result row in Lua, and what a format can ask about its trial. */
#include "policy.h"
#include "results/output/internal.h"
#include "util/text.h"

#include <ctype.h>

#define ROW_TYPE "trialbox.row"
#define ANSWER_MAX (1024 * MIB)
#define COLUMNS_MAX 1000
#define DIFF_PIECE (256 * KIB)

typedef struct {
    const Results *run;
    uint64_t index : 63;
    uint64_t is_meta : 1; /* it stands for the `meta` of the row's task */
} LuaRow;

void row_push(lua_State *lua, const Results *run, uint64_t index) {
    *(LuaRow *)lua_newuserdatauv(lua, sizeof(LuaRow), 0) = (LuaRow){run, index, false};
    luaL_setmetatable(lua, ROW_TYPE);
}

int row_push_id(lua_State *lua, const Results *run, uint64_t index) {
    char *id = results_trial_id(run, index);
    cJSON *text = cJSON_CreateString(id);
    free(id);
    return output_return_json(lua, text);
}

const cJSON *row_try_read(lua_State *lua, const Results *run, uint64_t index) {
    Output *output = output_of(lua);
    if (output->row_run != run || output->row.index != index) {
        if (output->row_users)
            luaL_error(lua, "no other row can be read within a call of cells");
        output->row_run = nullptr;
        if (!results_read(run, index, &output->row, &output->error))
            return nullptr;
        output->row_run = run;
    }
    return output->row.json;
}

static const cJSON *read_meta(lua_State *lua, const Results *run, const char *task) {
    static const cJSON none = {.type = cJSON_Object};
    Output *output = output_of(lua);
    TaskReader *reader = &output->tasks[run - output->dataset->runs];
    output_check(lua, task_reader_find(reader, run, task, &output->error));
    const cJSON *meta = json_get(reader->task, "meta");
    return cJSON_IsObject(meta) ? meta : &none;
}

/* Reads the row that is the first argument. */
static const cJSON *check_row(lua_State *lua) {
    const LuaRow *row = luaL_checkudata(lua, 1, ROW_TYPE);
    if (row->is_meta) {
        lua_getiuservalue(lua, 1, 1);
        const cJSON *meta = read_meta(lua, row->run, lua_tostring(lua, -1));
        lua_pop(lua, 1);
        return meta;
    }
    const cJSON *json = row_try_read(lua, row->run, row->index);
    output_check(lua, json);
    return json;
}

/* The view keeps its task's id, so that it never needs the row again. */
static int get_meta(lua_State *lua) {
    const char *task = json_text(check_row(lua), "task", "");
    const LuaRow *row = lua_touserdata(lua, 1);
    *(LuaRow *)lua_newuserdatauv(lua, sizeof *row, 1) = (LuaRow){row->run, row->index, true};
    luaL_setmetatable(lua, ROW_TYPE);
    lua_pushstring(lua, task);
    lua_setiuservalue(lua, -2, 1);
    return 1;
}

/* An id follows from the row's place, and is often all that a report wants of it. */
static int get_member(lua_State *lua) {
    const LuaRow *row = luaL_checkudata(lua, 1, ROW_TYPE);
    if (!row->is_meta && same_text(luaL_checkstring(lua, 2), "id"))
        return row_push_id(lua, row->run, row->index);
    const cJSON *member = json_get(check_row(lua), luaL_checkstring(lua, 2));
    if (!member || cJSON_IsNull(member))
        return 0;
    output_push_json(lua, member);
    return 1;
}

/* A line of plain ASCII is safe as it stands, and copying it is quicker than printing it anew. */
static int to_json(lua_State *lua) {
    const cJSON *row = check_row(lua);
    bool is_meta = ((LuaRow *)lua_touserdata(lua, 1))->is_meta;
    Buffer *line = is_meta ? &output_of(lua)->text : &output_of(lua)->row.line;
    unsigned char unsafe = is_meta;
    if (is_meta)
        buffer_resize(line, 0);
    size_t i = 0;
    for (; i + 16 <= line->length; i += 16)
        for (size_t j = 0; j < 16; j++) /* the compiler makes this one vector operation */
            unsafe |= (unsigned char)(line->data[i + j] - ' ') >= 0x7f - ' ';
    for (; i < line->length; i++)
        unsafe |= (unsigned char)(line->data[i] - ' ') >= 0x7f - ' ';
    if (unsafe) {
        buffer_resize(line, 0);
        json_print(line, row);
    }
    lua_pushlstring(lua, line->data, line->length);
    return 1;
}

void rows_install(lua_State *lua) {
    luaL_newmetatable(lua, ROW_TYPE);
    luaL_setfuncs(lua, (luaL_Reg[]){{"__index", get_member}, {"__tostring", to_json}, {}}, 0);
    lua_pop(lua, 1);
}

static int print_indented(lua_State *lua) {
    const cJSON *json = check_row(lua);
    Buffer *text = &output_of(lua)->text;
    buffer_resize(text, 0);
    json_print_indented(text, json);
    lua_pushlstring(lua, text->data, text->length - 1);
    return 1;
}

static int read_whole(lua_State *lua) {
    output_push_json(lua, check_row(lua));
    return 1;
}

static bool open_folder(Output *output, const LuaRow *row) {
    if (output->folder_run == row->run && output->folder_index == row->index)
        return true;
    close_descriptor(&output->folder.fd);
    bool ok = trial_folder_open(row->run, row->index, &output->folder, &output->error);
    output->folder_run = ok ? row->run : nullptr;
    output->folder_index = row->index;
    return ok;
}

/* For "verifier", `row` is the one that was read last. */
static bool open_trial_file(Output *output, const LuaRow *row, const char *name, FILE **file,
                            uint64_t *size) {
    AUTO_FREE char *verifier = same_text(name, "verifier")
                                   ? verifier_file_name(json_number(output->row.json, "grade", 1))
                                   : nullptr;
    return open_folder(output, row) &&
           trial_file_open(&output->folder, verifier ? verifier : name, file, size, &output->error);
}

/* Into the Output's `text`. */
static bool read_answer(Output *output, const LuaRow *row, bool *found) {
    AUTO_FCLOSE FILE *file = nullptr;
    buffer_resize(&output->text, 0);
    if (!results_open_trial_file(row->run, row->index, "answer", &file, &output->error))
        return false;
    *found = file;
    return !file || file_read_descriptor(fileno(file), ANSWER_MAX, &output->text, &output->error) ||
           fail_within(&output->error, "%s: an answer", row->run->folder);
}

static int get_answer(lua_State *lua) {
    Output *output = output_of(lua);
    bool found = false;
    output_check(lua, read_answer(output, luaL_checkudata(lua, 1, ROW_TYPE), &found));
    if (found)
        lua_pushlstring(lua, output->text.data, output->text.length);
    return found;
}

static int close_stream(lua_State *lua) {
    close_file(&((luaL_Stream *)lua_touserdata(lua, 1))->f);
    return luaL_fileresult(lua, true, nullptr);
}

/* The `try_` functions give nil and the reason for a file that can't be read. */
static int return_problem(lua_State *lua) {
    lua_pushnil(lua);
    lua_pushstring(lua, output_of(lua)->error.text);
    return 2;
}

/* Ends the format if a `try_` function has returned a problem. */
static int insist(lua_State *lua, int results) {
    output_check(lua, results != 2);
    return results;
}

static int try_open_file(lua_State *lua) {
    luaL_checkudata(lua, 1, ROW_TYPE);
    const char *name = luaL_checkstring(lua, 2);
    if (same_text(name, "verifier"))
        check_row(lua);
    luaL_argcheck(lua, is_plain_relative(name), 2, "a path within the trial's folder expected");
    luaL_Stream *stream = lua_newuserdatauv(lua, sizeof *stream, 0);
    *stream = (luaL_Stream){nullptr, close_stream};
    luaL_setmetatable(lua, LUA_FILEHANDLE);
    uint64_t size;
    if (!open_trial_file(output_of(lua), lua_touserdata(lua, 1), name, &stream->f, &size))
        return return_problem(lua);
    lua_pushnil(lua);
    lua_pushinteger(lua, (lua_Integer)size);
    return stream->f ? 3 : 0;
}

static int open_file(lua_State *lua) {
    if (!insist(lua, try_open_file(lua)))
        return 0;
    lua_pop(lua, 2);
    return 1;
}

static int try_make_diff(lua_State *lua) {
    Output *output = output_of(lua);
    bool in_pieces = lua_isfunction(lua, 4);
    patch_free(&output->patch);
    output->patch =
        (Patch){.with_binaries = lua_toboolean(lua, 2),
                .only_utf8 = lua_toboolean(lua, 3),
                .size_wanted = in_pieces ? DIFF_PIECE : (size_t)luaL_optinteger(lua, 4, 0)};
    bool ok = open_folder(output, luaL_checkudata(lua, 1, ROW_TYPE)) &&
              patch_make(&output->folder, &output->patch, &output->error);
    if (!ok)
        return return_problem(lua);
    for (; in_pieces && output->patch.text.length; patch_advance(&output->patch)) {
        lua_pushvalue(lua, 4);
        lua_pushlstring(lua, output->patch.text.data, output->patch.text.length);
        lua_call(lua, 1, 0);
    }
    lua_pushlstring(lua, output->patch.text.data, output->patch.text.length);
    buffer_free(&output->patch.text);
    output_return_json(lua, json_new_strings(&output->patch.left_out));
    lua_pushinteger(lua, (lua_Integer)output->patch.ignored_count);
    return 3;
}

static int make_diff(lua_State *lua) {
    return insist(lua, try_make_diff(lua));
}

/* The arguments of `cells`. */
enum { COLUMNS = 2, NESTED, SEPARATOR, QUOTE };

static bool is_plain_word(const char *text) {
    const char *c = text;
    while (isalnum((unsigned char)*c) ||
           (c > text && (*c == '-' || *c == '_' || *c == '.' || *c == ':')))
        c++;
    return !*c;
}

static void add_cell(lua_State *lua, luaL_Buffer *line, Buffer *text, const cJSON *value) {
    bool string = cJSON_IsString(value);
    if (string && is_plain_word(value->valuestring)) {
        luaL_addstring(line, value->valuestring);
        return;
    }
    buffer_resize(text, 0);
    if (string)
        text_escape(text, value->valuestring, strlen(value->valuestring));
    else
        json_print(text, value);
    if (!string && !value->child) {
        luaL_addlstring(line, text->data, text->length);
        return;
    }
    lua_pushvalue(lua, QUOTE);
    lua_pushlstring(lua, text->data, text->length);
    lua_call(lua, 1, 1);
    luaL_addvalue(line);
}

/* Looks the member's column up in the table at `columns`. Returns the column, from 1. */
static size_t place_cell(lua_State *lua, int columns, const cJSON *member, const cJSON **cells) {
    lua_getfield(lua, columns, member->string);
    lua_Integer column = lua_tointeger(lua, -1);
    if (column < 0 || column > COLUMNS_MAX)
        luaL_error(lua, "a column must be from 1 to %d", COLUMNS_MAX);
    lua_pop(lua, 1);
    cells[column] = member;
    return (size_t)column;
}

/* The work that CSV has for each member of each row, which in Lua would double its time. */
static int join_cells(lua_State *lua) {
    const cJSON *row = check_row(lua), *cells[COLUMNS_MAX + 1] = {};
    char separator = *luaL_checkstring(lua, SEPARATOR);
    size_t last = 0;
    Output *output = output_of(lua);
    luaL_checktype(lua, QUOTE, LUA_TFUNCTION);
    output->row_users++; /* the format's own code runs meanwhile */
    JSON_EACH (member, row) {
        bool nested =
            cJSON_IsObject(member) && lua_getfield(lua, NESTED, member->string) != LUA_TNIL;
        for (const cJSON *part = nested ? member->child : member; part;
             part = nested ? part->next : nullptr) {
            size_t column = place_cell(lua, nested ? -1 : COLUMNS, part, cells);
            last = column > last ? column : last;
        }
        lua_pop(lua, cJSON_IsObject(member));
    }
    luaL_Buffer line;
    luaL_buffinit(lua, &line);
    for (size_t column = 1; column <= last; column++) {
        if (column > 1)
            luaL_addchar(&line, separator);
        if (cells[column] && !cJSON_IsNull(cells[column]))
            add_cell(lua, &line, &output->text, cells[column]);
    }
    output->row_users--;
    luaL_pushresult(&line);
    lua_pushinteger(lua, (lua_Integer)last);
    return 2;
}

void rows_add_functions(lua_State *lua) {
    static const luaL_Reg functions[] = {{"meta", get_meta},          {"indented", print_indented},
                                         {"read", read_whole},        {"open", open_file},
                                         {"diff", make_diff},         {"try_open", try_open_file},
                                         {"try_diff", try_make_diff}, {"cells", join_cells},
                                         {"answer", get_answer},      {nullptr, nullptr}};
    luaL_setfuncs(lua, functions, 0);
}
