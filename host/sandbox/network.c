/* A sandbox's way out. Init makes listening sockets on the sandbox's loopback, and the host hands
 * them to the gateway, which serves them from outside. Init brings all that is sent through eth0 to
 * one of them, the proxy's (init/network/network.h). */
#include "sandbox/internal.h"
#include "util/hosts.h"

#include <assert.h>
#include <sys/socket.h>

static void add_listener(cJSON *listeners, const char *kind, double port, const cJSON *service) {
    cJSON *listener = json_append_object(listeners);
    json_set_text(listener, "kind", kind);
    json_set_number(listener, "port", port);
    if (service) {
        json_set_text(listener, "name", service->string);
        json_set_text(listener, "address", json_text(service, "address", ""));
    }
}

static void add_listeners(cJSON *listeners, const cJSON *network, bool proxy) {
    if (proxy)
        add_listener(listeners, "proxy", PROXY_PORT, nullptr);
    JSON_EACH (service, json_get(network, "services"))
        add_listener(listeners, "service", json_number(service, "port", 0), service);
}

/* Returns the socket of a listener, which stays the sandbox's, or -1. */
static int find_socket(Sandbox *sandbox, const cJSON *listener, Error *error) {
    uint16_t port = (uint16_t)json_number(listener, "port", 0);
    for (size_t i = 0; i < sandbox->port_count; i++)
        if (sandbox->ports[i].number == port)
            return sandbox->ports[i].fd;
    log_step("%s: opening port %u for the gateway's %s", sandbox->name, port,
             json_text(listener, "kind", ""));
    int fd = transfer_listener(sandbox, port, error);
    if (fd >= 0)
        *APPEND(sandbox->ports, sandbox->port_count) = (struct Port){port, fd};
    return fd;
}

/* A port that we still held after the gateway let go of it would take connections that nothing
 * answers. So all but the reserved ones are closed once the gateway has its copies. */
void ports_close(Sandbox *sandbox, size_t kept) {
    while (sandbox->port_count > kept)
        close(sandbox->ports[--sandbox->port_count].fd);
}

bool ports_reserve(Sandbox *sandbox, const cJSON *network, Error *error) {
    AUTO_JSON *listeners = cJSON_CreateArray();
    add_listeners(listeners, network, true);
    JSON_EACH (listener, listeners)
        if (find_socket(sandbox, listener, error) < 0)
            return false;
    return true;
}

/* eth0 carries neither IPv6 nor the loopback's addresses. Beside a name, such an entry lets the
 * name resolve to it. In a list with no name it can only be meant for itself. */
static bool needs_proxy_variables(const cJSON *allow) {
    bool found = false;
    Host host;
    JSON_EACH (entry, allow) {
        if (!host_parse_pattern(entry->valuestring, &host) ||
            !(host_is_address(&host) || same_text(host.name, "localhost")))
            return false;
        found |=
            !host_is_address(&host) || starts_with(host.name, "127.") || strchr(host.name, ':');
    }
    return found;
}

bool sandbox_connect(Sandbox *sandbox, ConnectionKind kind, const cJSON *wanted, Error *error) {
    assert(!sandbox->connections[kind]);
    AUTO_JSON *config = cJSON_Duplicate(wanted, true);
    cJSON *listeners = json_set(config, "listeners", cJSON_CreateArray());
    if (kind == CONNECTION_MODEL)
        add_listener(listeners, "model", MODEL_PORT, nullptr);
    else
        add_listeners(listeners, wanted, sandbox->has_proxy);
    if (kind == CONNECTION_NETWORK)
        sandbox->names_proxy = needs_proxy_variables(json_get(wanted, "allow"));
    int fds[LISTENERS_MAX];
    size_t count = 0, reserved = sandbox->port_count;
    JSON_EACH (listener, listeners) {
        if (count == LISTENERS_MAX)
            return fail(error, "a sandbox has room for %d listeners", LISTENERS_MAX);
        if ((fds[count++] = find_socket(sandbox, listener, error)) < 0)
            return false;
    }
    if (count && !(sandbox->connections[kind] = gateway_open(config, fds, count, error)))
        error->code = ERROR_GATEWAY;
    ports_close(sandbox, reserved);
    return !count || sandbox->connections[kind];
}

static bool add_peer(Sandbox *sandbox, const Sandbox *peer, const Strings *names, int link,
                     Error *error) {
    assert(!sandbox->has_run);
    for (size_t i = 0; i < names->count; i++)
        buffer_printf(&sandbox->peer_names, ",%s", names->items[i]);
    return transfer_peer(sandbox, peer->address, names, link, error);
}

/* The host keeps neither end, so their packets pass through no other program. */
bool sandbox_link(Sandbox *one, const Strings *names, Sandbox *other, const Strings *other_names,
                  Error *error) {
    int ends[2];
    if (one == other)
        return add_peer(one, one, names, -1, error);
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "can't make a socket");
    AUTO_CLOSE int near = ends[0];
    AUTO_CLOSE int far = ends[1];
    return add_peer(one, other, other_names, near, error) &&
           add_peer(other, one, names, far, error);
}

GatewayConnection **sandbox_connection(Sandbox *sandbox, ConnectionKind kind) {
    return &sandbox->connections[kind];
}

void sandbox_take_network_notes(Sandbox *sandbox, Strings *notes) {
    enum { NOTES_MAX = 10 };
    GatewayConnection *network = *sandbox_connection(sandbox, CONNECTION_NETWORK);
    for (bool more = network; more;) {
        AUTO_JSON *event = gateway_next(network);
        const char *text = json_text(event, "text", nullptr);
        if (text && notes->count < NOTES_MAX && !strings_contain(notes, text))
            strings_add(notes, text);
        more = event && !same_text(json_text(event, "event", ""), "closed");
    }
}

void sandbox_add_variables(const Sandbox *sandbox, Strings *variables) {
    sandbox = sandbox->whole ? sandbox->whole : sandbox;
    if (!sandbox->names_proxy)
        return;
    AUTO_FREE char *url = format_text("http://127.0.0.1:%d", PROXY_PORT);
    for (const char *const *name = ARGV("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY");
         *name; name++)
        strings_set_variable(variables, *name, url);
    AUTO_FREE char *direct = format_text("localhost,127.0.0.1,::1,0.0.0.0,trialbox%s",
                                         buffer_text(&sandbox->peer_names));
    for (const char *const *name = ARGV("no_proxy", "NO_PROXY"); *name; name++)
        strings_set_variable(variables, *name, direct);
    strings_set_variable(variables, "NODE_USE_ENV_PROXY", "1");
}
