#include "sandbox/proxy.h"

#include "site/allowed.h"
#include "util/hosts.h"

void proxy_add_variables(Strings *variables) {
    static const char *const names[] = {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"};
    AUTO_FREE char *url = format_text("http://127.0.0.1:%d", PROXY_PORT);
    for (size_t i = 0; i < LENGTH(names); i++)
        strings_set_variable(variables, names[i], url);
    strings_set_variable(variables, "no_proxy", "localhost,127.0.0.1,::1");
    strings_set_variable(variables, "NO_PROXY", "localhost,127.0.0.1,::1");
    strings_set_variable(variables, "NODE_USE_ENV_PROXY", "1");
}

static bool check_host(const Site *site, const char *pattern, Error *error) {
    return host_parse_pattern(pattern, &(Host){0})
               ? access_check_policy(site, "network", site->rule->network, pattern, error)
               : fail(error, "\"%s\" is not a host such as \"example.org\"", pattern);
}

GatewayConnection *proxy_open(Sandbox *sandbox, const Site *site, const Strings *allow,
                              Error *error) {
    for (size_t i = 0; i < allow->count; i++)
        if (!check_host(site, allow->items[i], error))
            return NULL;
    AUTO_JSON *config = cJSON_CreateObject();
    cJSON *listener = cJSON_CreateObject();
    json_set_text(listener, "kind", "proxy");
    cJSON_AddItemToArray(cJSON_AddArrayToObject(config, "listeners"), listener);
    json_set(config, "allow", json_new_strings(allow));
    AUTO_CLOSE int fd = sandbox_listen(sandbox, PROXY_PORT, error);
    return fd < 0 ? NULL : gateway_open(config, &fd, 1, error);
}
