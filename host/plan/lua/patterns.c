/* string.find, match, gmatch and gsub, as the Lua manual defines them. Lua runs no hook within its
 * own matcher, so a pattern that backtracks for ever would stop every trial. This one counts its
 * work, and keeps to the bounds of limits.c. It owns no memory, so it may raise at any point. */
#include "plan/lua/internal.h"

#include <ctype.h>

#define CAPTURES_MAX 32
#define DEPTH_MAX 200
#define WORK_PER_CHECK 100000

enum { STILL_OPEN = -1, POSITION = -2 }; /* in place of a capture's length */

typedef const unsigned char *Bytes;

typedef struct {
    lua_State *lua;
    Bytes subject, subject_end, pattern, pattern_end;
    Bytes start, end; /* of the last match */
    bool anchored;
    size_t work;
    int count;
    struct Capture {
        Bytes start;
        ptrdiff_t length;
    } captures[CAPTURES_MAX];
} Matcher;

/* Bit N of classes[C] says whether C matches `%` and the Nth letter of the alphabet. */
static uint32_t classes[256], class_letters;

static void spend(Matcher *m, size_t work) {
    if ((m->work += work) < WORK_PER_CHECK)
        return;
    m->work = 0;
    limits_check(m->lua, "a Lua pattern took too long to match");
}

static void require(const Matcher *m, bool ok, const char *mistake) {
    if (!ok)
        luaL_error(m->lua, "malformed pattern (%s)", mistake);
}

static inline bool in_class(unsigned name, unsigned c) {
    unsigned letter = (name | 0x20) - 'a';
    return letter < 26 && class_letters >> letter & 1 ? (classes[c] >> letter & 1) == (name >= 'a')
                                                      : c == name;
}

/* An item matches one character: it is that character, `.`, a class or a set. */
static inline Bytes item_end(Matcher *m, Bytes item) {
    Bytes p = item + 1;
    if (*item == '[') {
        p += *p == '^';
        for (Bytes first = p; p < m->pattern_end && (*p != ']' || p == first);)
            p += *p == '%' ? 2 : 1;
        spend(m, (size_t)(p - item));
    }
    p += *item == '[' || *item == '%';
    require(m, p <= m->pattern_end, *item == '[' ? "a [ is not closed" : "it ends with %");
    return p;
}

static inline bool in_set(Bytes item, Bytes end, unsigned c) {
    bool negated = item[1] == '^';
    for (Bytes p = item + 1 + negated; p < end - 1;) {
        int width = *p == '%' ? 2 : p[1] == '-' && p + 3 < end ? 3 : 1;
        if (width == 1 ? *p == c : width == 2 ? in_class(p[1], c) : *p <= c && c <= p[2])
            return !negated;
        p += width;
    }
    return negated;
}

static inline bool accepts(Matcher *m, Bytes item, Bytes end, Bytes at) {
    spend(m, (size_t)(end - item));
    return at < m->subject_end && (*item == '%'   ? in_class(item[1], *at)
                                   : *item == '[' ? in_set(item, end, *at)
                                                  : *item == *at || *item == '.');
}

/* %bXY, %f[SET] or a capture's number. Moves `*p` past it, and returns where it ends or nullptr. */
static Bytes match_escape(Matcher *m, Bytes at, Bytes *p) {
    Bytes rest = *p + 2, from = at;
    if (rest[-1] == 'f') {
        require(m, *rest == '[', "%f needs a set");
        *p = item_end(m, rest);
        return !in_set(rest, *p, at > m->subject ? at[-1] : 0) && in_set(rest, *p, *at) ? at
                                                                                        : nullptr;
    }
    if (rest[-1] == 'b') {
        require(m, (*p = rest + 2) <= m->pattern_end, "%b needs two characters");
        ptrdiff_t open = at < m->subject_end && *at == rest[0];
        while (open && ++at < m->subject_end)
            open += *at == rest[1] ? -1 : *at == rest[0];
        spend(m, (size_t)(at - from));
        return at > from && !open ? at + 1 : nullptr;
    }
    int index = rest[-1] - '1';
    require(m, index >= 0 && index < m->count && m->captures[index].length != STILL_OPEN,
            "it refers to a capture that it has not made");
    size_t length = (size_t)m->captures[index].length;
    *p = rest;
    if (length > (size_t)(m->subject_end - at))
        return nullptr;
    spend(m, length);
    return memcmp(at, m->captures[index].start, length) == 0 ? at + length : nullptr;
}

static Bytes match(Matcher *m, Bytes at, Bytes p, int depth);

