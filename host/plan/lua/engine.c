/* The module trialbox.engine: what the schema and the plan ask of C. These are the parsers and the
 * policy checks that the rest of the host uses too. plugins/trialbox/plan/engine.lua lists them. */
#include "gateway/protocol.h"
#include "plan/lua/internal.h"
#include "rootfs/inputs/library.h"
#include "rootfs/inputs/repo.h"
#include "sandbox/init/protocol.h"
#include "site/allowed.h"
#include "site/target.h"
#include "util/files.h"
#include "util/hosts.h"

#include <fnmatch.h>

/* Each of these is given its first argument as text, and either pushes its result or fails. With no
 * result pushed, that is `true`. */
typedef bool (*Answer)(lua_State *lua, const char *text, Error *error);

/* Takes over the text. */
static bool push_text(lua_State *lua, char *text) {
    lua_pushstring(lua, text);
    free(text);
    return true;
}

static Resource resource_named(const char *name) {
    Resource resource = MEMORY;
    while (resource < TIME && !same_text(resource_names[resource], name))
        resource++;
    return resource;
}

static bool amount(lua_State *lua, const char *resource, Error *error) {
    uint64_t value = 0;
    bool ok = amount_parse(resource_named(resource), luaL_checkstring(lua, 2), &value, error);
    lua_pushinteger(lua, (lua_Integer)value);
    return ok;
}

static bool size(lua_State *lua, const char *text, Error *error) {
    uint64_t bytes = 0;
    bool ok = parse_size(text, &bytes) && bytes;
    lua_pushinteger(lua, (lua_Integer)bytes);
    return ok || fail(error, "\"%s\" is not a size such as \"512M\" or \"2G\"", text);
}

static bool check_json(lua_State *lua, const char *, Error *error) {
    AUTO_JSON *value = value_to_json(lua, 1, error);
    return value;
}

static bool check_limit(lua_State *lua, const char *resource, Error *error) {
    uint64_t value = (uint64_t)luaL_checkinteger(lua, 2);
    return site_check_limit(site_load(error), resource_named(resource), value, error);
}

static bool check_root(lua_State *, const char *, Error *error) {
    return site_check_root(site_load(error), error);
}

static bool check_shared(lua_State *, const char *name, Error *error) {
    AUTO_FREE char *path = site_shared_path(site_load(error), name, error);
    return path && (access(path, R_OK | X_OK) == 0 || fail_errno(error, "%s", path));
}

static bool check_network(lua_State *, const char *host, Error *error) {
    const Site *site = site_load(error);
    return access_check_policy(site, "network", site->rule->network, host, error);
}

static bool granted_network(lua_State *lua, const char *, Error *error) {
    value_push(lua, site_load(error)->rule->network);
    return true;
}

static bool check_provider(lua_State *, const char *text, Error *error) {
    const Site *site = site_load(error);
    Url url = {};
    url_parse(text, &url);
    AUTO_FREE char *host = host_format(&url.host);
    return access_check_policy(site, "providers", site->rule->providers, host, error);
}

static bool check_target(lua_State *, const char *on, Error *error) {
    return target_check_place(on, error);
}

static bool check_sbatch_option(lua_State *, const char *option, Error *error) {
    return target_check_option(option, error);
}

/* The site's prices and the user's, as far as there are any. */
static bool price_files(lua_State *lua, const char *, Error *error) {
    AUTO_FREE char *config = user_config_folder();
    const char *const folders[] = {CONFIG_DIR, config};
    AUTO_JSON *files = cJSON_CreateArray();
    for (size_t i = 0; i < LENGTH(folders) && folders[i]; i++) {
        AUTO_FREE char *path = path_join(folders[i], "prices.json");
        if (access(path, F_OK) < 0)
            continue;
        cJSON *prices = json_read_file(path, MIB, error), *file = cJSON_CreateObject();
        cJSON_AddItemToArray(files, file);
        if (!prices)
            return false;
        json_set_text(file, "path", path);
        json_set(file, "prices", prices);
    }
    value_push(lua, files);
    return true;
}

/* Calls the Answer in its upvalue, and returns nil and why if that fails. */
static int answer(lua_State *lua) {
    const Answer *function = lua_touserdata(lua, lua_upvalueindex(1));
    int arguments = lua_gettop(lua);
    Error error;
    if (!(*function)(lua, lua_isstring(lua, 1) ? lua_tostring(lua, 1) : "", &error)) {
        lua_pushnil(lua);
        lua_pushstring(lua, error.text);
        return 2;
    }
    if (lua_gettop(lua) == arguments)
        lua_pushboolean(lua, true);
    return 1;
}

