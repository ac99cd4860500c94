#include "plan/reader.h"

#include <math.h>

static bool is_list_item(const char *path, size_t length) {
    return length && path[length - 1] == ']';
}

/* The innermost table that fails gives the line. It is on top, and its own path is `length` long.
 */
static bool place_error(Reader *reader, size_t length, const char *key) {
    if (reader->placed)
        return false;
    reader->placed = true;
    const char *path = buffer_text(&reader->path);
    if (*path)
        error_add_context(reader->error, "%s", path);
    if (!reader->script)
        return false;
    AUTO_FREE char *where = origin_describe(reader->script, origin_of(reader->lua, -1), key,
                                            is_list_item(path, length));
    return fail_within(reader->error, "%s", where);
}

Place reader_place(const Reader *reader) {
    int index = -1;
    while (!lua_istable(reader->lua, index))
        index--;
    return (Place){origin_of(reader->lua, index), copy_text(buffer_text(&reader->path))};
}

bool fail_at(const Script *script, const Place *place, Error *error) {
    bool item = is_list_item(place->path, strlen(place->path));
    const char *dot = strrchr(place->path, '.');
    AUTO_FREE char *where =
        origin_describe(script, place->origin, item || !dot ? NULL : dot + 1, item);
    return fail_within(error, "%s: %s", where, place->path);
}

bool read_expecting(Reader *reader, const char *what) {
    return fail(reader->error, "must be %s, not %s%s", what, lua_isnil(reader->lua, -1) ? "" : "a ",
                luaL_typename(reader->lua, -1));
}

/* The value is pushed over its key, and both are popped. */
static bool read_key(Reader *reader, const char *key, Read read, void *target) {
    size_t length = reader->path.length;
    lua_pushstring(reader->lua, key);
    lua_pushvalue(reader->lua, -1);
    bool absent = lua_rawget(reader->lua, -3) == LUA_TNIL;
    if (!absent)
        buffer_printf(&reader->path, "%s%s", length ? "." : "", key);
    bool ok = absent || read(reader, target);
    lua_pop(reader->lua, 2);
    if (!ok)
        return place_error(reader, length, key);
    buffer_resize(&reader->path, length);
    return true;
}

static bool list_keys(Reader *reader, Strings *keys) {
    lua_State *lua = reader->lua;
    if (!lua_istable(lua, -1) || !lua_checkstack(lua, 8))
        return read_expecting(reader, "a table");
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1)) {
        if (lua_type(lua, -2) != LUA_TSTRING) {
            lua_pop(lua, 2);
            error_set(reader->error, "holds a value with no key; write it as name = value");
            return place_error(reader, reader->path.length, NULL);
        }
        strings_add(keys, lua_tostring(lua, -2));
    }
    strings_sort(keys);
    return true;
}

static bool fail_unknown(Reader *reader, const Field *fields, const char *key) {
    Suggestion suggestion = {.word = key};
    AUTO_BUFFER known = {0};
    for (const Field *field = fields; field->name; field++) {
        suggestion_consider(&suggestion, field->name);
        buffer_printf(&known, "%s%s", known.length ? ", " : "; the keys here are ", field->name);
    }
    error_set(reader->error, "unknown key \"%s\"%s", key,
              suggestion.best ? suggestion_phrase(&suggestion).text : buffer_text(&known));
    return place_error(reader, reader->path.length, key);
}

bool read_fields(Reader *reader, const Field *fields, void *target) {
    AUTO_STRINGS keys = {0};
    if (!list_keys(reader, &keys))
        return false;
    for (size_t i = 0; i < keys.count; i++) {
        const Field *field = fields;
        while (field->name && !same_text(field->name, keys.items[i]))
            field++;
        if (!field->name)
            return fail_unknown(reader, fields, keys.items[i]);
    }
    for (const Field *field = fields; field->name; field++) {
        if (strings_contain(&keys, field->name)) {
            if (!read_key(reader, field->name, field->read, (char *)target + field->offset))
                return false;
        } else if (field->required) {
            error_set(reader->error, "\"%s\" is missing", field->name);
            return place_error(reader, reader->path.length, NULL);
        }
    }
    return true;
}

bool read_members(Reader *reader, Read read_member, void *target) {
    AUTO_STRINGS keys = {0};
    if (!list_keys(reader, &keys))
        return false;
    for (size_t i = 0; i < keys.count; i++)
        if (!read_key(reader, keys.items[i], read_member, target))
            return false;
    return true;
}

/* Counts the keys of the table on top that are places in a list, and the others. */
static size_t count_items(lua_State *lua, size_t *others) {
    size_t count = 0;
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1))
        ++*(lua_isinteger(lua, -2) ? &count : others);
    return count;
}

bool read_list(Reader *reader, Read read_item, size_t item_size, void *items, size_t *count) {
    lua_State *lua = reader->lua;
    size_t others = !lua_istable(lua, -1), length = reader->path.length;
    *count = others ? 0 : count_items(lua, &others);
    bool single = others && !*count;
    *count += single;
    char *array = *(void **)items = allocate(*count, item_size);
    if (single)
        return read_item(reader, array);
    if (others)
        return fail(reader->error, "must be a list, with no named keys beside its items");
    for (size_t i = 0; i < *count; i++) {
        buffer_printf(&reader->path, "[%zu]", i + 1);
        bool ok = lua_rawgeti(lua, -1, (lua_Integer)i + 1) != LUA_TNIL
                      ? read_item(reader, array + i * item_size)
                      : fail(reader->error, "is nil; is a name misspelled?");
        if (!ok && lua_istable(lua, -1))
            place_error(reader, reader->path.length, NULL);
        lua_pop(lua, 1);
        if (!ok)
            return false;
        buffer_resize(&reader->path, length);
    }
    return true;
}

