#include "gateway/server/connection.h"

#include "util/redact.h"

#define FRICTIONS_MAX 50

typedef struct {
    Connection *connection;
    ConnectionJob job;
    int fd;
    cJSON *detail;
} Job;

static void run_job(void *argument) {
    AUTO_FREE Job *job_state = argument;
    Connection *connection = job_state->connection;
    size_t slot = 0;
    while (connection->workers[slot])
        slot++;
    connection->workers[slot] = fiber_current();
    job_state->job(connection, job_state->fd, job_state->detail);
    close_descriptor(&job_state->fd);
    cJSON_Delete(job_state->detail);
    for (slot = 0; connection->workers[slot] != fiber_current();)
        slot++;
    connection->workers[slot] = connection->workers[--connection->worker_count];
    connection_wake_workers(connection);
    fiber_wake(connection->fiber);
}

/* The job's slot in `workers` stays nullptr until its fiber first runs. */
void connection_start_job(Connection *connection, ConnectionJob job, int fd, cJSON *detail) {
    Job *job_state = allocate(1, sizeof *job_state);
    *job_state = (Job){connection, job, fd, detail};
    *APPEND(connection->workers, connection->worker_count) = nullptr;
    fiber_start(run_job, job_state);
}

void connection_wake_workers(const Connection *connection) {
    for (size_t i = 0; i < connection->worker_count; i++)
        if (connection->workers[i])
            fiber_wake(connection->workers[i]);
}

bool connection_wait(const Connection *connection, struct pollfd *fds, size_t count,
                     uint64_t deadline) {
    if (connection->closing || clock_now() >= deadline)
        return false;
    fiber_poll(fds, count, deadline);
    return !connection->closing;
}

void connection_send(Connection *connection, const char *name, cJSON *event) {
    cJSON *exact = cJSON_DetachItemFromObjectCaseSensitive(event, "exact_message");
    redact_json(&connection->redactions, event);
    if (exact)
        json_set(event, "exact_message", exact);
    json_set_text(event, "event", name);
    wire_send(&connection->wire, event);
    cJSON_Delete(event);
    if (connection->wire.outgoing.length)
        fiber_wake(connection->fiber);
}

void connection_send_text(Connection *connection, const char *name, const char *text) {
    cJSON *event = cJSON_CreateObject();
    json_set_text(event, "text", text);
    connection_send(connection, name, event);
}

void connection_report(Connection *connection, const char *name, const char *format, ...) {
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    connection_send_text(connection, name, text);
}

void connection_report_unreached(Connection *connection, const char *host) {
    if (!connection->wire.outgoing.length)
        connection_report(connection, "unreached", "%s", host);
}

void connection_report_friction(Connection *connection, const char *text) {
    if (connection->frictions.count == FRICTIONS_MAX ||
        strings_contain(&connection->frictions, text))
        return;
    strings_add(&connection->frictions, text);
    connection_report(connection, "friction", "%s", text);
}