/* What a parenthesis does to the captures is undone if the rest does not match. */
static Bytes match_parenthesis(Matcher *m, Bytes at, Bytes p, int depth) {
    int count = m->count, index = count;
    if (*p == '(') {
        require(m, m->count++ < CAPTURES_MAX, "too many captures");
        m->captures[index] = (struct Capture){at, p[1] == ')' ? POSITION : STILL_OPEN};
        p += p[1] == ')';
    } else {
        while (--index >= 0 && m->captures[index].length != STILL_OPEN)
            continue;
        require(m, index >= 0, "a ) closes nothing");
        m->captures[index].length = at - m->captures[index].start;
    }
    Bytes end = match(m, at, p + 1, depth);
    if (!end) {
        m->count = count;
        m->captures[index].length = STILL_OPEN;
    }
    return end;
}

/* Returns where the pattern from `p` on ends when it starts at `at`, or nullptr. A Lua string has a
 * NUL after its end, so one byte past the pattern or the subject may be read. */
static Bytes match(Matcher *m, Bytes at, Bytes p, int depth) {
    require(m, depth++ < DEPTH_MAX, "too complex");
    while (at && p < m->pattern_end) {
        spend(m, 1);
        if (*p == '(' || *p == ')')
            return match_parenthesis(m, at, p, depth);
        if (*p == '$' && p + 1 == m->pattern_end)
            return at == m->subject_end ? at : nullptr;
        if (*p == '%' && (p[1] == 'b' || p[1] == 'f' || (p[1] >= '0' && p[1] <= '9'))) {
            at = match_escape(m, at, &p);
            continue;
        }
        Bytes item = p, end = item_end(m, item), least = at + (*end == '+'), found;
        bool repeats = *end == '*' || *end == '+';
        p = end + (repeats || *end == '-' || *end == '?');
        if (p == end) {
            at = accepts(m, item, end, at) ? at + 1 : nullptr;
        } else if (*end == '-') {
            for (; accepts(m, item, end, at); at++)
                if ((found = match(m, at, p, depth)))
                    return found;
        } else {
            while ((repeats || at == least) && accepts(m, item, end, at))
                at++;
            for (; at > least; at--)
                if ((found = match(m, at, p, depth)))
                    return found;
            at = at == least ? at : nullptr;
        }
    }
    return at;
}

static void begin(Matcher *m, lua_State *lua, int subject, int pattern, bool may_anchor) {
    size_t length;
    m->lua = lua;
    m->subject = (Bytes)luaL_checklstring(lua, subject, &length);
    m->subject_end = m->subject + length;
    m->pattern = (Bytes)luaL_checklstring(lua, pattern, &length);
    m->pattern_end = m->pattern + length;
    m->pattern += m->anchored = may_anchor && *m->pattern == '^';
    m->end = nullptr;
    m->work = 0;
    m->count = 0;
}

/* The argument `init` as an offset, which may lie past the subject's end. */
static size_t read_offset(const Matcher *m) {
    lua_Integer init = luaL_optinteger(m->lua, 3, 1), length = m->subject_end - m->subject;
    return (size_t)(init > 0 ? init - 1 : init && init >= -length ? length + init : 0);
}

/* Finds the next match that does not end where the last one did. */
static bool search(Matcher *m, size_t offset) {
    bool literal = !m->anchored && isalnum(*m->pattern) && !strchr("*-?", m->pattern[1]);
    for (; offset <= (size_t)(m->subject_end - m->subject); offset++) {
        /* Most starts fail at the first item, if that is a letter that must be there. */
        if (literal && m->subject[offset] != *m->pattern)
            continue;
        m->count = 0;
        Bytes end = match(m, m->start = m->subject + offset, m->pattern, 0);
        if (end && end != m->end)
            return (m->end = end);
        if (m->anchored)
            break;
    }
    return false;
}

/* Number 0 is the whole match, and so is number 1 of a pattern without captures. */
static void push_capture(const Matcher *m, int number) {
    require(m, number <= m->count || number == 1, "the replacement names a capture that it lacks");
    struct Capture capture = number && number <= m->count
                                 ? m->captures[number - 1]
                                 : (struct Capture){m->start, m->end - m->start};
    /* NOLINTNEXTLINE(clang-analyzer-core.UndefinedBinaryOperatorResult): `count` of them are set */
    require(m, capture.length != STILL_OPEN, "a ( is not closed");
    if (capture.length == POSITION)
        lua_pushinteger(m->lua, capture.start - m->subject + 1);
    else
        lua_pushlstring(m->lua, (const char *)capture.start, (size_t)capture.length);
}

static int push_captures(const Matcher *m, int least) {
    int count = m->count ? m->count : least;
    luaL_checkstack(m->lua, count, "too many captures");
    for (int number = 1; number <= count; number++)
        push_capture(m, number);
    return count;
}

static int string_find(lua_State *lua) {
    Matcher m;
    begin(&m, lua, 1, 2, !lua_toboolean(lua, 4));
    size_t offset = read_offset(&m), size = (size_t)(m.subject_end - m.subject),
           length = (size_t)(m.pattern_end - m.pattern), plain = lua_toboolean(lua, 4) ? length : 0;
    while (plain < length && !(m.pattern[plain] && strchr("$%(*+-.?[^", m.pattern[plain])))
        plain++;
    if (m.anchored || plain < length)
        search(&m, offset);
    else if (offset <= size &&
             (m.start = memmem(m.subject + offset, size - offset, m.pattern, length)))
        m.end = m.start + length;
    if (!m.end)
        return luaL_pushfail(lua), 1;
    lua_pushinteger(lua, m.start - m.subject + 1);
    lua_pushinteger(lua, m.end - m.subject);
    return 2 + push_captures(&m, 0);
}

