/* trialbox-gateway: a trial's only way out, and the only holder of API keys. One process serves
 * all of a command's sandboxes, with a fiber for each connection (gateway/protocol.h). */
#include "gateway/server/connection.h"
#include "gateway/server/transfer.h"
#include "units.h"
#include "util/redact.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sodium/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* Further clients wait in the sandbox's own backlog. */
#define CLIENTS_PER_LISTENER 256

static const struct {
    const char *kind;
    ConnectionJob serve;
} listener_kinds[] = {
    {"model", endpoint_serve}, {"proxy", proxy_serve}, {"service", service_serve}};

typedef struct {
    int fds[LISTENERS_MAX + 1];
    int count;
} Packet;

static size_t connection_count;
static Fiber *first_fiber;

/* Counts the gateway's stalls since the last time, of which a client has sat through `most`. */
static void count_stalls(Connection *connection, uint64_t most) {
    uint64_t stalled = clock_stalled();
    connection->stalled += smaller(stalled - connection->stalls_seen, most);
    connection->stalls_seen = stalled;
}

/* The kernel takes a client's request while the gateway is stopped, and knows when that was. */
static void note_client(Connection *connection, int fd) {
    struct tcp_info info = {};
    getsockopt(fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info});
    count_stalls(connection, connection->client_count++ ? NEVER : info.tcpi_last_data_recv);
}

static void report_waited(Connection *connection) {
    /* After a stall, a client that came during it must be accepted first. */
    if (clock_stalled() > connection->stalls_seen) {
        for (uint64_t until = clock_now() + 10; clock_now() < until;)
            fiber_wait(until);
        count_stalls(connection, connection->client_count ? NEVER : 0);
    }
    cJSON *event = cJSON_CreateObject();
    json_set_number(event, "time", (double)(connection->stalled + endpoint_time_lost(connection)));
    connection_send(connection, "waited", event);
}

static void serve_client(Connection *connection, int fd, const cJSON *listener_index) {
    cJSON *listener =
        cJSON_GetArrayItem(json_get(connection->config, "listeners"), listener_index->valueint);
    for (size_t i = 0; i < LENGTH(listener_kinds); i++)
        if (same_text(listener_kinds[i].kind, json_text(listener, "kind", "")))
            listener_kinds[i].serve(connection, fd, listener);
    json_set_number(listener, "open", json_number(listener, "open", 0) - 1);
    count_stalls(connection, NEVER);
    connection->client_count--;
}

