#include "plan/access.h"

#include "gateway/protocol.h"
#include "site/allowed.h"
#include "util/files.h"
#include "util/hosts.h"
#include "util/process.h"

cJSON *access_object(void *target) {
    cJSON **object = target;
    return *object ? *object : (*object = cJSON_CreateObject());
}

bool access_keep(Reader *reader, void *target, cJSON *value) {
    json_set(access_object(target), lua_tostring(reader->lua, -2), value);
    return true;
}

bool access_keep_name(Reader *reader, void *target) {
    AUTO_FREE char *text = NULL;
    return read_name(reader, &text) && access_keep(reader, target, cJSON_CreateString(text));
}

bool access_keep_path(Reader *reader, void *target) {
    AUTO_FREE char *text = NULL;
    if (!read_name(reader, &text))
        return false;
    const char *home = starts_with(text, "~/") ? getenv("HOME") : NULL;
    AUTO_FREE char *path =
        home ? path_join(home, text + 2) : path_join(reader->script->folder, text);
    return access_keep(reader, target, cJSON_CreateString(path));
}

bool access_keep_count(Reader *reader, void *target) {
    uint64_t count;
    return read_count(reader, &count) &&
           access_keep(reader, target, cJSON_CreateNumber((double)count));
}

bool access_keep_fields(Reader *reader, void *target, const Field *fields) {
    cJSON *object = cJSON_CreateObject();
    access_keep(reader, target, object);
    return read_fields(reader, fields, &object);
}

static const cJSON *just_kept(const Reader *reader, void *target) {
    return json_get(access_object(target), lua_tostring(reader->lua, -2));
}

static bool is_switched_off(const Reader *reader) {
    return lua_isboolean(reader->lua, -1) && !lua_toboolean(reader->lua, -1);
}

static bool check_network(const Reader *reader, const char *wanted) {
    return access_check_policy(reader->site, "network", reader->site->rule->network, wanted,
                               reader->error);
}

bool read_hosts(Reader *reader, void *target) {
    Strings *entries = target;
    if (!read_strings(reader, entries))
        return false;
    for (size_t i = 0; i < entries->count; i++)
        if (!host_parse_pattern(entries->items[i], &(Host){0}))
            return fail(reader->error,
                        "\"%s\" is not a host such as \"example.org\", \"*.example.org\" or "
                        "\"10.0.0.5:8080\"",
                        entries->items[i]);
    return true;
}

static bool keep_allow(Reader *reader, void *network) {
    AUTO_STRINGS entries = {0};
    if (!read_hosts(reader, &entries))
        return false;
    for (size_t i = 0; i < entries.count; i++)
        if (!check_network(reader, entries.items[i]))
            return false;
    return access_keep(reader, network, json_new_strings(&entries));
}

static bool keep_address(Reader *reader, void *service) {
    Host host;
    if (!access_keep_name(reader, service))
        return false;
    const char *address = just_kept(reader, service)->valuestring;
    if (*address == '/')
        return check_network(reader, address);
    if (!host_parse(address, strlen(address), &host) || !host.port)
        return fail(reader->error, "must be HOST:PORT, or the absolute path of a Unix socket");
    json_set_number(access_object(service), "port", host.port);
    return check_network(reader, address);
}

static bool keep_function(Reader *reader, void *target) {
    int reference;
    return read_function(reader, &reference) &&
           access_keep(reader, target, cJSON_CreateNumber(reference));
}

static bool keep_service(Reader *reader, void *services) {
    static const Field fields[] = {
        {"address", keep_address, 0, true},
        {"port", access_keep_count, 0, false},
        {"before", keep_function, 0, false},
        {"after", keep_function, 0, false},
        {"health", keep_function, 0, false},
        {"concurrency", access_keep_count, 0, false},
        {0},
    };
    if (is_switched_off(reader))
        return access_keep(reader, services, cJSON_CreateFalse());
    if (!access_keep_fields(reader, services, fields))
        return false;
    double port = json_number(just_kept(reader, services), "port", 0);
    return (port && port <= UINT16_MAX && port != MODEL_PORT && port != PROXY_PORT) ||
           fail(reader->error,
                "needs a `port` for the trial's loopback: 1 to 65535, but not %d or %d", MODEL_PORT,
                PROXY_PORT);
}

static bool keep_services(Reader *reader, void *network) {
    cJSON *services = cJSON_CreateObject();
    access_keep(reader, network, services);
    return read_members(reader, keep_service, &services);
}

bool read_network(Reader *reader, void *network) {
    static const Field fields[] = {
        {"allow", keep_allow, 0, false}, {"services", keep_services, 0, false}, {0}};
    return read_fields(reader, fields, network);
}

bool read_allow(Reader *reader, void *network) {
    static const Field fields[] = {{"allow", keep_allow, 0, true}, {0}};
    return read_fields(reader, fields, network);
}

static bool keep_secret(Reader *reader, void *secrets) {
    static const Field fields[] = {
        {"env", access_keep_name, 0, false}, {"file", access_keep_path, 0, false}, {0}};
    const char *name = lua_tostring(reader->lua, -2);
    if (!*name || strchr(name, '='))
        return fail(reader->error, "is not a variable's name");
    if (is_switched_off(reader))
        return access_keep(reader, secrets, cJSON_CreateFalse());
    if (lua_istable(reader->lua, -1) && !access_keep_fields(reader, secrets, fields))
        return false;
    return (lua_istable(reader->lua, -1) && cJSON_GetArraySize(just_kept(reader, secrets)) == 1) ||
           fail(reader->error, "must be { env = \"NAME\" } or { file = \"PATH\" }, since the "
                               "experiment file is kept with the run");
}

bool read_secrets(Reader *reader, void *secrets) {
    return read_members(reader, keep_secret, secrets);
}

bool read_step_source(Reader *reader, void *text) {
    return read_choice(reader, ARGV("reasoning", "gateway", "agent"), &(int){0}) &&
           read_text(reader, text);
}

void access_merge(cJSON **into, const cJSON *over) {
    JSON_EACH (member, over) {
        if (cJSON_IsFalse(member))
            cJSON_DeleteItemFromObjectCaseSensitive(*into, member->string);
        else
            json_set(access_object(into), member->string, cJSON_Duplicate(member, true));
    }
}

void network_merge(cJSON **into, const cJSON *over) {
    cJSON *services = cJSON_DetachItemFromObjectCaseSensitive(*into, "services");
    access_merge(into, over);
    access_merge(&services, json_get(over, "services"));
    cJSON_DeleteItemFromObjectCaseSensitive(*into, "services");
    if (services)
        json_set(access_object(into), "services", services);
}

static void add_names(Buffer *line, const char *kind, const cJSON *members) {
    JSON_EACH (member, members)
        buffer_printf(line, ", %s%s %s", cJSON_IsFalse(member) ? "no " : "", kind,
                      member->string ? member->string : member->valuestring);
}

void access_describe(Buffer *line, const cJSON *network, const cJSON *secrets) {
    const cJSON *allow = json_get(network, "allow");
    buffer_add_text(line, allow && !allow->child ? ", no host" : "");
    add_names(line, "host", allow);
    add_names(line, "service", json_get(network, "services"));
    add_names(line, "secret", secrets);
}
