/* What plugins take from the host: files, listings and values. A run pins each, and sees the same
 * when it is opened again. */
#include "plan/lua/csv.h"
#include "plan/lua/internal.h"
#include "util/files.h"
#include "util/text.h"

#include <glob.h>

/* Each pushes its result. `text` may be changed. */
typedef bool (*Decoder)(lua_State *lua, Buffer *text, const TableOptions *options, Error *error);

static bool decode_bytes(lua_State *lua, Buffer *text, const TableOptions *, Error *) {
    lua_pushlstring(lua, buffer_text(text), text->length);
    return true;
}

static bool check_text(Buffer *text, Error *error) {
    size_t valid = utf8_valid_length(text->data, text->length), line = 1;
    if (valid < text->length) {
        for (size_t i = 0; i < valid; i++)
            line += text->data[i] == '\n';
        return fail(error, "line %zu is not UTF-8 text; save the file with that encoding", line);
    }
    buffer_drop_front(text, starts_with(buffer_text(text), "\xef\xbb\xbf") ? 3 : 0);
    return true;
}

/* As an editor shows it: with no BOM, and "\n" at each line's end. */
static bool decode_text(lua_State *lua, Buffer *text, const TableOptions *, Error *error) {
    if (!check_text(text, error))
        return false;
    luaL_gsub(lua, luaL_gsub(lua, buffer_text(text), "\r\n", "\n"), "\r", "\n");
    return true;
}

static bool decode_json(lua_State *lua, Buffer *text, const TableOptions *, Error *error) {
    return check_text(text, error) && value_parse(lua, buffer_text(text), text->length, error);
}

static bool decode_lines(lua_State *lua, Buffer *text, const TableOptions *, Error *error) {
    if (!check_text(text, error))
        return false;
    lua_newtable(lua);
    lua_Integer count = 0;
    char *rest = text->data;
    const char *line_end = strchr(buffer_text(text), '\n') ? "\n" : "\r";
    for (size_t number = 1; rest; number++) {
        const char *line = strsep(&rest, line_end);
        if (!line[strspn(line, " \t\r")])
            continue;
        if (!value_parse(lua, line, strlen(line), error))
            return fail_within(error, "line %zu%s", number,
                               count ? "" : " (each line must be a whole value)");
        lua_rawseti(lua, -2, ++count);
    }
    return true;
}

static bool decode_csv(lua_State *lua, Buffer *text, const TableOptions *options, Error *error) {
    AUTO(table_free) Table table = {};
    if (!check_text(text, error) || !table_parse(buffer_text(text), *options, &table, error))
        return false;
    const char *cell = table.cells.data;
    lua_createtable(lua, (int)smaller(table.row_count, INT32_MAX), 0);
    for (size_t row = 1; row <= table.row_count; row++) {
        lua_createtable(lua, 0, (int)table.names.count);
        for (size_t i = 0; i < table.names.count; i++, cell += strlen(cell) + 1) {
            lua_pushstring(lua, cell);
            lua_setfield(lua, -2, table.names.items[i]);
        }
        lua_rawseti(lua, -2, (lua_Integer)row);
    }
    return true;
}

static bool push_file(lua_State *lua, const char *name, Decoder decode, const TableOptions *options,
                      Error *error) {
    Script *script = script_of(lua);
    AUTO_FREE char *path = path_join(script->folder, name);
    AUTO_BUFFER text = {};
    bool read = sources_read(script->sources, path, &text, error);
    call_note_wait();
    return read && ((gunzip(&text, error) && decode(lua, &text, options, error)) ||
                    fail_within(error, "%s", name));
}

/* read(path, format, delimiter, skip) */
int read_data(lua_State *lua) {
    static const char *const formats[] = {"bytes", "text", "json", "jsonl", "csv", nullptr};
    static const Decoder decoders[] = {decode_bytes, decode_text, decode_json, decode_lines,
                                       decode_csv};
    const char *name = luaL_checkstring(lua, 1);
    Decoder decode = decoders[luaL_checkoption(lua, 2, nullptr, formats)];
    TableOptions options = {*luaL_optstring(lua, 3, ""), (size_t)luaL_optinteger(lua, 4, 0)};
    Error error;
    return push_file(lua, name, decode, &options, &error) ? 1 : script_raise(lua, &error);
}

