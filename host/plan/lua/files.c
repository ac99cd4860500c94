/* Lua's io library, os.rename and os.remove, whose system calls run on a thread (util/blocking.h).
 * So a plugin that waits on a pipe, a terminal or a slow disk lets other trials go on, and can be
 * ended. Lua's own code still does the reading and writing, through a stdio stream that calls ours.
 */
#include "plan/lua/internal.h"
#include "util/blocking.h"
#include "util/console.h"
#include "util/fiber.h"

#include <fcntl.h>

typedef struct {
    luaL_Stream stream;
    FILE *opened; /* only its descriptor is used */
    bool busy;    /* a fiber waits in the middle of a call on the stream; no other may begin one */
    bool interrupted; /* that wait was ended */
    bool collected;   /* Lua is closing it in a finalizer, where nothing may wait */
} File;

typedef struct {
    enum { OPEN, READ, WRITE, CLOSE } kind;
    File *file;
    const char *path, *mode;
    char *data;
    size_t length;
    ssize_t result;
} Operation;

static lua_CFunction write_method; /* Lua's own file:write */

static bool make_calls(void *context, Error *error) {
    Operation *op = context;
    FILE **opened = &op->file->opened;
    if (op->kind == OPEN)
        op->result = (*opened = fopen(op->path, op->mode)) ? 0 : -1;
    else if (op->kind == CLOSE)
        op->result = fclose(*opened);
    else
        op->result = op->kind == READ ? read(fileno(*opened), op->data, op->length)
                                      : write(fileno(*opened), op->data, op->length);
    error->code = errno;
    return op->result >= 0;
}

/* Returns what the system call did, and sets errno. */
static ssize_t perform(Operation op) {
    const Call *call = call_current();
    Error error;
    op.file->busy = true;
    bool done = op.file->collected
                    ? make_calls(&op, &error)
                    : blocking_run_until(make_calls, &op, call ? call->deadline : 0, &error);
    op.file->busy = false;
    op.file->interrupted |= !done && error.code == EINTR;
    errno = done ? 0 : error.code;
    return op.result;
}

static ssize_t read_stream(void *file, char *data, size_t length) {
    return perform((Operation){READ, file, .data = data, .length = length});
}

static ssize_t write_stream(void *file, const char *data, size_t length) {
    size_t done = 0;
    for (ssize_t count = 1; done < length && count > 0; done += count < 0 ? 0 : (size_t)count)
        count =
            perform((Operation){WRITE, file, .data = (char *)data + done, .length = length - done});
    return (ssize_t)done;
}

static int seek_stream(void *file, off64_t *offset, int whence) {
    return (*offset = lseek(fileno(((File *)file)->opened), *offset, whence)) < 0 ? -1 : 0;
}

static int close_stream(void *file) {
    return (int)perform((Operation){CLOSE, .file = file});
}

static int close_handle(lua_State *lua) {
    return luaL_fileresult(lua, fclose(((File *)lua_touserdata(lua, 1))->stream.f) == 0, nullptr);
}

/* With no path it is standard input. Pushes the file, which is closed unless this returns true. */
static bool push_file(lua_State *lua, const char *path, const char *mode) {
    File *file = lua_newuserdatauv(lua, sizeof *file, 0);
    *file =
        (File){.opened = path ? nullptr : fdopen(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), mode)};
    luaL_setmetatable(lua, LUA_FILEHANDLE);
    if (path)
        perform((Operation){OPEN, file, path,
                            .mode = mode[1] == '+' ? (char[]){*mode, '+', 'e', 0}
                                                   : (char[]){*mode, 'e', 0}});
    if (file->interrupted)
        call_check_deadline(lua);
    cookie_io_functions_t functions = {read_stream, write_stream, seek_stream, close_stream};
    if (file->opened && (file->stream.f = fopencookie(file, mode, functions)))
        file->stream.closef = close_handle;
    return file->stream.closef;
}

