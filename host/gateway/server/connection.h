/* The gateway's side of a connection from the host (gateway/protocol.h), which stands for one
 * sandbox or judge. main.c owns it. Each listener, accepted socket and judge's question is served
 * by a job, in a fiber of its own. A job must end once `closing` is set; the close waits for it. */
#pragma once

#include "gateway/protocol.h"
#include "util/fiber.h"

typedef struct Connection Connection;
typedef struct Endpoint Endpoint;
typedef void (*ConnectionJob)(Connection *connection, int fd, const cJSON *detail);

struct Connection {
    Wire wire;
    cJSON *config;
    Endpoint *endpoint; /* nullptr without a provider */
    Strings redactions, frictions;
    Fiber *fiber, **workers;
    size_t worker_count;
    bool closing;
    uint64_t stalled, stalls_seen; /* what its clients lost to stalls; and clock_stalled then */
    size_t client_count;
};

/* Runs the job in a fiber of its own, which then closes `fd` and frees `detail`. */
void connection_start_job(Connection *connection, ConnectionJob job, int fd, cJSON *detail);
void connection_wake_workers(const Connection *connection);
/* fiber_poll for jobs. False once the deadline has passed or `closing` is set. */
bool connection_wait(const Connection *connection, struct pollfd *fds, size_t count,
                     uint64_t deadline);

/* Redacts secrets in the event but for its `exact_message`, sends it to the host and frees it. */
void connection_send(Connection *connection, const char *name, cJSON *event);
void connection_send_text(Connection *connection, const char *name, const char *text);
/* The same, cut to 4 KiB. */
PRINTF(3) void connection_report(Connection *connection, const char *name, const char *format, ...);
/* Reports each distinct text once, up to a cap for the connection. */
void connection_report_friction(Connection *connection, const char *text);
/* Unless the host is behind with what it has been sent. */
void connection_report_unreached(Connection *connection, const char *host);

/* proxy.c and service.c: ConnectionJobs, each for one accepted socket. */
void proxy_serve(Connection *connection, int fd, const cJSON *listener);
void service_serve(Connection *connection, int fd, const cJSON *listener);
/* Whether each of the connection's services can be reached. */
bool services_probe(Connection *connection, Error *error);

/* download.c: a ConnectionJob for a "download" from the host. `fd` is unused. */
void download_serve(Connection *connection, int fd, const cJSON *request);

/* endpoint.c: the model API that a connection offers its sandbox or judge. It holds calls to their
 * budgets. The connection owns its Endpoint from endpoint_open, even one that fails, to
 * endpoint_close. */
bool endpoint_open(Connection *connection, Error *error);
void endpoint_serve(Connection *connection, int fd, const cJSON *listener);
/* A question from the host, for a judge. `fd` is unused. */
void endpoint_ask(Connection *connection, int fd, const cJSON *question);
/* How long calls have waited in the provider's queue, or on attempts that had to be repeated. */
uint64_t endpoint_waited(const Connection *connection);
/* The part of that which the agent did not bring about. It may shrink, once controls show more. */
uint64_t endpoint_time_lost(const Connection *connection);
/* agent_end.c. Before the close, for an agent that has run out of so much time, unless that is 0.
 */
void endpoint_judge_timeout(Connection *connection, uint64_t limit);
/* Before the close or the end of a turn, for an agent with that limit that has exited. */
void endpoint_judge_exit(Connection *connection, uint64_t limit);
/* After those: finds out whether a failure that would make the trial an error is the agent's. */
void endpoint_judge_failure(Connection *connection);
void endpoint_end_turn(Connection *connection, uint64_t limit);
void endpoint_go_live(Connection *connection); /* a branch that has reached its step */
/* Returns the totals for the "closed" event. The connection need not have an endpoint. */
cJSON *endpoint_close(Connection *connection);
