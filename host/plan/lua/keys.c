/* The part of plugins/trialbox/plan/keys.lua that a large plan spends its time in. That file says
 * what a trial's keys are, and what Sums are. Stored runs depend on each byte that is digested. */
#include "plan/lua/internal.h"
#include "util/amounts.h"
#include "util/digest.h"
#include "util/parallel.h"

#include <endian.h>

#define SUM_DIGITS 16
#define TASKS_PER_THREAD 64 /* at a time */
/* A `meta` with more keys than this is recorded as one. */
#define META_KEYS_MAX 32

/* The arguments of add_up. */
enum { NAME = 1, PLACE, VALUE, SPELL, TAKE_APART };
/* Beside Lua's own types: a text that is digested as it is, and a number that is no integer. */
enum { PLAIN_TEXT = LUA_NUMTYPES, FLOAT };

/* The value that was last digested at some place, where most trials have the same. */
typedef struct {
    uint64_t digest;
    int type;
    size_t length;
    char bytes[];
} Latest;

/* Where the walk is. It lasts, so an error in Lua can't leak it. */
static struct {
    Buffer name;  /* the key that it adds to. The items of a list share one. */
    Buffer place; /* each step of the way there, with a NUL between them */
    Buffer sums, words;
    Map latest; /* by place */
} walk;

static uint64_t digest_here(const char *text, size_t length) {
    Hasher hasher = hasher_new();
    uint64_t words[4];
    hasher_add(&hasher, buffer_text(&walk.place), walk.place.length + 1);
    hasher_add(&hasher, text, length);
    crypto_generichash_final(&hasher, (unsigned char *)words, sizeof words);
    return be64toh(words[0]);
}

static uint64_t digest_spelled(lua_State *lua) {
    lua_pushvalue(lua, SPELL);
    lua_pushvalue(lua, -2);
    lua_call(lua, 1, 1);
    uint64_t digest = digest_here(lua_tostring(lua, -1), lua_rawlen(lua, -1));
    lua_pop(lua, 1);
    return digest;
}

/* Unless they are a plain text, the bytes only stand for the value on top of the stack. */
static void add_leaf(lua_State *lua, int type, const void *bytes, size_t length) {
    size_t number = map_add(&walk.latest, buffer_text(&walk.place), walk.place.length);
    Latest *latest = walk.latest.entries[number].value;
    if (!latest || latest->type != type || latest->length != length ||
        memcmp(latest->bytes, bytes, length) != 0) {
        uint64_t digest = type == PLAIN_TEXT ? digest_here(bytes, length) : digest_spelled(lua);
        latest = walk.latest.entries[number].value = reallocate(latest, sizeof *latest + length);
        *latest = (Latest){digest, type, length};
        memcpy(latest->bytes, bytes, length);
    }
    buffer_add(&walk.sums, (uint64_t[]){latest->digest, walk.name.length}, 2 * sizeof(uint64_t));
    buffer_add(&walk.sums, walk.name.data, walk.name.length);
}

static void add_string(Buffer *out, lua_State *lua, int index) {
    size_t length;
    const char *text = lua_tolstring(lua, index, &length);
    buffer_add(out, text, length);
}

static bool is_named(const char *name) {
    return walk.name.length == strlen(name) && same_text(buffer_text(&walk.name), name);
}

/* Goes on to the member whose key and value are on top. The text at `label` adds to the name. */
static void enter(lua_State *lua, int label) {
    buffer_add_char(&walk.place, '\0');
    if (lua_isinteger(lua, -2))
        buffer_printf(&walk.place, "%lld", lua_tointeger(lua, -2));
    else
        add_string(&walk.place, lua, -2);
    if (label && walk.name.length && lua_rawlen(lua, label))
        buffer_add_char(&walk.name, '.');
    if (label)
        add_string(&walk.name, lua, label);
}

static void go_back(size_t name_length, size_t place_length) {
    buffer_resize(&walk.name, name_length);
    buffer_resize(&walk.place, place_length);
}

/* A function, or a `meta`, which may hold anything. */
static void add_parts(lua_State *lua) {
    size_t name_length = walk.name.length, place_length = walk.place.length, count = 0;
    lua_pushvalue(lua, TAKE_APART);
    lua_pushvalue(lua, -2);
    lua_call(lua, 1, 1);
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1))
        count++;
    int label = is_named("meta") && count > META_KEYS_MAX ? 0 : -2;
    for (lua_pushnil(lua); lua_next(lua, -2); lua_pop(lua, 1)) {
        enter(lua, label);
        add_leaf(lua, PLAIN_TEXT, lua_tostring(lua, -1), lua_rawlen(lua, -1));
        go_back(name_length, place_length);
    }
    lua_pop(lua, 1);
}

