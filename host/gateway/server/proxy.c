/* The HTTP proxy through which a sandbox reaches the hosts in its `allow` list.
 *
 * A socket carries one request: CONNECT, which becomes a tunnel, or a request for an http:// URL.
 * The sandbox's init sends a CONNECT for each connection through eth0, and two requests of its own:
 * RESOLVE NAME asks whether a look-up is to succeed, and DATAGRAM HOST tells of a refused packet.
 *
 * The host's name is checked against the list, and resolved once. Addresses that are private or
 * this machine's are dropped, unless the list names them. Only the remaining addresses are dialled,
 * never the name, so a second answer from DNS can't lead elsewhere. If the site has a proxy of its
 * own (the upstream proxy), a request that passes these checks is sent there by name. */
#include "gateway/server/connection.h"

#include "gateway/server/dial.h"
#include "util/encoding.h"
#include "util/text.h"

#include <ifaddrs.h>

/* How long a client of a port other than 80 has to show that it speaks HTTP. */
#define FIRST_WORD_TIMEOUT 250

typedef struct {
    Connection *connection;
    Head head;
    Url url;
    bool tunnel;
    bool granted; /* the client has been told that its tunnel is open */
    const char *upstream;
    Buffer credentials; /* the upstream proxy's header line, if it wants one */
} ProxyRequest;

static void request_free(ProxyRequest *request) {
    head_free(&request->head);
    buffer_free(&request->credentials);
}

static bool is_web_port(uint16_t port) {
    return port == 80 || port == 443;
}

/* A bare "*" means the public web, so it covers only ports 80 and 443. Without `by_wildcard`, only
 * entries that name the host exactly count. A host with no port is allowed if any port of it is. */
static bool is_allowed(const Connection *connection, const Host *host, bool by_wildcard) {
    JSON_EACH (entry, json_get(connection->config, "allow")) {
        Host pattern;
        if (!host_parse_pattern(entry->valuestring, &pattern) ||
            (same_text(entry->valuestring, "*") && host->port && !is_web_port(host->port)))
            continue;
        pattern.port = host->port ? pattern.port : 0;
        if (host_covers(&pattern, host) && (by_wildcard || pattern.name[0] != '*'))
            return true;
    }
    return false;
}

static bool is_this_machine(const Host *host) {
    struct ifaddrs *list;
    if (getifaddrs(&list) < 0)
        return true;
    bool found = false;
    for (const struct ifaddrs *at = list; at && !found; at = at->ifa_next) {
        if (!at->ifa_addr ||
            (at->ifa_addr->sa_family != AF_INET && at->ifa_addr->sa_family != AF_INET6))
            continue;
        Host own = address_host(at->ifa_addr);
        found = same_text(own.name, host->name);
    }
    freeifaddrs(list);
    return found;
}

/* Fails with a message that shows the entry, `missing`, that would allow the request. */
static bool block(const Host *wanted, const char *why, Host missing, Error *error) {
    if (is_web_port(missing.port))
        missing.port = 0;
    AUTO_FREE char *name = host_format(wanted);
    AUTO_FREE char *entry = host_format(&missing);
    return fail(error,
                "blocked network access to %s%s; to allow it: network = { allow = { \"%s\" } }",
                name, why, entry);
}

static bool keep_allowed(const Connection *connection, const Host *host, Addresses *addresses,
                         Error *error) {
    size_t kept = 0;
    bool by_name = same_text(host->name, "localhost") && is_allowed(connection, host, false);
    for (size_t i = 0; i < addresses->count; i++) {
        const struct sockaddr *address = (const struct sockaddr *)&addresses->items[i];
        Host numeric = address_host(address);
        if (by_name || is_allowed(connection, &numeric, false) ||
            (address_is_public(address) && !is_this_machine(&numeric)))
            addresses->items[kept++] = addresses->items[i];
        else
            block(host, ", whose address is local or private", numeric, error);
    }
    addresses->count = kept;
    return kept;
}

static void add_credentials(ProxyRequest *request, const char *text, size_t length) {
    AUTO_BUFFER plain = {};
    percent_decode(&plain, text, length);
    buffer_add_text(&request->credentials, "Proxy-Authorization: Basic ");
    base64_encode(&request->credentials, plain.data, plain.length, BASE64_PLAIN);
    buffer_add_text(&request->credentials, "\r\n");
}

