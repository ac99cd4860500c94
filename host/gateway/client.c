#include "gateway/client.h"

#include "units.h"
#include "util/process.h"

#include <sys/socket.h>

#define STOP_TIMEOUT (10 * SECOND)
#define ANSWER_TIMEOUT HOUR

struct GatewayConnection {
    Wire wire;
    Fiber *owner, *watcher;
    cJSON *kept;     /* a list of events that came before an answer to "waited" */
    uint64_t waited; /* the last such answer */
    uint64_t taken;  /* how much of that the owner has been told */
    bool failed;     /* the owner has had the "fault" for a gateway that died */
    bool freed;      /* by the owner; the watcher then releases the memory */
};

static struct {
    int socket;
    pid_t pid;
} gateway = {.socket = -1};

/* It has a session of its own, so Ctrl-C leaves it for us to end in good order. */
static bool start(Error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "can't start the gateway");
    AUTO_CLOSE int theirs = ends[1];
    gateway.socket = ends[0];
    if (process_start(&(Program){.argv = ARGV(GATEWAY_PATH), .own_group = true},
                      (int[]){theirs, -1, STDERR_FILENO}, &gateway.pid, error))
        return true;
    close_descriptor(&gateway.socket);
    return false;
}

void gateway_stop(void) {
    if (gateway.socket < 0)
        return;
    close_descriptor(&gateway.socket);
    process_wait(gateway.pid, clock_now() + STOP_TIMEOUT);
}

static bool send_descriptors(const int *fds, size_t count, Error *error) {
    for (int deaths = 0;;) {
        if (gateway.socket < 0 && !start(error))
            return false;
        if (wire_send_descriptors(gateway.socket, fds, count))
            return true;
        if (errno == EAGAIN || errno == ETOOMANYREFS)
            fiber_wait(clock_now() + 10);
        else if ((errno == EPIPE || errno == ECONNRESET) && !deaths++)
            gateway_stop();
        else
            return fail_errno(error, "can't reach the gateway");
    }
}

/* The owner is mostly busy waiting on its sandbox, so another fiber listens for it. */
static void watch(void *argument) {
    GatewayConnection *connection = argument;
    connection->watcher = fiber_current();
    while (!connection->freed) {
        struct pollfd ready = {connection->wire.ended ? -1 : connection->wire.fd,
                               wire_poll_events(&connection->wire), 0};
        if (fiber_poll(&ready, 1, NEVER) && !connection->freed) {
            wire_exchange(&connection->wire);
            fiber_wake(connection->owner);
        }
    }
    wire_close(&connection->wire);
    cJSON_Delete(connection->kept);
    free(connection);
}

static void send_message(GatewayConnection *connection, const cJSON *message) {
    wire_send(&connection->wire, message);
    if (connection->watcher)
        fiber_wake(connection->watcher);
}

GatewayConnection *gateway_open(const cJSON *config, const int *listeners, size_t count,
                                Error *error) {
    int ends[2], fds[LISTENERS_MAX + 1];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno_as(nullptr, error, "can't reach the gateway");
    GatewayConnection *connection = allocate(1, sizeof *connection);
    *connection = (GatewayConnection){
        .wire.fd = ends[0], .owner = fiber_current(), .kept = cJSON_CreateArray()};
    fiber_start(watch, connection);
    fds[0] = ends[1];
    for (size_t i = 0; i < count; i++)
        fds[i + 1] = listeners[i];
    bool sent = send_descriptors(fds, count + 1, error);
    close(ends[1]);
    if (sent) {
        send_message(connection, config);
        AUTO_JSON *event = gateway_await(connection, NEVER);
        if (same_text(json_text(event, "event", ""), "ready"))
            return connection;
        error_set(error, "%s", json_text(event, "text", "cancelled"));
    }
    gateway_free(&connection);
    return nullptr;
}

static cJSON *receive(GatewayConnection *connection) {
    cJSON *event = wire_next(&connection->wire);
    if (event)
        return event;
    wire_exchange(&connection->wire);
    return wire_next(&connection->wire);
}

cJSON *gateway_next(GatewayConnection *connection) {
    cJSON *event = connection->kept->child ? cJSON_DetachItemFromArray(connection->kept, 0)
                                           : receive(connection);
    if (event || !connection->wire.ended)
        return event;
    event = cJSON_CreateObject();
    json_set_text(event, "event", connection->failed ? "closed" : "fault");
    json_set_text(event, "text", "the gateway ended unexpectedly");
    connection->failed = true;
    return event;
}

cJSON *gateway_await(GatewayConnection *connection, uint64_t deadline) {
    cJSON *event;
    while (!(event = gateway_next(connection)) && clock_now() < deadline && !fiber_cancelled())
        fiber_wait(deadline);
    return event;
}

void gateway_catch_up(GatewayConnection *connection) {
    uint64_t deadline = clock_now() + ANSWER_TIMEOUT;
    Fiber *owner = connection->owner; /* which may have lent the connection to this fiber */
    connection->owner = fiber_current();
    gateway_send(connection, "waited", cJSON_CreateTrue());
    while (!connection->wire.ended && clock_now() < deadline && !fiber_cancelled()) {
        cJSON *event = receive(connection);
        if (same_text(json_text(event, "event", ""), "waited")) {
            connection->waited = json_count(event, "time");
            cJSON_Delete(event);
            break;
        }
        if (event)
            cJSON_AddItemToArray(connection->kept, event);
        else if (!connection->wire.ended)
            fiber_wait(deadline);
    }
    connection->owner = owner;
}

uint64_t gateway_take_waited(GatewayConnection *connection) {
    gateway_catch_up(connection);
    uint64_t before = connection->taken;
    connection->taken = larger(before, connection->waited);
    return less_by(connection->waited, before);
}

void gateway_send(GatewayConnection *connection, const char *key, cJSON *value) {
    AUTO_JSON *message = cJSON_CreateObject();
    json_set(message, key, value);
    send_message(connection, message);
}

void gateway_free(GatewayConnection **connection) {
    if (!*connection)
        return;
    (*connection)->freed = true;
    if ((*connection)->watcher)
        fiber_wake((*connection)->watcher);
    *connection = nullptr;
}

void gateway_run(FiberBody body, void *argument) {
    if (fiber_current()) {
        body(argument);
        return;
    }
    fiber_run(body, argument);
    gateway_stop();
}
