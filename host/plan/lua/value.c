/* Between Lua values and JSON. */
#include "plan/inputs_version.h"
#include "plan/lua/internal.h"
#include "strict.h"

#include <errno.h>
#include <math.h>

/* The metatable of an empty table that stands for [] and not {}. */
#define EMPTY_LIST "trialbox.list"
/* A table in the registry, from each function of the plan to its reference. */
#define FUNCTIONS "trialbox.functions"
#define EXACT_MAX 9007199254740992.0
/* Tables that share tables can spell out to far more than they take. */
#define VALUES_MAX 10000000

void value_push_text(lua_State *lua, const char *held) {
    if (!strchr(held, '\xc0')) {
        lua_pushstring(lua, held);
        return;
    }
    AUTO_BUFFER bytes = {};
    json_add_bytes(&bytes, held);
    lua_pushlstring(lua, bytes.data, bytes.length);
}

static bool keeps_floats(lua_State *lua) {
    const Sources *sources = script_of(lua)->sources;
    return !sources || !sources->recorded || map_get(sources->pins, INPUTS_PIN);
}

/* A whole number beyond 64 bits becomes its digits, so that none is lost. */
static void push_number(lua_State *lua, const cJSON *node) {
    double number = node->valuedouble;
    bool is_float = node->valuestring && strpbrk(node->valuestring, ".e");
    const char *digits = is_float ? nullptr : node->valuestring;
    errno = 0;
    long long whole = digits ? strtoll(digits, nullptr, 10) : 0;
    if (digits && errno)
        lua_pushstring(lua, digits);
    else if (digits)
        lua_pushinteger(lua, whole);
    else if (fabs(number) <= EXACT_MAX && number == floor(number) &&
             !(is_float && keeps_floats(lua)))
        lua_pushinteger(lua, (lua_Integer)number);
    else
        lua_pushnumber(lua, number);
}

void value_push(lua_State *lua, const cJSON *node) {
    luaL_checkstack(lua, 3, nullptr);
    if (cJSON_IsString(node)) {
        value_push_text(lua, node->valuestring);
    } else if (cJSON_IsNumber(node)) {
        push_number(lua, node);
    } else if (cJSON_IsBool(node)) {
        lua_pushboolean(lua, cJSON_IsTrue(node));
    } else if (cJSON_IsObject(node)) {
        lua_createtable(lua, 0, cJSON_GetArraySize(node));
        JSON_EACH (member, node) {
            if (cJSON_IsNull(member))
                continue;
            value_push_text(lua, member->string);
            value_push(lua, member);
            lua_rawset(lua, -3);
        }
    } else if (cJSON_IsArray(node)) {
        lua_Integer index = 0;
        lua_createtable(lua, cJSON_GetArraySize(node), 0);
        JSON_EACH (item, node) {
            value_push(lua, item);
            lua_rawseti(lua, -2, ++index);
        }
        if (!index) {
            luaL_newmetatable(lua, EMPTY_LIST);
            lua_setmetatable(lua, -2);
        }
    } else {
        lua_pushlightuserdata(lua, nullptr);
    }
}

bool value_parse(lua_State *lua, const char *text, size_t length, Error *error) {
    AUTO_JSON *document = json_parse(text, length, error);
    if (document)
        value_push(lua, document);
    return document;
}

typedef struct {
    lua_State *lua;
    size_t values;
    bool of_plan;
    Error *error;
} Conversion;

static cJSON *convert(Conversion *conversion, int depth);

static bool is_list(lua_State *lua) {
    size_t length = lua_rawlen(lua, -1), keys = 0;
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1))
        if (++keys > length)
            return lua_pop(lua, 2), false;
    if (keys || !lua_getmetatable(lua, -1))
        return keys && keys == length;
    luaL_getmetatable(lua, EMPTY_LIST);
    bool marked = lua_rawequal(lua, -1, -2);
    lua_pop(lua, 2);
    return marked;
}

static cJSON *convert_list(Conversion *conversion, int depth) {
    lua_State *lua = conversion->lua;
    cJSON *list = cJSON_CreateArray();
    for (size_t i = 1, length = lua_rawlen(lua, -1); list && i <= length; i++) {
        lua_rawgeti(lua, -1, (lua_Integer)i);
        if (!cJSON_AddItemToArray(list, convert(conversion, depth + 1)))
            json_free(&list);
        lua_pop(lua, 1);
    }
    return list;
}

static cJSON *convert_text(lua_State *lua, int index) {
    size_t length;
    const char *text = lua_tolstring(lua, index, &length);
    return json_new_text(text, length);
}