static int dial_upstream_proxy(ProxyRequest *request, Error *error) {
    const char *text = request->upstream + (starts_with(request->upstream, "http://") ? 7 : 0);
    const char *at = strrchr(text, '@'), *name = at ? at + 1 : text;
    Host host;
    if (strstr(text, "://") || !host_parse(name, strcspn(name, "/"), &host))
        return fail_as(-1, error,
                       "the upstream proxy's URL must be http://[USER:PASSWORD@]HOST:PORT");
    if (at && at > text)
        add_credentials(request, text, (size_t)(at - text));
    host.port = host.port ? host.port : 80;
    int fd = dial_host(request->connection, &host, error);
    if (fd < 0)
        error_add_context(error, "the upstream proxy");
    return fd;
}

/* Returns 200 if the host is allowed, or the status to answer with. Behind an upstream proxy, names
 * often don't resolve here. Such a name gets no addresses, and is left for that proxy to resolve.
 */
static long check_target(ProxyRequest *request, Addresses *addresses, Error *error) {
    const Host *host = &request->url.host;
    if (!is_allowed(request->connection, host, true))
        return block(host, "", *host, error), 403;
    if (!dial_resolve(request->connection, host, addresses, error))
        return dial_upstream(host, true) || dial_upstream(host, false) ? 200
               : addresses->may_exist && !host->port                   ? 504
                                                                       : 502;
    /* A look-up has no port. Its addresses are checked when it leads to a connection. */
    return !host->port || keep_allowed(request->connection, host, addresses, error) ? 200 : 403;
}

static int dial_target(ProxyRequest *request, const Addresses *addresses, Error *error) {
    if ((request->upstream = dial_upstream(&request->url.host, request->tunnel)))
        return dial_upstream_proxy(request, error);
    return addresses->count ? dial_addresses(request->connection, addresses, error)
                            : fail_as(-1, error, "can't find its address");
}

static bool open_tunnel(const ProxyRequest *request, Peer *server, Error *error) {
    AUTO_FREE char *name = host_format(&request->url.host);
    AUTO_FREE char *head_text = format_text("CONNECT %s HTTP/1.1\r\nHost: %s\r\n%s\r\n", name, name,
                                            buffer_text(&request->credentials));
    AUTO_HEAD answer = {};
    if (!request->upstream)
        return true;
    if (!peer_write(server, head_text, strlen(head_text)) || !head_read(server, &answer, error))
        return fail(error, "the upstream proxy gave no answer");
    return answer.words[1][0] == '2' ||
           fail(error, "the upstream proxy answered %.3s", answer.words[1]);
}

static bool write_plain(void *peer, const char *data, size_t length) {
    return peer_write(peer, data, length);
}

static bool write_chunk(void *peer, const char *data, size_t length) {
    return chunk_write(peer, data, length);
}

/* Forwards exactly one request: a second on the same socket would go unchecked. */
static bool forward_request(const ProxyRequest *request, Peer *client, Peer *server, Error *error) {
    static const char *const dropped[] = {
        "host",   "connection", "keep-alive",          "proxy-connection", "upgrade",
        "expect", "te",         "proxy-authorization", "trailer",          nullptr};
    const Head *head = &request->head;
    Host host = request->url.host;
    host.port = host.port == 80 ? 0 : host.port;
    AUTO_FREE char *name = host_format(&host);
    AUTO_BUFFER out = {};
    buffer_printf(&out, request->upstream ? "%s http://%s" : "%s ", head->words[0], name);
    buffer_printf(&out, "%s%s %s\r\nHost: %s\r\nConnection: close\r\n%s",
                  *request->url.path == '/' ? "" : "/", request->url.path, head->words[2], name,
                  buffer_text(&request->credentials));
    for (size_t i = 0; i < head->headers.count; i++)
        if (!header_is_among(head->headers.items[i], dropped))
            buffer_printf(&out, "%s\r\n", head->headers.items[i]);
    buffer_add_text(&out, "\r\n");
    return (peer_write(server, out.data, out.length) &&
            body_read(client, head, head->chunked ? write_chunk : write_plain, server) &&
            (!head->chunked || chunk_write(server, "", 0))) ||
           fail(error, "the request was cut off");
}

