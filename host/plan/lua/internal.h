/* What the files of the Lua binding share. */
#pragma once

#include "plan/lua/script.h"

/* limits.c. For code that has computed for a while: gives other fibers a turn, and aborts the call
 * if it is cancelled or has computed for too long. */
void limits_check(lua_State *lua, const char *too_long);
void call_check_deadline(lua_State *lua); /* aborts a call that is past it, or cancelled */
#define limits_start(lua) ((void)0)
#define limits_stop() ((void)0)
void limits_follow_lines(Call *call);
void *limits_allocate(void *script, void *block, size_t old_size, size_t size);

/* origin.c: each table has an Origin behind it, set from the line that runs as it is made. */
extern Origin origin_now;
extern size_t origin_offset;
void origin_note_file(const char *chunk_name, const char *path);
void origin_note_line(lua_State *lua, lua_Debug *event);
void origin_forget_files(void);

/* loading.c */
bool load_source(lua_State *lua, const char *path, Error *error);
void loading_install(lua_State *lua);
int list_modules(lua_State *lua);

/* data.c */
int read_data(lua_State *lua);
int glob_files(lua_State *lua);
int pin_text(lua_State *lua);

/* dockerfile.c */
int parse_dockerfile(lua_State *lua);

/* system.c, which also installs the functions of patterns.c and files.c. */
void system_install(lua_State *lua);
void patterns_install(lua_State *lua);
void files_install(lua_State *lua);

/* native.c */
int open_native(lua_State *lua);
