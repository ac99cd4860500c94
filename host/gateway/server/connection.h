/* A link (gateway/protocol.h): the gateway's side of one sandbox. Each of its connections is a
 * fiber, and all of them end when it closes. */
#pragma once

#include "gateway/protocol.h"
#include "util/fiber.h"

typedef struct Link Link;
typedef struct Endpoint Endpoint;
typedef void (*LinkJob)(Link *link, int fd, const cJSON *detail);

struct Link {
    Wire wire;
    cJSON *config;
    Endpoint *endpoint; /* NULL without a provider */
    Strings redactions, frictions;
    Fiber *fiber, **workers;
    size_t worker_count;
    bool closing;
};

/* Runs the job in a fiber of its own, which then closes `fd` and frees `detail`. */
void link_start_job(Link *link, LinkJob job, int fd, cJSON *detail);
void link_wake_workers(const Link *link);
/* fiber_poll for jobs. False once the deadline has passed or the link is closing. */
bool link_wait(const Link *link, struct pollfd *fds, size_t count, uint64_t deadline);

/* Masks the event, sends it and frees it. */
void link_send(Link *link, const char *name, cJSON *event);
PRINTF(3) void link_report(Link *link, const char *name, const char *format, ...);
/* Says each text once, and only so many. */
void link_report_friction(Link *link, const char *text);
