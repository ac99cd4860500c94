/* trialbox-gateway: a trial's only way out, and the only holder of API keys. */
#include "gateway/server/endpoint.h"
#include "gateway/server/proxy.h"
#include "gateway/server/transfer.h"
#include "units.h"
#include "util/redact.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

/* Further connections wait in the sandbox's own backlog. */
#define CONNECTIONS_PER_LISTENER 128

static const struct {
    const char *kind;
    LinkJob serve;
} listener_kinds[] = {
    {"model", endpoint_serve}, {"proxy", proxy_serve}, {"service", service_serve}};

typedef struct {
    int fds[LISTENERS_MAX + 1];
    int count;
} Packet;

static size_t link_count;
static Fiber *first_fiber;

static void serve_connection(Link *link, int fd, const cJSON *place) {
    cJSON *listener = cJSON_GetArrayItem(json_get(link->config, "listeners"), place->valueint);
    for (size_t i = 0; i < LENGTH(listener_kinds); i++)
        if (same_text(listener_kinds[i].kind, json_text(listener, "kind", "")))
            listener_kinds[i].serve(link, fd, listener);
    json_set_number(listener, "open", json_number(listener, "open", 0) - 1);
}

static void accept_connections(Link *link, int fd, const cJSON *place) {
    cJSON *listener = cJSON_GetArrayItem(json_get(link->config, "listeners"), place->valueint);
    for (;;) {
        bool full = json_number(listener, "open", 0) >= CONNECTIONS_PER_LISTENER;
        if (!link_wait(link, &(struct pollfd){full ? -1 : fd, POLLIN, 0}, 1, NEVER))
            return;
        if (full)
            continue;
        int client = accept4(fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
        if (client >= 0) {
            json_set_number(listener, "open", json_number(listener, "open", 0) + 1);
            link_start_job(link, serve_connection, client, cJSON_Duplicate(place, false));
        } else if (errno != EAGAIN) {
            link_wait(link, NULL, 0, clock_now() + SECOND / 10);
        }
    }
}

static cJSON *await_message(Link *link) {
    cJSON *message;
    while (!(message = wire_next(&link->wire)) && !link->wire.ended) {
        fiber_poll(&(struct pollfd){link->wire.fd, wire_poll_events(&link->wire), 0}, 1, NEVER);
        wire_exchange(&link->wire);
    }
    return message;
}

static bool open_link(Link *link, int listener_count, Error *error) {
    JSON_EACH (secret, json_get(link->config, "secrets"))
        redactions_add(&link->redactions, secret->valuestring);
    if (cJSON_GetArraySize(json_get(link->config, "listeners")) != listener_count)
        return fail(error, "the gateway has too many files open");
    return (!json_get(link->config, "provider") || endpoint_open(link, error)) &&
           services_probe(link, error);
}

static void close_link(Link *link, bool was_open) {
    Error error;
    if (was_open && !link->wire.ended && !services_probe(link, &error))
        link_report(link, "fault", "%s", error.text);
    link->closing = true;
    link_wake_workers(link);
    while (link->worker_count)
        fiber_wait(NEVER);
    link_send(link, "closed", endpoint_close(link));
    while (link->wire.outgoing.length && !link->wire.ended) {
        fiber_poll(&(struct pollfd){link->wire.fd, POLLOUT, 0}, 1, NEVER);
        wire_exchange(&link->wire);
    }
    wire_close(&link->wire);
    cJSON_Delete(link->config);
    strings_free(&link->redactions);
    strings_free(&link->frictions);
    free(link->workers);
}

static void serve_link(void *argument) {
    AUTO_FREE Packet *packet = argument;
    Link link = {.wire.fd = packet->fds[0], .fiber = fiber_current()};
    Error error;
    link.config = await_message(&link);
    bool open = open_link(&link, packet->count - 1, &error);
    link_report(&link, open ? "ready" : "fault", "%s", open ? "" : error.text);
    for (int i = 1; i < packet->count; i++) {
        if (open)
            link_start_job(&link, accept_connections, packet->fds[i], cJSON_CreateNumber(i - 1));
        else
            close(packet->fds[i]);
    }
    while (open) {
        AUTO_JSON *message = await_message(&link);
        if (!json_get(message, "ask"))
            break;
        link_start_job(&link, endpoint_ask, -1, cJSON_DetachItemFromObject(message, "ask"));
    }
    close_link(&link, open);
    link_count--;
    fiber_wake(first_fiber);
}

static void serve_links(void *unused) {
    (void)unused;
    first_fiber = fiber_current();
    transfers_begin();
    for (Packet packet = {.count = -1}; packet.count != 0;) {
        fiber_poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, NEVER);
        packet.count = wire_receive_descriptors(STDIN_FILENO, packet.fds);
        if (packet.count < 0 && errno != EAGAIN && errno != EMFILE)
            break;
        if (packet.count > 0) {
            link_count++;
            fiber_start(serve_link, memcpy(allocate(1, sizeof packet), &packet, sizeof packet));
        }
    }
    while (link_count)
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
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    fiber_run(serve_links, NULL);
    return 0;
}
