/* The file and line of a user's mistake. Lua keeps no place for a table, so one is noted as each is
 * made. */
#include "plan/lua/internal.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/process.h"

#include <ctype.h>

/* How far below its table's opening brace a key is looked for. */
#define KEY_REACH 200

Origin origin_now;
size_t origin_offset;

static Strings chunk_names, paths;

void origin_note_file(const char *chunk_name, const char *path) {
    strings_add(&chunk_names, chunk_name);
    strings_add(&paths, path);
}

void origin_forget_files(void) {
    strings_free(&chunk_names);
    strings_free(&paths);
    origin_now = (Origin){0};
}

/* A table that a built-in plugin makes gets the user's line that called it. */
void origin_note_line(lua_State *lua, lua_Debug *event) {
    lua_getinfo(lua, "S", event);
    for (size_t i = 0; *event->source == '@' && i < chunk_names.count; i++)
        if (same_text(chunk_names.items[i], event->source))
            origin_now = (Origin){(uint32_t)i + 1, (uint32_t)event->currentline};
}

Origin origin_of(lua_State *lua, int index) {
    Origin origin = {0};
    if (lua_istable(lua, index))
        memcpy(&origin, (const char *)lua_topointer(lua, index) + origin_offset, sizeof origin);
    return origin;
}

static bool sets_key(const char *line, const char *key) {
    for (const char *found = line; *key && (found = strstr(found, key)); found++) {
        const char *after = found + strlen(key);
        after += strspn(after, "\"'] \t");
        if ((found == line || !(isalnum((unsigned char)found[-1]) || found[-1] == '_')) &&
            *after == '=' && after[1] != '=')
            return true;
    }
    return false;
}

static const char *code_of(const char *line) {
    line += strspn(line, " \t\r");
    return starts_with(line, "--") ? "" : line;
}

/* Lua counts a table to the line of the token before it, which for a list's item is often above. */
static uint32_t refine(char *text, uint32_t start, const char *key, bool list_item) {
    uint32_t number = 0;
    AUTO_STRINGS lines = {0};
    while (text && lines.count < KEY_REACH) {
        const char *line = strsep(&text, "\n");
        if (++number >= start)
            strings_add(&lines, code_of(line));
    }
    size_t first = 1;
    while (first < lines.count && !*lines.items[first])
        first++;
    if (!list_item || first >= lines.count || *lines.items[first] != '{')
        first = 0;
    for (size_t i = first; key && i < lines.count; i++)
        if (sets_key(lines.items[i], key))
            return start + (uint32_t)i;
    return start + (uint32_t)first;
}

char *origin_describe(const Script *script, Origin origin, const char *key, bool list_item) {
    if (!origin.file)
        return copy_text(script->shown);
    AUTO_BUFFER text = {0};
    Error ignored;
    if (sources_read(script->sources, paths.items[origin.file - 1], &text, &ignored))
        origin.line = refine(text.data, origin.line, key, list_item);
    return format_text("%s:%u", chunk_names.items[origin.file - 1] + 1, origin.line);
}

static bool is_plugin(const char *source) {
    for (const char *const *family = ARGV("agents", "fixtures", "graders", "hooks"); *family;
         family++) {
        AUTO_FREE char *folder = format_text("trialbox/%s/", *family);
        if (strstr(source, folder))
            return true;
    }
    return false;
}

/* The nearest level in a user's file, or 0. A plugin counts only if no such file called it. */
static int find_users_level(lua_State *lua) {
    lua_Debug frame;
    int plugin = 0;
    for (int level = 1; lua_getstack(lua, level, &frame) && lua_getinfo(lua, "S", &frame);
         level++) {
        if (*frame.source == '@' && !is_plugin(frame.source))
            return level;
        if (*frame.source == '@' && !plugin)
            plugin = level;
    }
    return plugin;
}

int script_raise(lua_State *lua, const Error *error) {
    int level = find_users_level(lua);
    /* `return tb.experiment { ... }` is a tail call, which leaves no line. */
    if (level)
        luaL_where(lua, level);
    else
        lua_pushfstring(lua, fiber_current() ? "" : "%s: ", script_of(lua)->shown);
    lua_pushstring(lua, error->text);
    lua_concat(lua, 2);
    return lua_error(lua);
}
