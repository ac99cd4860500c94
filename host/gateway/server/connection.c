#include "gateway/server/connection.h"

#include "util/redact.h"

#define FRICTIONS_MAX 50

typedef struct {
    Link *link;
    LinkJob job;
    int fd;
    cJSON *detail;
} Worker;

static void work(void *argument) {
    AUTO_FREE Worker *worker = argument;
    Link *link = worker->link;
    size_t place = 0;
    while (link->workers[place])
        place++;
    link->workers[place] = fiber_current();
    worker->job(link, worker->fd, worker->detail);
    close_descriptor(&worker->fd);
    cJSON_Delete(worker->detail);
    for (place = 0; link->workers[place] != fiber_current();)
        place++;
    link->workers[place] = link->workers[--link->worker_count];
    link_wake_workers(link);
    fiber_wake(link->fiber);
}

/* A worker's place in the list stays NULL until its fiber first runs. */
void link_start_job(Link *link, LinkJob job, int fd, cJSON *detail) {
    Worker *worker = allocate(1, sizeof *worker);
    *worker = (Worker){link, job, fd, detail};
    *APPEND(link->workers, link->worker_count) = NULL;
    fiber_start(work, worker);
}

void link_wake_workers(const Link *link) {
    for (size_t i = 0; i < link->worker_count; i++)
        if (link->workers[i])
            fiber_wake(link->workers[i]);
}

bool link_wait(const Link *link, struct pollfd *fds, size_t count, uint64_t deadline) {
    if (link->closing || clock_now() >= deadline)
        return false;
    fiber_poll(fds, count, deadline);
    return !link->closing;
}

void link_send(Link *link, const char *name, cJSON *event) {
    redact_json(&link->redactions, event);
    json_set_text(event, "event", name);
    wire_send(&link->wire, event);
    cJSON_Delete(event);
    if (link->wire.outgoing.length)
        fiber_wake(link->fiber);
}

void link_report(Link *link, const char *name, const char *format, ...) {
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    cJSON *event = cJSON_CreateObject();
    json_set_text(event, "text", text);
    link_send(link, name, event);
}

void link_report_friction(Link *link, const char *text) {
    if (link->frictions.count == FRICTIONS_MAX || strings_contain(&link->frictions, text))
        return;
    strings_add(&link->frictions, text);
    link_report(link, "friction", "%s", text);
}
