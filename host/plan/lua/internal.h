/* What the files of the Lua binding share. */
#pragma once

#include "plan/lua/script.h"

/* guard.c */
void limits_start(lua_State *lua);
void limits_stop(void);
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

/* system.c */
void system_install(lua_State *lua);

/* native.c */
int open_native(lua_State *lua);
