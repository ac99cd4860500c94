/* The HTTP proxy through which a sandbox reaches the hosts in its `allow` list.
 *
 * A socket carries one request: CONNECT, which becomes a tunnel, or a request for an http:// URL.
 * The host's name is checked against the list, and resolved once. Addresses that are private or
 * this machine's are dropped, unless the list names them. Only the remaining addresses are dialled,
 * never the name, so a second answer from DNS can't lead elsewhere. If the site has a proxy of its
 * own (the upstream proxy), a request that passes these checks is sent there by name. */
#include "gateway/server/connection.h"

#include "gateway/server/dial.h"

#include <curl/curl.h>
#include <ifaddrs.h>
#include <sodium/utils.h>

typedef struct {
    Connection *connection;
    Head head;
    Url url;
    bool tunnel;
    const char *upstream;
    Buffer credentials; /* the upstream proxy's header line, if it wants one */
} ProxyRequest;

static void request_free(ProxyRequest *request) {
    head_free(&request->head);
    buffer_free(&request->credentials);
}

/* A bare "*" means the public web, so it covers only ports 80 and 443. Without `by_wildcard`, only
 * entries that name the host exactly count. */
static bool is_allowed(const Connection *connection, const Host *host, bool by_wildcard) {
    JSON_EACH (entry, json_get(connection->config, "allow")) {
        Host pattern;
        if (same_text(entry->valuestring, "*") && host->port != 80 && host->port != 443)
            continue;
        if (host_parse_pattern(entry->valuestring, &pattern) && host_covers(&pattern, host) &&
            (by_wildcard || pattern.name[0] != '*'))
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
    if (missing.port == 80 || missing.port == 443)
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
    int size = 0;
    char *plain = curl_easy_unescape(nullptr, text, (int)length, &size);
    size_t room = sodium_base64_encoded_len((size_t)size, sodium_base64_VARIANT_ORIGINAL);
    AUTO_FREE char *encoded = allocate(room, 1);
    sodium_bin2base64(encoded, room, (const unsigned char *)plain, (size_t)size,
                      sodium_base64_VARIANT_ORIGINAL);
    buffer_printf(&request->credentials, "Proxy-Authorization: Basic %s\r\n", encoded);
    curl_free(plain);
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

/* Returns 200 with a socket in `*fd`, or the status to answer with. Behind an upstream proxy, names
 * often don't resolve here; such a name is passed on for that proxy to resolve. */
static long dial_target(ProxyRequest *request, int *fd, Error *error) {
    const Host *host = &request->url.host;
    Addresses addresses;
    if (!is_allowed(request->connection, host, true))
        return block(host, "", *host, error), 403;
    request->upstream = dial_upstream(host, request->tunnel);
    bool resolved = dial_resolve(request->connection, host, &addresses, error);
    if (resolved && !keep_allowed(request->connection, host, &addresses, error))
        return 403;
    if (request->upstream)
        *fd = dial_upstream_proxy(request, error);
    else if (resolved)
        *fd = dial_addresses(request->connection, &addresses, error);
    return *fd < 0 ? 502 : 200;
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
    const char *target = request->head.words[1], *version = request->head.words[2];
    Host *host = &request->url.host;
    request->tunnel = same_text(request->head.words[0], "CONNECT");
    return ((same_text(version, "HTTP/1.1") || same_text(version, "HTTP/1.0")) &&
            (request->tunnel ? host_parse(target, strlen(target), host) && host->port
                             : url_parse(target, &request->url) && !request->url.secure)) ||
           fail(error, "this proxy takes CONNECT HOST:PORT, and requests for http:// URLs");
}

void proxy_serve(Connection *connection, int fd, const cJSON *listener) {
    static const char established[] = "HTTP/1.1 200 Connection established\r\n\r\n";
    (void)listener;
    AUTO(request_free) ProxyRequest request = {.connection = connection};
    AUTO_CLOSE int server_fd = -1;
    AUTO_PEER client = {.connection = connection, .fd = fd};
    Error error;
    long status =
        read_request(&request, &client, &error) ? dial_target(&request, &server_fd, &error) : 400;
    AUTO_PEER server = {.connection = connection, .fd = server_fd};
    if (status == 200 && !(request.tunnel ? open_tunnel(&request, &server, &error)
                                          : forward_request(&request, &client, &server, &error)))
        status = 502;
    if (status == 200) {
        if (!request.tunnel || peer_write(&client, established, strlen(established)))
            dial_relay(&client, &server, request.tunnel);
        return;
    }
    if (status == 502)
        error_add_context(&error, "can't reach %s", request.url.host.name);
    if (status != 400 && !connection->closing) {
        connection_report_friction(connection, error.text);
        connection_report_unreached(connection, request.url.host.name);
    }
    AUTO_BUFFER text = {};
    buffer_printf(&text, "trialbox: %s\n", error.text);
    respond(&client, status, "text/plain", &text);
}
