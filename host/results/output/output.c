/* The Lua state of a format, and the module trialbox.formats.native. */
#include "results/output/internal.h"
#include "util/encoding.h"
#include "util/fiber.h"
#include "util/text.h"

#include <math.h>
#include <sodium/crypto_hash_sha256.h>
#include <sodium/utils.h>

#define DIGITS_TYPE "trialbox.digits"
#define DEFLATE_LEVEL 4
#define DEFLATE_MEMORY_LEVEL 8
#define DEFLATE_FLUSH_SIZE 16

static int digits_text(lua_State *lua) {
    lua_pushstring(lua, luaL_checkudata(lua, 1, DIGITS_TYPE));
    return 1;
}

void output_push_json(lua_State *lua, const cJSON *node) {
    luaL_checkstack(lua, 5, nullptr);
    if (cJSON_IsObject(node) || node->child) {
        lua_Integer count = 0;
        lua_newtable(lua);
        lua_newtable(lua); /* an object's metatable is the list of its keys */
        JSON_EACH (item, node) {
            lua_pushinteger(lua, ++count);
            if (item->string) {
                value_push(lua, &(cJSON){.type = cJSON_String, .valuestring = item->string});
                lua_copy(lua, -1, -2);
                lua_rawseti(lua, -3, count);
            }
            if (item->string && cJSON_IsNull(item))
                lua_pushnil(lua);
            else
                output_push_json(lua, item);
            lua_rawset(lua, -4);
        }
        lua_setmetatable(lua, -2);
    } else if (cJSON_IsNumber(node) && node->valuestring && fabs(node->valuedouble) >= 0x1p63) {
        size_t size = strlen(node->valuestring) + 1;
        memcpy(lua_newuserdatauv(lua, size, 0), node->valuestring, size);
        luaL_setmetatable(lua, DIGITS_TYPE);
    } else if (cJSON_IsNumber(node) && !node->valuestring &&
               (fabs(node->valuedouble) >= 1e15 ||
                (!node->valuedouble && signbit(node->valuedouble)))) {
        lua_pushnumber(lua, node->valuedouble); /* 1e+15 or -0, which no integer prints as */
    } else {
        value_push(lua, node);
    }
}

int output_return_json(lua_State *lua, cJSON *node) {
    json_free(&output_of(lua)->json);
    output_push_json(lua, output_of(lua)->json = node);
    return 1;
}

void output_check(lua_State *lua, bool ok) {
    if (!ok)
        call_abort(lua, output_of(lua)->error.text);
}

static int decode(lua_State *lua) {
    size_t length;
    const char *text = luaL_checklstring(lua, 1, &length);
    Error error;
    cJSON *node = json_parse(text, length, &error);
    if (node)
        return output_return_json(lua, node);
    lua_pushnil(lua);
    lua_pushstring(lua, error.text);
    return 2;
}

static int escape(lua_State *lua) {
    Buffer *out = &output_of(lua)->text;
    Bytes text;
    text.data = luaL_checklstring(lua, 1, &text.length);
    size_t margin_length;
    const char *margin = luaL_optlstring(lua, 2, "", &margin_length);
    buffer_resize(out, 0);
    while (text.length) {
        Bytes line = bytes_take_line(&text);
        if (*line.data != '\n')
            buffer_add(out, margin, margin_length);
        text_escape(out, line.data, line.length);
    }
    lua_pushlstring(lua, out->data, out->length);
    return 1;
}

static int escape_line(lua_State *lua) {
    Output *output = output_of(lua);
    size_t length, columns = (size_t)luaL_optinteger(lua, 2, -1);
    const char *text = luaL_checklstring(lua, 1, &length);
    json_free(&output->json);
    output->json = json_new_text(text, length); /* so that a NUL does not end it */
    buffer_resize(&output->text, 0);
    size_t width = text_escape_line(&output->text, output->json->valuestring, columns);
    lua_pushlstring(lua, output->text.data, output->text.length);
    lua_pushinteger(lua, (lua_Integer)width);
    return 2;
}

/* Lua's gsub takes ten times as long. */
static int replace_text(lua_State *lua) {
    const char *from = luaL_checkstring(lua, 2);
    luaL_argcheck(lua, *from, 2, "it is empty");
    luaL_gsub(lua, luaL_checkstring(lua, 1), from, luaL_checkstring(lua, 3));
    return 1;
}

static int format_bytes(lua_State *lua) {
    lua_pushstring(lua, format_size((uint64_t)luaL_checkinteger(lua, 1)).text);
    return 1;
}

static int format_milliseconds(lua_State *lua) {
    lua_pushstring(lua, format_duration((uint64_t)luaL_checkinteger(lua, 1)).text);
    return 1;
}

static int sha256_base64(lua_State *lua) {
    size_t length;
    const char *text = luaL_checklstring(lua, 1, &length);
    unsigned char digest[crypto_hash_sha256_BYTES];
    char encoded[2 * sizeof digest];
    crypto_hash_sha256(digest, (const unsigned char *)text, length);
    lua_pushstring(lua, sodium_bin2base64(encoded, sizeof encoded, digest, sizeof digest,
                                          sodium_base64_VARIANT_ORIGINAL));
    return 1;
}