/* A key may hold any bytes, in the same form as a value does. */
char *value_hold_key(const char *key, size_t length) {
    if (!memchr(key, '\0', length) && !memchr(key, '\xc0', length))
        return memcpy(allocate(length + 1, 1), key, length);
    AUTO_JSON *held = json_new_text(key, length);
    return copy_text(held->valuestring);
}

static int compare_members(const void *left, const void *right) {
    return strcmp((*(cJSON *const *)left)->string, (*(cJSON *const *)right)->string);
}

/* Keys come sorted, since Lua's order differs from one process to the next. */
static cJSON *convert_object(Conversion *conversion, int depth) {
    lua_State *lua = conversion->lua;
    AUTO_FREE cJSON **members = nullptr;
    size_t count = 0;
    bool ok = true;
    for (lua_pushnil(lua); ok && lua_next(lua, -2); lua_pop(lua, ok ? 1 : 2)) {
        cJSON *member = nullptr;
        if (lua_type(lua, -2) == LUA_TSTRING)
            member = convert(conversion, depth + 1);
        else
            error_set(conversion->error,
                      "a table must be a list with no gaps, or have only text keys");
        if ((ok = member)) {
            member->string = value_hold_key(lua_tostring(lua, -2), lua_rawlen(lua, -2));
            *APPEND(members, count) = member;
        }
    }
    if (count)
        qsort(members, count, sizeof(cJSON *), compare_members);
    cJSON *object = cJSON_CreateObject();
    for (size_t i = 0; i < count; i++)
        cJSON_AddItemToArray(object, members[i]);
    if (!ok)
        json_free(&object);
    return object;
}

static cJSON *convert_number(lua_State *lua) {
    double number = lua_tonumber(lua, -1);
    cJSON *node = isfinite(number) ? cJSON_CreateNumber(number) : cJSON_CreateNull();
    if (lua_isinteger(lua, -1) && fabs(number) >= 1e15)
        node->valuestring = format_text("%lld", lua_tointeger(lua, -1));
    else if (!lua_isinteger(lua, -1) && isfinite(number) && keeps_floats(lua))
        json_mark_float(node);
    return node;
}

/* A function has one reference, however often it is converted. */
static cJSON *convert_function(lua_State *lua) {
    luaL_checkstack(lua, 4, nullptr);
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, FUNCTIONS);
    lua_pushvalue(lua, -2);
    if (lua_rawget(lua, -2) == LUA_TNIL) {
        lua_pushvalue(lua, -3);
        lua_pushinteger(lua, luaL_ref(lua, LUA_REGISTRYINDEX));
        lua_replace(lua, -2);
        lua_pushvalue(lua, -3);
        lua_pushvalue(lua, -2);
        lua_rawset(lua, -4);
    }
    cJSON *reference = cJSON_CreateNumber((double)lua_tointeger(lua, -1));
    lua_pop(lua, 2);
    return reference;
}

/* Converts the value on top. */
static cJSON *convert(Conversion *conversion, int depth) {
    lua_State *lua = conversion->lua;
    if (conversion->of_plan && lua_isfunction(lua, -1))
        return convert_function(lua);
    conversion->values += !conversion->of_plan;
    if (depth > JSON_DEPTH_MAX / 2 + conversion->of_plan || conversion->values > VALUES_MAX ||
        !lua_checkstack(lua, 4)) {
        error_set(conversion->error, "a table is too large, is nested too deeply, or holds itself");
        return nullptr;
    }
    switch (lua_type(lua, -1)) {
    case LUA_TNIL:
    case LUA_TLIGHTUSERDATA:
        return cJSON_CreateNull();
    case LUA_TBOOLEAN:
        return cJSON_CreateBool(lua_toboolean(lua, -1));
    case LUA_TNUMBER:
        return convert_number(lua);
    case LUA_TSTRING:
        return convert_text(lua, -1);
    case LUA_TTABLE:
        return is_list(lua) ? convert_list(conversion, depth) : convert_object(conversion, depth);
    default:
        error_set(conversion->error, "a %s can't be kept as JSON", luaL_typename(lua, -1));
        return nullptr;
    }
}

static cJSON *convert_at(lua_State *lua, int index, bool of_plan, Error *error) {
    lua_pushvalue(lua, index);
    cJSON *node = convert(&(Conversion){.lua = lua, .of_plan = of_plan, .error = error}, 0);
    lua_pop(lua, 1);
    return node;
}

cJSON *value_to_json(lua_State *lua, int index, Error *error) {
    return convert_at(lua, index, false, error);
}

cJSON *value_to_plan_json(lua_State *lua, int index, Error *error) {
    return convert_at(lua, index, true, error);
}
