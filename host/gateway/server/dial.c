#include "gateway/server/dial.h"

#include "units.h"
#include "util/text.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/un.h>

#define RESOLVE_TIMEOUT (30 * SECOND)
#define CONNECT_TIMEOUT (10 * SECOND)
#define RELAY_BLOCK (256 * KIB)

typedef struct {
    Host host;
    int fd;
} Lookup;

/* Runs in a thread, as getaddrinfo blocks. It answers over a socket and shares no memory, since the
 * fiber that asked may have given up by then. */
static void *look_up(void *argument) {
    AUTO_FREE Lookup *lookup = argument;
    AUTO_FREE char *port = format_text("%u", lookup->host.port);
    Addresses found = {};
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV}, *list;
    int outcome = getaddrinfo(lookup->host.name, port, &hints, &list);
    found.may_exist = outcome == EAI_AGAIN;
    if (outcome == 0) {
        for (struct addrinfo *at = list; at && found.count < LENGTH(found.items); at = at->ai_next)
            memcpy(&found.items[found.count++], at->ai_addr, at->ai_addrlen);
        freeaddrinfo(list);
    }
    send(lookup->fd, &found, sizeof found, MSG_NOSIGNAL);
    close(lookup->fd);
    return nullptr;
}

static bool await(const Connection *connection, int fd, short events, uint64_t timeout) {
    struct pollfd ready = {fd, events, 0};
    for (uint64_t deadline = clock_now() + timeout; !ready.revents;)
        if (!connection_wait(connection, &ready, 1, deadline))
            return false;
    return true;
}

bool dial_resolve(Connection *connection, const Host *host, Addresses *addresses, Error *error) {
    int ends[2];
    pthread_t thread;
    addresses->count = 0;
    addresses->may_exist = true;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "can't look up %s", host->name);
    AUTO_CLOSE int answers = ends[0];
    Lookup *lookup = allocate(1, sizeof *lookup);
    *lookup = (Lookup){*host, ends[1]};
    if ((errno = pthread_create(&thread, nullptr, look_up, lookup))) {
        error_set_errno(error, "can't look up %s", host->name);
        close(lookup->fd);
        free(lookup);
        return false;
    }
    pthread_detach(thread);
    return (await(connection, answers, POLLIN, RESOLVE_TIMEOUT) &&
            recv(answers, addresses, sizeof *addresses, 0) > 0 && addresses->count) ||
           fail(error, "can't find the address of %s", host->name);
}

static int connect_to(const Connection *connection, const struct sockaddr *address, socklen_t size,
                      Error *error) {
    int fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int code = fd < 0 || connect(fd, address, size) < 0 ? errno : 0;
    /* EAGAIN comes from a Unix socket whose backlog is full. */
    for (uint64_t deadline = clock_now() + CONNECT_TIMEOUT;
         code == EAGAIN && clock_now() < deadline &&
         connection_wait(connection, nullptr, 0, clock_now() + 20);)
        code = connect(fd, address, size) < 0 ? errno : 0;
    if (code == EINPROGRESS) {
        code = ETIMEDOUT;
        if (await(connection, fd, POLLOUT, CONNECT_TIMEOUT))
            getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code});
    }
    if (code) {
        error_set(error, "%s", strerror(code));
        close_descriptor(&fd);
    }
    return fd;
}

int dial_addresses(Connection *connection, const Addresses *addresses, Error *error) {
    int fd = -1;
    for (size_t i = 0; i < addresses->count && fd < 0; i++)
        fd = connect_to(connection, (const struct sockaddr *)&addresses->items[i],
                        sizeof addresses->items[i], error);
    return fd;
}

int dial_host(Connection *connection, const Host *host, Error *error) {
    Addresses addresses;
    return dial_resolve(connection, host, &addresses, error)
               ? dial_addresses(connection, &addresses, error)
               : -1;
}

int dial_unix(Connection *connection, const char *path, Error *error) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (strlen(path) >= sizeof address.sun_path)
        return fail_as(-1, error, "the path is too long for a socket");
    memcpy(address.sun_path, path, strlen(path));
    return connect_to(connection, (const struct sockaddr *)&address, sizeof address, error);
}

void dial_reset(int fd) {
    (void)!connect(fd, &(struct sockaddr){AF_UNSPEC, {}}, sizeof(struct sockaddr));
}

/* Copies up to one block. Returns false once this direction has ended. If its sender broke off, the
 * receiver must not take that for a proper end. */
static bool relay_block(Peer *from, Peer *to) {
    Buffer *held = &from->unread;
    if (!held->length) {
        ssize_t count = recv(from->fd, buffer_reserve(held, RELAY_BLOCK), RELAY_BLOCK, 0);
        buffer_resize(held, count < 0 ? 0 : (size_t)count);
        if (count < 0 && errno == EAGAIN)
            return true;
        if (count < 0 || (!count && from->broke_off))
            dial_reset(to->fd);
        if (count <= 0) {
            shutdown(to->fd, SHUT_WR);
            return false;
        }
    }
    ssize_t sent = send(to->fd, held->data, held->length, MSG_NOSIGNAL);
    buffer_drop_front(held, sent < 0 ? 0 : (size_t)sent);
    /* A reset is reported once, here or to recv. What came before it can still be read. */
    to->broke_off |= sent < 0 && errno == ECONNRESET;
    return sent >= 0 || errno == EAGAIN;
}

void dial_relay(Peer *client, Peer *server, bool both_ways) {
    Peer *peers[2] = {server, client};
    bool open[2] = {true, both_ways};
    for (int i = 0; i < 2; i++)
        setsockopt(peers[i]->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    while (open[0] || open[1]) {
        struct pollfd fds[2];
        for (int i = 0; i < 2; i++)
            fds[i] = peers[i]->unread.length
                         ? (struct pollfd){open[i] ? peers[!i]->fd : -1, POLLOUT, 0}
                         : (struct pollfd){open[i] ? peers[i]->fd : -1, POLLIN, 0};
        if (!connection_wait(client->connection, fds, 2, NEVER))
            return;
        for (int i = 0; i < 2; i++)
            if (fds[i].revents)
                open[i] = relay_block(peers[i], peers[!i]);
    }
}

static bool is_exempt(const Host *host) {
    AUTO_FREE char *entries =
        format_text("localhost,[::1],%s", variable_or("no_proxy", variable_or("NO_PROXY", "")));
    char *rest = entries;
    for (const char *entry; (entry = strsep(&rest, ", "));) {
        const char *name = same_text(entry, "*") ? entry : entry + strspn(entry, "*.");
        AUTO_FREE char *beneath = format_text("*.%s", name);
        Host pattern;
        if ((host_parse_pattern(name, &pattern) && host_covers(&pattern, host)) ||
            (host_parse_pattern(beneath, &pattern) && host_covers(&pattern, host)))
            return true;
    }
    return host_is_address(host) && starts_with(host->name, "127.");
}

const char *dial_upstream(const Host *host, bool secure) {
    const char *url = variable_or("all_proxy", variable_or("ALL_PROXY", nullptr));
    url = secure ? variable_or("https_proxy", variable_or("HTTPS_PROXY", url))
                 : variable_or("http_proxy", variable_or("HTTP_PROXY", url));
    return url && !is_exempt(host) ? url : nullptr;
}