static int open_file(lua_State *lua) {
    const char *path = luaL_checkstring(lua, 1), *mode = luaL_optstring(lua, 2, "r");
    luaL_argcheck(lua, *mode && strchr("rwa", *mode) && !mode[1 + strspn(mode + 1, "+b")], 2,
                  "invalid mode");
    return push_file(lua, path, mode) ? 1 : luaL_fileresult(lua, false, path);
}

/* If the first argument is a path, puts its file in its place. */
static bool open_argument(lua_State *lua, const char *mode) {
    const char *path = lua_tostring(lua, 1);
    if (path && !push_file(lua, path, mode))
        luaL_error(lua, "%s: %s", path, strerror(errno));
    if (path)
        lua_replace(lua, 1);
    return path;
}

/* Lua writes a number with fprintf, within which no fiber may wait: the C library keeps a list of
 * such calls for each thread, and expects them to end in order. */
static void format_numbers(lua_State *lua) {
    for (int i = 2; i <= lua_gettop(lua); i++) {
        char text[64];
        if (lua_isinteger(lua, i)) {
            lua_tostring(lua, i);
        } else if (lua_type(lua, i) == LUA_TNUMBER) {
            lua_pushlstring(lua, text,
                            (size_t)lua_number2str(text, sizeof text, lua_tonumber(lua, i)));
            lua_replace(lua, i);
        }
    }
}

/* Calls Lua's own method, which is the first upvalue, once no other fiber is using the file. */
static int call_method(lua_State *lua) {
    luaL_Stream *stream = luaL_checkudata(lua, 1, LUA_FILEHANDLE);
    File *file = (File *)stream;
    while (stream->closef == close_handle && file->busy) {
        call_check_deadline(lua);
        fiber_wait(clock_now() + 1);
    }
    bool ours = stream->closef == close_handle;
    stream->f = console_refresh(stream->f);
    if (ours)
        file->interrupted = false;
    lua_CFunction method = lua_tocfunction(lua, lua_upvalueindex(1));
    if (ours && method == write_method)
        format_numbers(lua);
    int count = method(lua);
    if (ours && file->interrupted)
        call_check_deadline(lua);
    return count;
}

static int collect(lua_State *lua) {
    luaL_Stream *stream = luaL_checkudata(lua, 1, LUA_FILEHANDLE);
    if (stream->closef == close_handle)
        ((File *)stream)->collected = true;
    return call_method(lua);
}

/* The second upvalue is Lua's io.input or io.output, which gives the default file. */
static void insert_default(lua_State *lua) {
    lua_pushvalue(lua, lua_upvalueindex(2));
    lua_call(lua, 0, 1);
    lua_insert(lua, 1);
}

static int call_on_default(lua_State *lua) {
    insert_default(lua);
    return call_method(lua);
}

static int close_any(lua_State *lua) {
    return lua_gettop(lua) ? call_method(lua) : call_on_default(lua);
}

static int set_input(lua_State *lua) {
    open_argument(lua, "r");
    return lua_tocfunction(lua, lua_upvalueindex(2))(lua);
}

static int set_output(lua_State *lua) {
    open_argument(lua, "w");
    return lua_tocfunction(lua, lua_upvalueindex(2))(lua);
}

/* Its upvalues are Lua's `read`, whether to close the file at its end, the file and the formats. */
static int next_line(lua_State *lua) {
    lua_settop(lua, 0);
    for (int i = 3; !lua_isnone(lua, lua_upvalueindex(i)); i++) {
        luaL_checkstack(lua, 1, nullptr);
        lua_pushvalue(lua, lua_upvalueindex(i));
    }
    int count = call_method(lua);
    if (lua_toboolean(lua, -count))
        return count;
    if (count > 1)
        return luaL_error(lua, "%s", lua_tostring(lua, 1 - count));
    if (lua_toboolean(lua, lua_upvalueindex(2)))
        luaL_callmeta(lua, 1, "__close");
    return 0;
}