static int format_amount(lua_State *lua) {
    Resource resource = resource_named(luaL_checkstring(lua, 1));
    lua_pushstring(lua, amount_format(resource, (uint64_t)luaL_checkinteger(lua, 2)).text);
    return 1;
}

static int digest(lua_State *lua) {
    size_t length;
    const char *bytes = luaL_checklstring(lua, 1, &length);
    lua_pushstring(lua, digest_of(bytes, length).hex);
    return 1;
}

static int escape(lua_State *lua) {
    const char *text = luaL_checkstring(lua, 1);
    size_t columns = (size_t)luaL_checkinteger(lua, 2);
    Buffer line = {};
    text_escape_line(&line, text, columns);
    return push_text(lua, buffer_take(&line));
}

static int matches(lua_State *lua) {
    lua_pushboolean(lua, fnmatch(luaL_checkstring(lua, 1), luaL_checkstring(lua, 2), 0) == 0);
    return 1;
}

static int clean_path(lua_State *lua) {
    return push_text(lua, path_clean(luaL_checkstring(lua, 1)));
}

static int host_path(lua_State *lua) {
    return push_text(lua, path_join(script_of(lua)->folder, luaL_checkstring(lua, 1)));
}

static int public_url(lua_State *lua) {
    return push_text(lua, url_without_secret(luaL_checkstring(lua, 1)));
}

static int is_host(lua_State *lua) {
    lua_pushboolean(lua, host_parse_pattern(luaL_checkstring(lua, 1), &(Host){}));
    return 1;
}

static int port(lua_State *lua) {
    const char *address = luaL_checkstring(lua, 1);
    Host host;
    if (!host_parse(address, strlen(address), &host) || !host.port)
        return 0;
    lua_pushinteger(lua, host.port);
    return 1;
}

static int url_host(lua_State *lua) {
    Url url;
    lua_pushstring(lua, url_parse(luaL_checkstring(lua, 1), &url) ? url.host.name : nullptr);
    return 1;
}

int open_engine(lua_State *lua) {
    static const luaL_Reg functions[] = {{"format_amount", format_amount},
                                         {"digest", digest},
                                         {"add_up", add_up},
                                         {"digest_trials", digest_trials},
                                         {"escape", escape},
                                         {"matches", matches},
                                         {"clean_path", clean_path},
                                         {"host_path", host_path},
                                         {"public_url", public_url},
                                         {"is_host", is_host},
                                         {"port", port},
                                         {"url_host", url_host},
                                         {"origin", push_origin},
                                         {"line", push_line},
                                         {"fail_at", raise_at},
                                         {nullptr, nullptr}};
    static const struct {
        const char *name;
        Answer function;
    } answers[] = {{"amount", amount},
                   {"size", size},
                   {"check_limit", check_limit},
                   {"check_json", check_json},
                   {"check_root", check_root},
                   {"check_shared", check_shared},
                   {"check_network", check_network},
                   {"granted_network", granted_network},
                   {"check_provider", check_provider},
                   {"check_target", check_target},
                   {"check_sbatch_option", check_sbatch_option},
                   {"price_files", price_files}};
    static const struct {
        const char *name;
        int value;
    } numbers[] = {{"MODEL_PORT", MODEL_PORT},
                   {"PROXY_PORT", PROXY_PORT},
                   {"LIVE_SERVICES_MAX", LISTENERS_MAX - 2},
                   {"SHARED_MAX", SHARED_MAX},
                   {"VOLUMES_MAX", VOLUMES_MAX}};
    luaL_newlib(lua, functions);
    for (size_t i = 0; i < LENGTH(answers); i++) {
        lua_pushlightuserdata(lua, (void *)&answers[i].function);
        lua_pushcclosure(lua, answer, 1);
        lua_setfield(lua, -2, answers[i].name);
    }
    for (size_t i = 0; i < LENGTH(numbers); i++) {
        lua_pushinteger(lua, numbers[i].value);
        lua_setfield(lua, -2, numbers[i].name);
    }
    lua_pushlightuserdata(lua, nullptr);
    lua_setfield(lua, -2, "null");
    return 1;
}
