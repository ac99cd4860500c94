/* The module trialbox.native: what plugins/trialbox/init.lua makes public and Lua can't do itself.
 */
#include "base/files.h"
#include "base/text.h"
#include "inputs/table.h"
#include "lua/internal.h"

#include <glob.h>

/* Each pushes its result. `text` may be changed. */
typedef bool (*Decoder)(lua_State *lua, Buffer *text, const TableOptions *options, Error *error);

static bool decode_bytes(lua_State *lua, Buffer *text, const TableOptions *options, Error *error) {
    (void)options, (void)error;
    lua_pushlstring(lua, buffer_text(text), text->length);
    return true;
}

static bool check_text(Buffer *text, Error *error) {
    size_t line = 1;
    uint32_t code;
    for (size_t i = 0, size; i < text->length; i += size, line += code == '\n')
        if (!(size = utf8_decode(text->data + i, text->length - i, &code)) || !code)
            return fail(error, "line %zu is not UTF-8 text; save the file with that encoding",
                        line);
    buffer_drop_front(text, starts_with(buffer_text(text), "\xef\xbb\xbf") ? 3 : 0);
    return true;
}

static bool push_json(lua_State *lua, const char *text, size_t length, Error *error) {
    AUTO_JSON *document = json_parse(text, length, error);
    if (document)
        value_push(lua, document);
    return document;
}

static bool decode_json(lua_State *lua, Buffer *text, const TableOptions *options, Error *error) {
    (void)options;
    return check_text(text, error) && push_json(lua, buffer_text(text), text->length, error);
}

static bool decode_lines(lua_State *lua, Buffer *text, const TableOptions *options, Error *error) {
    (void)options;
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
        if (!push_json(lua, line, strlen(line), error))
            return fail_within(error, "line %zu%s", number,
                               count ? "" : " (each line must be a whole value)");
        lua_rawseti(lua, -2, ++count);
    }
    return true;
}

static bool decode_csv(lua_State *lua, Buffer *text, const TableOptions *options, Error *error) {
    AUTO(table_free) Table table = {0};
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
    AUTO_BUFFER text = {0};
    return sources_read(script->sources, path, &text, error) &&
           ((gunzip(&text, error) && decode(lua, &text, options, error)) ||
            fail_within(error, "%s", name));
}

/* read(path, format, delimiter, skip) */
static int read_file(lua_State *lua) {
    static const char *const formats[] = {"bytes", "json", "jsonl", "csv", NULL};
    static const Decoder decoders[] = {decode_bytes, decode_json, decode_lines, decode_csv};
    const char *name = luaL_checkstring(lua, 1);
    Decoder decode = decoders[luaL_checkoption(lua, 2, NULL, formats)];
    TableOptions options = {*luaL_optstring(lua, 3, ""), (size_t)luaL_optinteger(lua, 4, 0)};
    Error error;
    return push_file(lua, name, decode, &options, &error) ? 1 : script_raise(lua, &error);
}

/* Listings are pinned, so that a resumed run sees the files that there were. */
static bool list_matches(const Script *script, const char *pattern, Buffer *names, Error *error) {
    AUTO_FREE char *key = format_text("glob:%s", pattern);
    const char *pinned = pins_get(script->sources->pins, key);
    if (pinned) {
        buffer_add_text(names, pinned);
        return true;
    }
    AUTO_BUFFER whole = {0};
    for (const char *c = script->folder; *pattern != '/' && *c; c++)
        buffer_printf(&whole, "%s%c%s", strchr("*?[\\", *c) ? "\\" : "", *c, c[1] ? "" : "/");
    buffer_add_text(&whole, pattern);
    AUTO(globfree) glob_t found = {0};
    glob(whole.data, 0, NULL, &found);
    size_t skip = *pattern == '/' ? 0 : strlen(script->folder) + 1;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (strchr(found.gl_pathv[i] + skip, '\n'))
            return fail(error, "%s matches a name with a line break in it", pattern);
        buffer_printf(names, "%s\n", found.gl_pathv[i] + skip);
    }
    pins_set(script->sources->pins, key, buffer_text(names));
    return true;
}

static bool push_matches(lua_State *lua, const char *pattern, Error *error) {
    AUTO_BUFFER names = {0};
    if (!list_matches(script_of(lua), pattern, &names, error))
        return false;
    lua_newtable(lua);
    lua_Integer count = 0;
    for (char *rest = names.data; rest && *rest;) {
        lua_pushstring(lua, strsep(&rest, "\n"));
        lua_rawseti(lua, -2, ++count);
    }
    return true;
}

static int glob_files(lua_State *lua) {
    Error error;
    return push_matches(lua, luaL_checkstring(lua, 1), &error) ? 1 : script_raise(lua, &error);
}

static int decode(lua_State *lua) {
    size_t length;
    const char *text = luaL_checklstring(lua, 1, &length);
    Error error;
    if (push_json(lua, text, length, &error))
        return 1;
    lua_pushnil(lua);
    lua_pushstring(lua, error.text);
    return 2;
}

static bool push_encoded(lua_State *lua, Error *error) {
    AUTO_JSON *node = value_to_json(lua, 1, error);
    AUTO_BUFFER text = {0};
    if (node)
        json_print(&text, node);
    lua_pushlstring(lua, buffer_text(&text), text.length);
    return node;
}

static int encode(lua_State *lua) {
    Error error;
    luaL_checkany(lua, 1);
    return push_encoded(lua, &error) ? 1 : script_raise(lua, &error);
}

/* suggest(word, known): `; did you mean "..."?`, or nothing. */
static int suggest(lua_State *lua) {
    Suggestion suggestion = {.word = luaL_checkstring(lua, 1)};
    luaL_checktype(lua, 2, LUA_TTABLE);
    for (lua_Integer i = 1; lua_rawgeti(lua, 2, i) == LUA_TSTRING; i++, lua_pop(lua, 1))
        suggestion_consider(&suggestion, lua_tostring(lua, -1));
    lua_pushstring(lua, suggestion_phrase(&suggestion).text);
    return 1;
}

static int raise_at_user(lua_State *lua) {
    Error error;
    error_set(&error, "%s", luaL_checkstring(lua, 1));
    return script_raise(lua, &error);
}

int open_native(lua_State *lua) {
    static const luaL_Reg functions[] = {{"read", read_file},       {"glob", glob_files},
                                         {"decode", decode},        {"encode", encode},
                                         {"suggest", suggest},      {"fail", raise_at_user},
                                         {"modules", list_modules}, {NULL, NULL}};
    luaL_newlib(lua, functions);
    lua_pushlightuserdata(lua, NULL);
    lua_setfield(lua, -2, "null");
    lua_pushliteral(lua, DATA_DIR "/plugins");
    lua_setfield(lua, -2, "built_in");
    return 1;
}