static int encode_base64(lua_State *lua) {
    Buffer *out = &output_of(lua)->text;
    size_t length;
    const char *bytes = luaL_checklstring(lua, 1, &length);
    buffer_resize(out, 0);
    base64_encode(out, bytes, length, BASE64_PLAIN);
    lua_pushlstring(lua, out->data, out->length);
    return 1;
}

/* Raw deflate blocks that end on a whole byte, none marked as the last. So several results, one
 * after another, are one stream. */
static int deflate_blocks(lua_State *lua) {
    Buffer *out = &output_of(lua)->text;
    size_t length;
    const char *bytes = luaL_checklstring(lua, 1, &length);
    z_stream *stream = &output_of(lua)->deflater;
    luaL_argcheck(lua, length <= INT32_MAX, 1, "under 2 GiB expected");
    if (deflateReset(stream) != Z_OK &&
        deflateInit2(stream, DEFLATE_LEVEL, Z_DEFLATED, -MAX_WBITS, DEFLATE_MEMORY_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        abort(); /* out of memory */
    buffer_resize(out, 0);
    stream->next_in = (Bytef *)bytes;
    stream->avail_in = (uInt)length;
    stream->avail_out = (uInt)deflateBound(stream, length) + DEFLATE_FLUSH_SIZE;
    stream->next_out = (Bytef *)buffer_reserve(out, stream->avail_out);
    deflate(stream, Z_SYNC_FLUSH);
    buffer_resize(out, stream->total_out);
    lua_pushlstring(lua, out->data, out->length);
    return 1;
}

void output_install(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"decode", decode},        {"escape", escape},        {"line", escape_line},
        {"replace", replace_text}, {"size", format_bytes},    {"duration", format_milliseconds},
        {"sha256", sha256_base64}, {"base64", encode_base64}, {"deflate", deflate_blocks},
        {nullptr, nullptr}};
    const Output *output = output_of(lua);
    luaL_newmetatable(lua, DIGITS_TYPE);
    lua_pushcfunction(lua, digits_text);
    lua_setfield(lua, -2, "__tostring");
    rows_install(lua);
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, LUA_LOADED_TABLE);
    luaL_newlib(lua, functions);
    output_return_json(lua, json_new_strings(&output->script.plugin_folders));
    lua_setfield(lua, -2, "plugin_folders");
    lua_setfield(lua, -2, "trialbox.formats.native");
    luaL_requiref(lua, "trialbox.formats.statistics", statistics_open, false);
}

static int call_module(lua_State *lua) {
    const Output *output = output_of(lua);
    output_install(lua);
    const OutputRequest *request = output->request;
    lua_getglobal(lua, "require");
    lua_pushfstring(lua, "trialbox.formats.lib.%s",
                    request->built_in ? request->built_in : "choose");
    lua_call(lua, 1, 1);
    lua_getfield(lua, -1, "print");
    lua_pushstring(lua, request->command);
    lua_pushstring(lua, request->format);
    if (request->input)
        output_push_json(lua, request->input);
    else
        lua_pushnil(lua);
    for (size_t run = 0; run < output->dataset->run_count; run++)
        run_object_push(lua, &output->dataset->runs[run]);
    lua_call(lua, 3 + (int)output->dataset->run_count, 0);
    return 0;
}

static void output_free(Output *output) {
    script_close(&output->script);
    row_free(&output->row);
    for (size_t run = 0; run < LENGTH(output->tasks); run++)
        task_reader_close(&output->tasks[run]);
    trial_folder_close(&output->folder);
    deflateEnd(&output->deflater);
    buffer_free(&output->text);
    json_free(&output->json);
    patch_free(&output->patch);
}

bool output_run(Output *output, bool only_built_in, lua_CFunction body, Error *error) {
    AUTO(map_free) StringMap unused_pins = {};
    AUTO(sources_free) Sources sources = {.pins = &unused_pins};
    output->folder.fd = -1;
    bool ok = script_open_plain(&output->script, &sources, error);
    if (only_built_in) {
        strings_free(&output->script.plugin_folders);
        strings_add(&output->script.plugin_folders, DATA_DIR "/plugins");
    }
    if (ok) {
        AUTO_CALL call = {};
        call_begin(&output->script, 0, NEVER, &call);
        call.compute_max = NEVER; /* no trial waits for it, and the user can interrupt it */
        if (!fiber_current()) /* then the hook has nothing to do, and it slows each instruction */
            lua_sethook(call.lua, nullptr, 0, 0);
        lua_pushcfunction(call.lua, body);
        /* An error in reading the run is given without the line of Lua that met it. */
        ok = call_run(&call, 0, error);
        if (call.abort_reason == output->error.text)
            *error = output->error;
    }
    output_free(output);
    return ok;
}

bool output_print(Dataset *dataset, const OutputRequest *request, Error *error) {
    static char buffer[64 << 10];
    Output output = {.dataset = dataset, .request = request};
    if (!request->built_in && !isatty(STDOUT_FILENO)) /* a format is the first to print */
        setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    return (!request->trial || results_find(dataset->runs, request->trial, &output.trial, error)) &&
           output_run(&output, request->built_in, call_module, error);
}