/* Both io.lines and file:lines. */
static int lines(lua_State *lua) {
    if (lua_isnoneornil(lua, 1)) {
        lua_settop(lua, lua_gettop(lua) ? lua_gettop(lua) : 1);
        lua_remove(lua, 1);
        insert_default(lua);
    }
    bool opened = open_argument(lua, "r");
    int count = lua_gettop(lua);
    luaL_checkudata(lua, 1, LUA_FILEHANDLE);
    luaL_argcheck(lua, count <= 250, count, "too many formats");
    lua_pushvalue(lua, 1);
    lua_pushvalue(lua, lua_upvalueindex(1));
    lua_pushboolean(lua, opened);
    lua_rotate(lua, 1, 3);
    lua_pushcclosure(lua, next_line, count + 2);
    lua_settop(lua, opened ? 4 : 2);
    lua_rotate(lua, 1, -1); /* the file comes last, where a `for` closes it */
    return opened ? 4 : (lua_pop(lua, 1), 1);
}

static bool rename_or_remove(void *context, Error *error) {
    const char *const *paths = context;
    return (paths[1] ? rename(paths[0], paths[1]) : remove(paths[0])) == 0 ||
           fail_errno(error, "%s", paths[0]);
}

/* os.rename or, with no `to`, os.remove. As in Lua, only the second names the path in its error. */
static int move_path(lua_State *lua, const char *to) {
    const char *paths[] = {luaL_checkstring(lua, 1), to};
    const Call *call = call_current();
    Error error;
    bool done = blocking_run_until(rename_or_remove, paths, call ? call->deadline : 0, &error);
    if (!done && error.code == EINTR)
        call_check_deadline(lua);
    errno = done ? 0 : error.code;
    return luaL_fileresult(lua, done, to ? nullptr : paths[0]);
}

static int rename_path(lua_State *lua) {
    return move_path(lua, luaL_checkstring(lua, 2));
}

static int remove_path(lua_State *lua) {
    return move_path(lua, nullptr);
}

void files_install(lua_State *lua) {
    enum { IO = 1, METATABLE, METHODS, OS };
    /* Each is replaced only after those that need Lua's own form of it. */
    static const struct {
        int table;
        const char *name;
        lua_CFunction function;
        const char *method, *chooser; /* the names of its two upvalues */
    } replacements[] = {
        {IO, "open", open_file, "", ""},
        {IO, "lines", lines, "read", "input"},
        {IO, "read", call_on_default, "read", "input"},
        {IO, "write", call_on_default, "write", "output"},
        {IO, "flush", call_on_default, "flush", "output"},
        {IO, "close", close_any, "close", "output"},
        {IO, "input", set_input, "", "input"},
        {IO, "output", set_output, "", "output"},
        {OS, "rename", rename_path, "", ""},
        {OS, "remove", remove_path, "", ""},
        {METHODS, "lines", lines, "read", "input"},
        {METHODS, "read", call_method, "read", ""},
        {METHODS, "write", call_method, "write", ""},
        {METHODS, "flush", call_method, "flush", ""},
        {METHODS, "seek", call_method, "seek", ""},
        {METHODS, "setvbuf", call_method, "setvbuf", ""},
        {METHODS, "close", call_method, "close", ""},
        {METATABLE, "__close", call_method, "__close", ""},
        {METATABLE, "__gc", collect, "__gc", ""},
    };
    lua_settop(lua, 0);
    lua_getglobal(lua, "io");
    luaL_getmetatable(lua, LUA_FILEHANDLE);
    lua_getfield(lua, METATABLE, "__index");
    lua_getglobal(lua, "os");
    lua_getfield(lua, METHODS, "write");
    write_method = lua_tocfunction(lua, -1);
    for (size_t i = 0; i < LENGTH(replacements); i++) {
        lua_getfield(lua, replacements[i].table == METATABLE ? METATABLE : METHODS,
                     replacements[i].method);
        lua_getfield(lua, IO, replacements[i].chooser);
        lua_pushcclosure(lua, replacements[i].function, 2);
        lua_setfield(lua, replacements[i].table, replacements[i].name);
    }
    lua_getfield(lua, IO, "input");
    if (push_file(lua, nullptr, "r")) {
        lua_call(lua, 1, 1);
        lua_setfield(lua, IO, "stdin");
    }
    lua_settop(lua, 0);
}