/* A list of texts counts as one: their number, and then each after a NUL. */
static void add_words(lua_State *lua) {
    lua_Integer count = luaL_len(lua, -1);
    buffer_resize(&walk.words, 0);
    buffer_printf(&walk.words, "%lld", count);
    for (lua_Integer i = 1; i <= count; i++, lua_pop(lua, 1)) {
        lua_rawgeti(lua, -1, i);
        luaL_checkstring(lua, -1);
        buffer_add_char(&walk.words, '\0');
        add_string(&walk.words, lua, -1);
    }
    add_leaf(lua, PLAIN_TEXT, walk.words.data, walk.words.length);
}

static bool has_field(lua_State *lua, int table, const char *key) {
    lua_getfield(lua, table, key);
    bool has = lua_toboolean(lua, -1);
    lua_pop(lua, 1);
    return has;
}

/* Containers are known by their names, and other items of a list by none. Users know `repos`,
 * `fixtures` and `setup`, and not the list of layers that holds them. */
static void enter_member(lua_State *lua, int table) {
    if (!lua_isinteger(lua, -2)) {
        bool is_hidden = lua_rawlen(lua, -2) == strlen("layers") &&
                         same_text(lua_tostring(lua, -2), "layers") &&
                         (is_named("") || has_field(lua, table, "limits"));
        enter(lua, is_hidden ? 0 : -2);
        return;
    }
    const char *name = buffer_text(&walk.name), *dot = memrchr(name, '.', walk.name.length);
    bool is_container = same_text(dot ? dot + 1 : name, "containers");
    enter(lua, 0);
    if (is_container && lua_getfield(lua, -1, "name") == LUA_TSTRING) {
        buffer_add_char(&walk.name, '.');
        add_string(&walk.name, lua, -1);
    }
    lua_pop(lua, is_container);
}

static void add_value(lua_State *lua);

static void add_members(lua_State *lua) {
    size_t name_length = walk.name.length, place_length = walk.place.length;
    int table = lua_gettop(lua);
    bool leaves_out = luaL_getmetafield(lua, table, "left_out") == LUA_TTABLE, is_empty = true;
    for (lua_pushnil(lua); lua_next(lua, table); lua_pop(lua, 1)) {
        if (leaves_out && !lua_isinteger(lua, -2) &&
            has_field(lua, table + 1, lua_tostring(lua, -2)))
            continue;
        enter_member(lua, table);
        add_value(lua);
        go_back(name_length, place_length);
        is_empty = false;
    }
    lua_settop(lua, table);
    if (is_empty && name_length)
        add_leaf(lua, PLAIN_TEXT, "{}", 2);
}

/* That on top of the stack. */
static void add_value(lua_State *lua) {
    int type = lua_type(lua, -1);
    luaL_checkstack(lua, 8, nullptr);
    if (type == LUA_TFUNCTION || is_named("meta")) {
        add_parts(lua);
    } else if (type == LUA_TTABLE) {
        bool holds_words = lua_rawgeti(lua, -1, 1) == LUA_TSTRING;
        lua_pop(lua, 1);
        (holds_words ? add_words : add_members)(lua);
    } else if (type == LUA_TSTRING) {
        add_leaf(lua, type, lua_tostring(lua, -1), lua_rawlen(lua, -1));
    } else if (lua_isinteger(lua, -1)) {
        add_leaf(lua, type, &(lua_Integer){lua_tointeger(lua, -1)}, sizeof(lua_Integer));
    } else if (type == LUA_TNUMBER) {
        add_leaf(lua, FLOAT, &(lua_Number){lua_tonumber(lua, -1)}, sizeof(lua_Number));
    } else {
        add_leaf(lua, type, &(int){lua_toboolean(lua, -1)}, sizeof(int));
    }
}

int add_up(lua_State *lua) {
    go_back(0, 0);
    buffer_resize(&walk.sums, 0);
    add_string(&walk.name, lua, NAME);
    add_string(&walk.place, lua, PLACE);
    lua_pushvalue(lua, VALUE);
    add_value(lua);
    lua_pushlstring(lua, walk.sums.data, walk.sums.length);
    return 1;
}

typedef struct {
    uint64_t sum, length; /* as Sums have them */
    const char *name;
} Key;

typedef struct {
    Key *items;
    size_t count;
} Keys;

