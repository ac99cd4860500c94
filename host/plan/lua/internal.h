/* What the files of the Lua binding share. */
#pragma once

#include "plan/lua/script.h"

/* limits.c. For code that has computed for a while: gives other fibers a turn, and aborts the call
 * if it is cancelled or has computed for too long. */
void limits_check(lua_State *lua, const char *too_long);
void call_check_deadline(lua_State *lua); /* aborts a call that is past it, or cancelled */
void limits_follow_lines(Call *call);
void *limits_allocate(void *script, void *block, size_t old_size, size_t size);

/* Where in the user's files a table was made, while the experiment was being evaluated. */
typedef struct {
    uint32_t file, line; /* 0 if unknown */
} Origin;

/* origin.c: each table has an Origin behind it, set from the line that runs as it is made. */
extern Origin origin_now;
extern size_t origin_offset;
void origin_note_file(Script *script, const char *chunk_name, const char *path);
void origin_note_line(lua_State *lua, lua_Debug *event);
void origin_forget_files(Script *script);
int push_origin(lua_State *lua);
int push_line(lua_State *lua);
int raise_at(lua_State *lua);

/* engine.c */
int open_engine(lua_State *lua);

/* keys.c */
int add_up(lua_State *lua);
int digest_trials(lua_State *lua);

/* value.c. A Lua string as the key of a cJSON member. The caller frees it. */
char *value_hold_key(const char *key, size_t length);

/* loading.c */
bool load_source(lua_State *lua, const char *path, Error *error);
void loading_install(lua_State *lua);
/* From here on, what a user's file does to global variables does not reach the built-in plugins. */
void loading_keep_globals(lua_State *lua);
int list_modules(lua_State *lua);

/* data.c */
int read_data(lua_State *lua);
int glob_files(lua_State *lua);
int test_leads_out(lua_State *lua);
int pin_text(lua_State *lua);

/* dockerfile.c */
int parse_dockerfile(lua_State *lua);

/* yaml.c */
int parse_yaml(lua_State *lua);

/* system.c, which also installs the functions of patterns.c and files.c. */
void system_install(lua_State *lua);
void patterns_install(lua_State *lua);
void files_install(lua_State *lua);

/* native.c */
int open_native(lua_State *lua);
