/* Reads Lua tables into C structures, by tables of fields. An error names the file, the line and
 * the path of keys: `pricing.lua:12: tasks[1].limits.memory: ...`. No Lua code runs meanwhile. */
#pragma once

#include "plan/lua/script.h"
#include "site/site.h"

typedef struct {
    Script *script;
    const Site *site;
    lua_State *lua;
    Buffer path;
    Error *error;
    bool placed; /* the error has its file and line */
} Reader;

/* Reads the value on top of the stack, and leaves it there. */
typedef bool (*Read)(Reader *reader, void *target);

typedef struct {
    const char *name;
    Read read;
    size_t offset;
    bool required;
} Field;

/* What was written where, kept for an error that shows only later. */
typedef struct {
    Origin origin;
    char *path;
} Place;

typedef enum { UNSET, NO, YES } Switch;

/* Reads the fields in their order, up to one with no name. Any other key is an error. */
bool read_fields(Reader *reader, const Field *fields, void *target);
/* Reads each item into a new array. A value that is not a list counts as a list of one. */
bool read_list(Reader *reader, Read read_item, size_t item_size, void *items, size_t *count);
/* Calls `read_member` with the value on top and its key below it, in the order of the keys. */
bool read_members(Reader *reader, Read read_member, void *target);
bool read_expecting(Reader *reader, const char *what); /* fails: "must be WHAT, not a ..." */

bool read_text(Reader *reader, void *text);             /* char *; a whole number counts as text */
bool read_name(Reader *reader, void *text);             /* the same, not empty */
bool read_bytes(Reader *reader, void *buffer);          /* Buffer */
bool read_strings(Reader *reader, void *strings);       /* Strings; one string counts as a list */
bool read_variables(Reader *reader, void *strings);     /* Strings of NAME=VALUE */
bool read_flag(Reader *reader, void *flag);             /* bool */
bool read_switch(Reader *reader, void *value);          /* Switch */
bool read_count(Reader *reader, void *count);           /* uint64_t above 0 */
bool read_number(Reader *reader, void *number);         /* double */
bool read_size(Reader *reader, void *bytes);            /* uint64_t */
bool read_duration(Reader *reader, void *milliseconds); /* uint64_t; a number is seconds */
bool read_function(Reader *reader, void *reference);    /* int, in the registry */
bool read_choice(Reader *reader, const char *const *choices, int *index);

/* Of the value on top. One that is no table has the line of the nearest table. */
Place reader_place(const Reader *reader);
/* Puts a place before the error, and is false. */
bool fail_at(const Script *script, const Place *place, Error *error);