/* Adds a pattern that matches just this folder, and a slash. */
static void add_literal_folder(Buffer *pattern, const char *folder) {
    for (const char *c = folder; *c; c++)
        buffer_printf(pattern, "%s%c%s", strchr("*?[\\", *c) ? "\\" : "", *c, c[1] ? "" : "/");
}

static bool list_matches(const Script *script, const char *pattern, Buffer *names, Error *error) {
    AUTO_FREE char *key = format_text("glob:%s", pattern);
    const char *pinned = map_get(script->sources->pins, key);
    if (pinned) {
        buffer_add_text(names, pinned);
        return sources_note_use(script->sources, key, error);
    }
    AUTO_BUFFER whole = {};
    add_literal_folder(&whole, *pattern == '/' ? "" : script->folder);
    buffer_add_text(&whole, pattern);
    AUTO(globfree) glob_t found = {};
    glob(whole.data, 0, nullptr, &found);
    size_t skip = *pattern == '/' ? 0 : strlen(script->folder) + 1;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (strchr(found.gl_pathv[i] + skip, '\n'))
            return fail(error, "%s matches a name with a line break in it", pattern);
        buffer_printf(names, "%s\n", found.gl_pathv[i] + skip);
    }
    map_set(script->sources->pins, key, buffer_text(names));
    return sources_note_use(script->sources, key, error);
}

static bool push_matches(lua_State *lua, const char *pattern, const char *folder, Error *error) {
    AUTO_BUFFER names = {};
    AUTO_BUFFER within = {};
    add_literal_folder(&within, folder);
    buffer_add_text(&within, pattern);
    if (!list_matches(script_of(lua), buffer_text(&within), &names, error))
        return false;
    lua_newtable(lua);
    lua_Integer count = 0;
    for (char *rest = names.data; rest && *rest;) {
        lua_pushstring(lua, strsep(&rest, "\n"));
        lua_rawseti(lua, -2, ++count);
    }
    return true;
}

/* glob(pattern, folder) */
int glob_files(lua_State *lua) {
    const char *pattern = luaL_checkstring(lua, 1), *folder = luaL_optstring(lua, 2, "");
    Error error;
    return push_matches(lua, pattern, folder, &error) ? 1 : script_raise(lua, &error);
}

static bool leads_out(const Script *script, const char *path, const char *folder) {
    AUTO_FREE char *whole_path = path_join(script->folder, path);
    AUTO_FREE char *whole_folder = path_join(script->folder, folder);
    AUTO_FREE char *real_path = realpath(whole_path, nullptr);
    AUTO_FREE char *real_folder = realpath(whole_folder, nullptr);
    return real_path && !(real_folder && path_within(real_path, real_folder));
}

/* leads_out(path, folder): whether it is there and, with links followed, not in the folder. This is
 * not pinned, so a run that is opened again without its files is told no. */
int test_leads_out(lua_State *lua) {
    const char *path = luaL_checkstring(lua, 1), *folder = luaL_checkstring(lua, 2);
    lua_pushboolean(lua, leads_out(script_of(lua), path, folder));
    return 1;
}

/* pin(key, make): the text that `make` gave when the run began. */
int pin_text(lua_State *lua) {
    StringMap *pins = script_of(lua)->sources->pins;
    luaL_checktype(lua, 2, LUA_TFUNCTION);
    const char *name = lua_pushfstring(lua, "value:%s", luaL_checkstring(lua, 1));
    if (!map_get(pins, name)) {
        lua_pushvalue(lua, 2);
        lua_call(lua, 0, 1);
        size_t length;
        const char *text = lua_tolstring(lua, -1, &length);
        luaL_argcheck(lua, text && strlen(text) == length, 2, "it must return text with no NUL");
        map_set_once(pins, name, strlen(name), text); /* another trial may have been quicker */
    }
    Error error;
    if (!sources_note_use(script_of(lua)->sources, name, &error))
        return script_raise(lua, &error);
    lua_pushstring(lua, map_get(pins, name));
    return 1;
}