static bool read_request(ProxyRequest *request, Peer *client, Error *error) {
    if (!head_read(client, &request->head, error))
        return false;
    const char *method = request->head.words[0], *target = request->head.words[1],
               *version = request->head.words[2];
    Host *host = &request->url.host;
    request->tunnel = same_text(method, "CONNECT");
    bool names_host = is_one_of(method, ARGV("CONNECT", "RESOLVE", "DATAGRAM"));
    return ((same_text(version, "HTTP/1.1") || same_text(version, "HTTP/1.0")) &&
            (names_host ? host_parse(target, strlen(target), host) && !host->port != request->tunnel
                        : url_parse(target, &request->url) && !request->url.secure)) ||
           fail(error, "this proxy takes CONNECT HOST:PORT, and requests for http:// URLs");
}

static bool grant_tunnel(ProxyRequest *request, Peer *client) {
    static const char answer[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    return request->granted || (request->granted = peer_write(client, answer, strlen(answer)));
}

/* Whether the client's first bytes are a request that can be forwarded. An upgrade can't. */
static bool speaks_http(const Peer *client, uint16_t port) {
    char start[4096] = "";
    uint64_t deadline = port == 80 ? NEVER : clock_now() + FIRST_WORD_TIMEOUT;
    while (
        recv(client->fd, start, sizeof start - 1, MSG_PEEK) < 0 && errno == EAGAIN &&
        connection_wait(client->connection, &(struct pollfd){client->fd, POLLIN, 0}, 1, deadline))
        continue;
    const char *version = strstr(start, " HTTP/1."), *end = strchrnul(start, '\n');
    return version && version < end && !strcasestr(start, "\nupgrade:");
}

/* A program that knows of no proxy sends plain HTTP through a tunnel, but a site's proxy usually
 * opens tunnels to port 443 alone. So such a request is taken out of its tunnel. */
static bool unwrap_http(ProxyRequest *request, Peer *client, Error *error) {
    const Host *host = &request->url.host;
    if (!request->tunnel || host->port == 443 || !dial_upstream(host, false) ||
        client->unread.length || !grant_tunnel(request, client) || !speaks_http(client, host->port))
        return true;
    head_free(&request->head);
    request->head = (Head){};
    request->tunnel = false;
    if (!head_read(client, &request->head, error))
        return false;
    request->url.path = request->head.words[1];
    return (*request->url.path == '/' && !same_text(request->head.words[0], "CONNECT") &&
            is_one_of(request->head.words[2], ARGV("HTTP/1.1", "HTTP/1.0"))) ||
           fail(error, "this is no request for a path");
}

/* Returns 0 once the client has been served, or else the status to answer with. */
static long serve(ProxyRequest *request, Peer *client, Error *error) {
    Addresses addresses;
    if (!read_request(request, client, error))
        return 400;
    if (same_text(request->head.words[0], "DATAGRAM"))
        return fail_as(403, error, "blocked UDP or ping to %s: only TCP can leave a sandbox",
                       request->url.host.name);
    long status = check_target(request, &addresses, error);
    if (status != 200 || !request->url.host.port)
        return status;
    if (!unwrap_http(request, client, error))
        return 400;
    AUTO_CLOSE int fd = dial_target(request, &addresses, error);
    AUTO_PEER server = {.connection = request->connection, .fd = fd};
    if (fd < 0 || !(request->tunnel ? open_tunnel(request, &server, error)
                                    : forward_request(request, client, &server, error)))
        return 502;
    if (!request->tunnel || grant_tunnel(request, client))
        dial_relay(client, &server, request->tunnel);
    return 0;
}

void proxy_serve(Connection *connection, int fd, const cJSON *) {
    AUTO(request_free) ProxyRequest request = {.connection = connection};
    AUTO_PEER client = {.connection = connection, .fd = fd};
    AUTO_BUFFER text = {};
    Error error;
    long status = serve(&request, &client, &error);
    if (status >= 502)
        error_add_context(&error, "can't reach %s", request.url.host.name);
    if (status > 400 && !connection->closing) {
        connection_report_friction(connection, error.text);
        connection_report_unreached(connection, request.url.host.name);
    }
    if (status >= 400)
        buffer_printf(&text, "trialbox: %s\n", error.text);
    if (status && request.granted && request.tunnel)
        dial_reset(fd);
    else if (status)
        respond(&client, status, "text/plain", &text);
}
