/* The quick part of plugins/trialbox/plan/keys.lua, which says what a trial's keys are. */
#include "plan/lua/internal.h"
#include "util/amounts.h"
#include "util/digest.h"

#include <endian.h>
#include <sodium/utils.h>

#define SUM_DIGITS 16

typedef struct {
    const char *name; /* belongs to Lua */
    size_t length;
    uint64_t sum;
} Key;

typedef struct {
    Key *items;
    size_t count;
} Keys;

int digest_number(lua_State *lua) {
    size_t lengths[2];
    const char *first = luaL_checklstring(lua, 1, &lengths[0]);
    const char *second = luaL_checklstring(lua, 2, &lengths[1]);
    Hasher hasher = hasher_new();
    uint64_t words[4];
    hasher_add(&hasher, first, lengths[0] + 1);
    hasher_add(&hasher, second, lengths[1]);
    crypto_generichash_final(&hasher, (unsigned char *)words, sizeof words);
    lua_pushinteger(lua, (lua_Integer)be64toh(words[0]));
    return 1;
}

static int compare_names(const void *left, const void *right) {
    const Key *a = left, *b = right;
    int order = memcmp(a->name, b->name, smaller(a->length, b->length));
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

static int compare_sums(const void *left, const void *right) {
    const Key *a = left, *b = right;
    return a->sum == b->sum ? compare_names(a, b) : a->sum < b->sum ? -1 : 1;
}

/* Adds the Sums on top of the stack. */
static void add_sums(lua_State *lua, Keys *keys) {
    luaL_checkstack(lua, 2, nullptr);
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1)) {
        if (lua_istable(lua, -1)) {
            add_sums(lua, keys);
            continue;
        }
        Key *key = APPEND(keys->items, keys->count);
        key->name = lua_tolstring(lua, -2, &key->length);
        key->sum = (uint64_t)lua_tointeger(lua, -1);
    }
}

/* Sorts them by name, and makes one of those with the same name. */
static void merge(Keys *keys) {
    size_t kept = 0;
    if (keys->count)
        qsort(keys->items, keys->count, sizeof(Key), compare_names);
    for (const Key *key = keys->items; key < keys->items + keys->count; key++)
        if (kept && compare_names(key, &keys->items[kept - 1]) == 0)
            keys->items[kept - 1].sum += key->sum;
        else
            keys->items[kept++] = *key;
    keys->count = kept;
}

static const char *spell(const Key *key, char hex[SUM_DIGITS + 1]) {
    uint64_t bytes = htobe64(key->sum);
    return sodium_bin2hex(hex, SUM_DIGITS + 1, (const unsigned char *)&bytes, sizeof bytes);
}

/* Each key is a line: its sum, and then its name. The digest is that of the sorted lines, with a
 * NUL between them. */
static Digest digest_keys(const Keys *keys, Buffer *lines) {
    AUTO_FREE Key *sorted = allocate(keys->count, sizeof(Key));
    for (size_t i = 0; i < keys->count; i++)
        sorted[i] = keys->items[i];
    qsort(sorted, keys->count, sizeof(Key), compare_sums);
    buffer_resize(lines, 0);
    for (const Key *key = sorted; key < sorted + keys->count; key++) {
        char *line = buffer_reserve(lines, SUM_DIGITS + key->length + 1);
        spell(key, line);
        memcpy(line + SUM_DIGITS, key->name, key->length + 1);
        lines->length += SUM_DIGITS + key->length + 1;
    }
    return digest_of(lines->data, less_by(lines->length, 1));
}

static void add_change(cJSON *changes, const Key *key, cJSON *value) {
    value->string = value_hold_key(key->name, key->length);
    cJSON_AddItemToArray(changes, value);
}

static void add_changes(cJSON *changes, const Keys *before, const Keys *now) {
    char hex[SUM_DIGITS + 1];
    for (size_t b = 0, n = 0; b < before->count || n < now->count;) {
        int order = b == before->count ? 1
                    : n == now->count  ? -1
                                       : compare_names(&before->items[b], &now->items[n]);
        if (order < 0)
            add_change(changes, &before->items[b], cJSON_CreateFalse());
        else if (order > 0 || before->items[b].sum != now->items[n].sum)
            add_change(changes, &now->items[n], cJSON_CreateString(spell(&now->items[n], hex)));
        b += order <= 0;
        n += order >= 0;
    }
}

int digest_trials(lua_State *lua) {
    luaL_checktype(lua, 1, LUA_TTABLE);
    AUTO_BUFFER digests = {};
    AUTO_BUFFER text = {};
    AUTO_JSON *recorded = cJSON_CreateArray();
    Keys before = {};
    for (lua_Integer arm = 1; lua_rawgeti(lua, 1, arm) == LUA_TTABLE; arm++, lua_pop(lua, 1)) {
        Keys now = {};
        add_sums(lua, &now);
        merge(&now);
        buffer_add_text(&digests, digest_keys(&now, &text).hex);
        add_changes(json_append_object(recorded), &before, &now);
        free(before.items);
        before = now;
    }
    free(before.items);
    buffer_resize(&text, 0);
    json_print(&text, recorded);
    lua_pushstring(lua, buffer_text(&digests));
    lua_pushstring(lua, text.data);
    return 2;
}