static int compare_names(const void *left, const void *right) {
    const Key *a = left, *b = right;
    int order = memcmp(a->name, b->name, smaller(a->length, b->length));
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

static int compare_sums(const void *left, const void *right) {
    const Key *a = left, *b = right;
    return a->sum == b->sum ? compare_names(a, b) : a->sum < b->sum ? -1 : 1;
}

/* One for each name, in the order of the names, which point into `sums`. */
static Keys read_sums(const char *sums, size_t size) {
    Key *all = reallocate(nullptr, (size / offsetof(Key, name) + 1) * sizeof(Key)), *end = all;
    for (const char *at = sums; at < sums + size; at += end++->length) {
        memcpy(end, at, offsetof(Key, name));
        end->name = at += offsetof(Key, name);
    }
    qsort(all, (size_t)(end - all), sizeof(Key), compare_names);
    Keys keys = {all, 0};
    for (const Key *key = all; key < end; key++)
        if (keys.count && compare_names(key, &all[keys.count - 1]) == 0)
            all[keys.count - 1].sum += key->sum;
        else
            all[keys.count++] = *key;
    return keys;
}

static char *spell_sum(uint64_t sum, char hex[SUM_DIGITS]) {
    for (int i = SUM_DIGITS; i--; sum >>= 4)
        hex[i] = "0123456789abcdef"[sum & 15];
    return hex;
}

/* Each key is a line: its sum, and then its name. The digest is that of the sorted lines, with a
 * NUL between them. */
static Digest digest_keys(const Keys *keys, Buffer *lines) {
    AUTO_FREE Key *sorted = reallocate(nullptr, (keys->count + 1) * sizeof(Key));
    memcpy(sorted, keys->items, keys->count * sizeof(Key));
    qsort(sorted, keys->count, sizeof(Key), compare_sums);
    buffer_resize(lines, 0);
    for (const Key *key = sorted; key < sorted + keys->count; key++) {
        char *line = spell_sum(key->sum, buffer_reserve(lines, SUM_DIGITS + key->length + 1));
        *(char *)mempcpy(line + SUM_DIGITS, key->name, key->length) = '\0';
        lines->length += SUM_DIGITS + key->length + 1;
    }
    return digest_of(lines->data, less_by(lines->length, 1));
}

static void add_change(cJSON *changes, const Key *key, bool is_gone) {
    cJSON *value = is_gone ? cJSON_CreateFalse()
                           : cJSON_CreateString(spell_sum(key->sum, (char[SUM_DIGITS + 1]){}));
    value->string = value_hold_key(key->name, key->length);
    cJSON_AddItemToArray(changes, value);
}

static void add_changes(cJSON *changes, const Keys *before, const Keys *now) {
    for (size_t b = 0, n = 0; b < before->count || n < now->count;) {
        int order = b == before->count ? 1
                    : n == now->count  ? -1
                                       : compare_names(&before->items[b], &now->items[n]);
        if (order < 0)
            add_change(changes, &before->items[b], true);
        else if (order > 0 || before->items[b].sum != now->items[n].sum)
            add_change(changes, &now->items[n], false);
        b += order <= 0;
        n += order >= 0;
    }
}

typedef struct {
    struct Trial {
        const char *sums;
        size_t size;
    } *trials;
    size_t arm_count;
    char (*digests)[sizeof(Digest) - 1]; /* for each trial */
    Buffer *recorded;                    /* for each task */
} Batch;

static bool digest_task(size_t task, void *context) {
    const Batch *batch = context;
    AUTO_BUFFER lines = {};
    AUTO_JSON *recorded = cJSON_CreateArray();
    Keys before = {};
    for (size_t i = task * batch->arm_count; i < (task + 1) * batch->arm_count; i++) {
        Keys now = read_sums(batch->trials[i].sums, batch->trials[i].size);
        memcpy(batch->digests[i], digest_keys(&now, &lines).hex, sizeof *batch->digests);
        add_changes(json_append_object(recorded), &before, &now);
        free(before.items);
        before = now;
    }
    free(before.items);
    json_print(&batch->recorded[task], recorded);
    return true;
}

int digest_trials(lua_State *lua) {
    size_t count = lua_rawlen(lua, 1), arm_count = (size_t)luaL_checkinteger(lua, 2);
    size_t task_count = count / arm_count;
    Batch batch = {allocate(count, sizeof *batch.trials), arm_count,
                   allocate(count, sizeof *batch.digests), allocate(task_count, sizeof(Buffer))};
    for (size_t i = 0; i < count; i++, lua_pop(lua, 1)) {
        lua_rawgeti(lua, 1, (lua_Integer)i + 1);
        batch.trials[i].sums = lua_tolstring(lua, -1, &batch.trials[i].size);
    }
    parallel_for(task_count, TASKS_PER_THREAD, digest_task, &batch);
    lua_pushlstring(lua, *batch.digests, count * sizeof *batch.digests);
    lua_createtable(lua, (int)task_count, 0);
    for (size_t i = 0; i < task_count; i++) {
        lua_pushlstring(lua, batch.recorded[i].data, batch.recorded[i].length);
        lua_rawseti(lua, -2, (lua_Integer)i + 1);
        buffer_free(&batch.recorded[i]);
    }
    free(batch.trials);
    free(batch.digests);
    free(batch.recorded);
    return 2;
}