static int string_match(lua_State *lua) {
    Matcher m;
    begin(&m, lua, 1, 2, true);
    return search(&m, read_offset(&m)) ? push_captures(&m, 1) : (luaL_pushfail(lua), 1);
}

typedef struct {
    size_t offset;
    Bytes last_end;
} Cursor;

static int next_match(lua_State *lua) {
    Matcher m;
    Cursor *cursor = lua_touserdata(lua, lua_upvalueindex(3));
    begin(&m, lua, lua_upvalueindex(1), lua_upvalueindex(2), false);
    m.end = cursor->last_end;
    if (!search(&m, cursor->offset))
        return 0;
    *cursor = (Cursor){(size_t)(m.end - m.subject), m.end};
    return push_captures(&m, 1);
}

static int string_gmatch(lua_State *lua) {
    Matcher m;
    begin(&m, lua, 1, 2, false);
    Cursor cursor = {read_offset(&m), nullptr};
    lua_settop(lua, 2);
    *(Cursor *)lua_newuserdatauv(lua, sizeof cursor, 0) = cursor;
    lua_pushcclosure(lua, next_match, 3);
    return 1;
}

static void add_template(Matcher *m, luaL_Buffer *out) {
    size_t length;
    const char *text = lua_tolstring(m->lua, 3, &length);
    spend(m, length);
    for (size_t i = 0; i < length; i++) {
        if (text[i] != '%' || text[++i] == '%') {
            luaL_addchar(out, text[i]);
            continue;
        }
        require(m, text[i] >= '0' && text[i] <= '9', "the replacement has a stray %");
        push_capture(m, text[i] - '0');
        luaL_addvalue(out);
    }
}

/* What a table or a function gives for the match. False or nil leaves it as it was. */
static void add_looked_up(Matcher *m, luaL_Buffer *out) {
    if (lua_istable(m->lua, 3)) {
        push_capture(m, 1);
        lua_gettable(m->lua, 3);
    } else {
        lua_pushvalue(m->lua, 3);
        lua_call(m->lua, push_captures(m, 1), 1);
    }
    if (!lua_toboolean(m->lua, -1)) {
        lua_pop(m->lua, 1);
        push_capture(m, 0);
    }
    if (!lua_isstring(m->lua, -1))
        luaL_error(m->lua, "a replacement can't be a %s", luaL_typename(m->lua, -1));
    luaL_addvalue(out);
}

static int string_gsub(lua_State *lua) {
    Matcher m;
    luaL_Buffer out;
    begin(&m, lua, 1, 2, true);
    bool is_template = lua_isstring(lua, 3);
    luaL_argexpected(lua, is_template || lua_istable(lua, 3) || lua_isfunction(lua, 3), 3,
                     "string/function/table");
    lua_Integer most = luaL_optinteger(lua, 4, LUA_MAXINTEGER), count = 0;
    Bytes copied = m.subject;
    luaL_buffinit(lua, &out);
    for (; count < most && !(count && m.anchored) && search(&m, (size_t)(copied - m.subject));
         count++) {
        luaL_addlstring(&out, (const char *)copied, (size_t)(m.start - copied));
        (is_template ? add_template : add_looked_up)(&m, &out);
        copied = m.end;
    }
    if (count) {
        luaL_addlstring(&out, (const char *)copied, (size_t)(m.subject_end - copied));
        luaL_pushresult(&out);
    } else {
        lua_pushvalue(lua, 1);
    }
    lua_pushinteger(lua, count);
    return 2;
}

void patterns_install(lua_State *lua) {
    static const char letters[] = "acdglpsuwx";
    static int (*const tests[])(int) = {isalpha, iscntrl, isdigit, isgraph, islower,
                                        ispunct, isspace, isupper, isalnum, isxdigit};
    static const luaL_Reg functions[] = {{"find", string_find},
                                         {"match", string_match},
                                         {"gmatch", string_gmatch},
                                         {"gsub", string_gsub},
                                         {nullptr, nullptr}};
    classes[0] = class_letters = 1U << ('z' - 'a'); /* the NUL, as in Lua 5.1 */
    for (size_t i = 0; i < LENGTH(tests); i++) {
        uint32_t bit = 1U << (letters[i] - 'a');
        class_letters |= bit;
        for (int c = 0; c < 128; c++)
            classes[c] |= tests[i](c) ? bit : 0;
    }
    lua_getglobal(lua, "string");
    luaL_setfuncs(lua, functions, 0);
    lua_pop(lua, 1);
}