static void accept_clients(Connection *connection, int fd, const cJSON *listener_index) {
    cJSON *listener =
        cJSON_GetArrayItem(json_get(connection->config, "listeners"), listener_index->valueint);
    for (;;) {
        bool full = json_number(listener, "open", 0) >= CLIENTS_PER_LISTENER;
        if (!connection_wait(connection, &(struct pollfd){full ? -1 : fd, POLLIN, 0}, 1, NEVER))
            return;
        if (full)
            continue;
        int client = accept4(fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (client >= 0) {
            note_client(connection, client);
            json_set_number(listener, "open", json_number(listener, "open", 0) + 1);
            connection_start_job(connection, serve_client, client,
                                 cJSON_Duplicate(listener_index, false));
        } else if (errno != EAGAIN) {
            connection_wait(connection, nullptr, 0, clock_now() + SECOND / 10);
        }
    }
}

static cJSON *await_message(Connection *connection) {
    cJSON *message;
    while (!(message = wire_next(&connection->wire)) && !connection->wire.ended) {
        fiber_poll(&(struct pollfd){connection->wire.fd, wire_poll_events(&connection->wire), 0}, 1,
                   NEVER);
        wire_exchange(&connection->wire);
    }
    return message;
}

static bool open_connection(Connection *connection, int listener_count, Error *error) {
    JSON_EACH (secret, json_get(connection->config, "secrets"))
        redactions_add(&connection->redactions, secret->valuestring);
    if (cJSON_GetArraySize(json_get(connection->config, "listeners")) != listener_count)
        return fail(error, "the gateway has too many files open");
    return (!json_get(connection->config, "provider") || endpoint_open(connection, error)) &&
           services_probe(connection, error);
}

static void close_connection(Connection *connection, bool was_open) {
    Error error;
    endpoint_judge_failure(connection);
    if (was_open && !connection->wire.ended && !services_probe(connection, &error))
        connection_report(connection, "fault", "%s", error.text);
    connection->closing = true;
    connection_wake_workers(connection);
    while (connection->worker_count)
        fiber_wait(NEVER);
    connection_send(connection, "closed", endpoint_close(connection));
    while (connection->wire.outgoing.length && !connection->wire.ended) {
        fiber_poll(&(struct pollfd){connection->wire.fd, POLLOUT, 0}, 1, NEVER);
        wire_exchange(&connection->wire);
    }
    wire_close(&connection->wire);
    cJSON_Delete(connection->config);
    strings_free(&connection->redactions);
    strings_free(&connection->frictions);
    free(connection->workers);
}

/* False for the last message. */
static bool take_message(Connection *connection, cJSON *message) {
    if (json_get(message, "waited"))
        report_waited(connection);
    else if (json_get(message, "exited"))
        endpoint_judge_exit(connection, json_count(message, "exited"));
    else if (json_get(message, "end_turn"))
        endpoint_end_turn(connection, json_count(message, "end_turn"));
    else if (json_get(message, "go_live") && connection->endpoint)
        endpoint_go_live(connection);
    else if (json_get(message, "download"))
        connection_start_job(connection, download_serve, -1,
                             cJSON_DetachItemFromObject(message, "download"));
    else if (json_get(message, "ask"))
        connection_start_job(connection, endpoint_ask, -1,
                             cJSON_DetachItemFromObject(message, "ask"));
    else
        return false;
    return true;
}

static void serve_connection(void *argument) {
    AUTO_FREE Packet *packet = argument;
    Connection connection = {
        .wire.fd = packet->fds[0], .fiber = fiber_current(), .stalls_seen = clock_stalled()};
    Error error;
    connection.config = await_message(&connection);
    bool open = open_connection(&connection, packet->count - 1, &error);
    connection_report(&connection, open ? "ready" : "fault", "%s", open ? "" : error.text);
    for (int i = 1; i < packet->count; i++) {
        if (open)
            connection_start_job(&connection, accept_clients, packet->fds[i],
                                 cJSON_CreateNumber(i - 1));
        else
            close(packet->fds[i]);
    }
    for (bool goes_on = open; goes_on;) {
        AUTO_JSON *message = await_message(&connection);
        goes_on = take_message(&connection, message);
        endpoint_judge_timeout(&connection, json_count(message, "close"));
    }
    close_connection(&connection, open);
    connection_count--;
    fiber_wake(first_fiber);
}

static void serve_connections(void *) {
    first_fiber = fiber_current();
    transfers_begin();
    for (Packet packet = {.count = -1}; packet.count != 0;) {
        fiber_poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, NEVER);
        packet.count = wire_receive_descriptors(STDIN_FILENO, packet.fds);
        if (packet.count < 0 && errno != EAGAIN && errno != EMFILE)
            break;
        if (packet.count > 0) {
            connection_count++;
            fiber_start(serve_connection,
                        memcpy(allocate(1, sizeof packet), &packet, sizeof packet));
        }
    }
    while (connection_count)
        fiber_wait(NEVER);
    transfers_end();
}

int main(void) {
    int type = 0;
    struct rlimit files;
    getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type});
    if (type != SOCK_SEQPACKET) {
        fputs("trialbox-gateway: this program is run by trialbox; see trialbox(1)\n", stderr);
        return 2;
    }
#ifndef __SANITIZE_ADDRESS__   /* the leak check has to trace us */
    prctl(PR_SET_DUMPABLE, 0); /* a core file would hold the keys */
#endif
    signal(SIGPIPE, SIG_IGN);
    if (sodium_init() < 0) /* picks the processor's fastest code for digests */
        return 1;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    fiber_run(serve_connections, nullptr);
    return 0;
}