bool read_bytes(Reader *reader, void *buffer) {
    size_t length;
    if (lua_type(reader->lua, -1) != LUA_TSTRING && !lua_isinteger(reader->lua, -1))
        return read_expecting(reader, "text");
    const char *bytes = lua_tolstring(reader->lua, -1, &length);
    buffer_add(buffer, bytes, length);
    return true;
}

bool read_text(Reader *reader, void *text) {
    AUTO_BUFFER bytes = {0};
    if (!read_bytes(reader, &bytes))
        return false;
    if (strlen(buffer_text(&bytes)) < bytes.length)
        return fail(reader->error, "may not hold a NUL");
    *(char **)text = buffer_take(&bytes);
    return true;
}

bool read_name(Reader *reader, void *text) {
    return read_text(reader, text) && (**(char **)text || fail(reader->error, "may not be empty"));
}

bool read_strings(Reader *reader, void *strings) {
    AUTO_STRINGS items = {0};
    bool ok = read_list(reader, read_text, sizeof(char *), &items.items, &items.count);
    if (ok)
        strings_add_all(strings, &items);
    return ok;
}

static bool read_variable(Reader *reader, void *strings) {
    lua_State *lua = reader->lua;
    const char *name = lua_tostring(lua, -2);
    AUTO_FREE char *value = NULL;
    if (!*name || strchr(name, '='))
        return fail(reader->error, "is not a variable's name");
    if (lua_isboolean(lua, -1))
        value = copy_text(lua_toboolean(lua, -1) ? "true" : "false");
    else if (lua_type(lua, -1) == LUA_TNUMBER)
        value = copy_text(lua_tostring(lua, -1));
    else if (!read_text(reader, &value))
        return false;
    /* The kernel's bound on one string of a program's start. */
    if (strlen(name) + strlen(value) + 2 > 128 * KIB)
        return fail(reader->error, "is over 128 KiB; make it a fixture");
    strings_set_variable(strings, name, value);
    return true;
}

bool read_variables(Reader *reader, void *strings) {
    return read_members(reader, read_variable, strings);
}

bool read_flag(Reader *reader, void *flag) {
    *(bool *)flag = lua_toboolean(reader->lua, -1);
    return lua_isboolean(reader->lua, -1) || read_expecting(reader, "true or false");
}

bool read_switch(Reader *reader, void *value) {
    bool flag;
    bool ok = read_flag(reader, &flag);
    *(Switch *)value = flag ? YES : NO;
    return ok;
}

bool read_count(Reader *reader, void *count) {
    lua_Integer number = lua_tointeger(reader->lua, -1);
    *(uint64_t *)count = (uint64_t)number;
    return number > 0 || fail(reader->error, "must be a whole number above 0");
}

bool read_number(Reader *reader, void *number) {
    *(double *)number = lua_tonumber(reader->lua, -1);
    if (lua_type(reader->lua, -1) != LUA_TNUMBER)
        return read_expecting(reader, "a number");
    return isfinite(*(double *)number) || fail(reader->error, "must be a finite number");
}

bool read_size(Reader *reader, void *bytes) {
    const char *text = lua_tostring(reader->lua, -1);
    if (!text)
        return read_expecting(reader, "a size such as \"512M\"");
    return (parse_size(text, bytes) && *(uint64_t *)bytes) ||
           fail(reader->error, "\"%s\" is not a size such as \"512M\" or \"2G\"", text);
}

bool read_duration(Reader *reader, void *milliseconds) {
    if (!lua_isstring(reader->lua, -1))
        return read_expecting(reader, "a time such as \"10m\"");
    AUTO_FREE char *text = lua_type(reader->lua, -1) == LUA_TNUMBER
                               ? format_text("%.3fs", lua_tonumber(reader->lua, -1))
                               : copy_text(lua_tostring(reader->lua, -1));
    return amount_parse(TIME, text, milliseconds, reader->error);
}

bool read_function(Reader *reader, void *reference) {
    if (!lua_isfunction(reader->lua, -1))
        return read_expecting(reader, "a function");
    lua_pushvalue(reader->lua, -1);
    *(int *)reference = luaL_ref(reader->lua, LUA_REGISTRYINDEX);
    return true;
}

bool read_choice(Reader *reader, const char *const *choices, int *index) {
    AUTO_FREE char *text = NULL;
    AUTO_BUFFER known = {0};
    if (!read_text(reader, &text))
        return false;
    Suggestion suggestion = {.word = text};
    for (*index = 0; choices[*index]; ++*index) {
        if (same_text(text, choices[*index]))
            return true;
        suggestion_consider(&suggestion, choices[*index]);
        buffer_printf(&known, "%s\"%s\"", *index ? " or " : "", choices[*index]);
    }
    return fail(reader->error, "must be %s, not \"%s\"%s", buffer_text(&known), text,
                suggestion_phrase(&suggestion).text);
}
