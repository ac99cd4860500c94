/* A link (gateway/protocol.h): the gateway's side of one sandbox. Each of its connections is a
 * fiber, and all of them end when it closes. */
#pragma once

#include "gateway/protocol.h"
#include "util/fiber.h"

typedef struct Connection Connection;
typedef struct Endpoint Endpoint;
typedef void (*ConnectionJob)(Connection *connection, int fd, const cJSON *detail);

struct Connection {
    Wire wire;
    cJSON *config;
    Endpoint *endpoint; /* NULL without a provider */
    Strings redactions, frictions;
    Fiber *fiber, **workers;
    size_t worker_count;
    bool closing;
};

/* Runs the job in a fiber of its own, which then closes `fd` and frees `detail`. */
void connection_start_job(Connection *connection, ConnectionJob job, int fd, cJSON *detail);
void connection_wake_workers(const Connection *connection);
/* fiber_poll for jobs. False once the deadline has passed or the link is closing. */
bool connection_wait(const Connection *connection, struct pollfd *fds, size_t count,
                     uint64_t deadline);

/* Masks the event, sends it and frees it. */
void connection_send(Connection *connection, const char *name, cJSON *event);
PRINTF(3) void connection_report(Connection *connection, const char *name, const char *format, ...);
/* Says each text once, and only so many. */
void connection_report_friction(Connection *connection, const char *text);
