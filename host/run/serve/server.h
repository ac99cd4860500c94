/* `trialbox serve`: sandboxes for a client that speaks JSON lines (docs/serve.md).
 *
 * One fiber reads lines and one writes them. Each request has a fiber, and so has each sandbox,
 * which is a trial whose agent is the client (served.h). All that waits is bounded: a request that
 * has much to say waits for the client to read, and its sandbox then waits too. */
#pragma once

#include "units.h"
#include "util/json.h"
#include "util/queue.h"

#define LINE_SIZE_MAX (4 * MIB)
#define INPUTS_MAX 8 /* of one request, that it has not taken */

/* The protocol's codes. Any errno is `os`, and anything else `failed`. */
enum { ERROR_BAD_REQUEST = -200, ERROR_BAD_SPEC, ERROR_NO_SANDBOX, ERROR_LOST };

typedef struct ClientRequest ClientRequest;

/* It fills in `result`. */
typedef bool Operation(ClientRequest *request, cJSON *result, Error *error);

/* What an `input` line has brought, or the request's own `data`. */
typedef struct {
    Buffer data;
    cJSON *entry;
    size_t size; /* of its line */
    bool is_end, is_own;
} Input;

struct ClientRequest {
    uint64_t id;
    cJSON *line; /* checked */
    Operation *operation;
    Fiber *fiber;
    CancelToken cancel;
    Input inputs[INPUTS_MAX + 1];
    size_t input_count, untaken, size;
    uint64_t credit;                /* how many more events with data or an entry it may send */
    bool takes_input, is_cancelled; /* by the client */
    char *mistake;                  /* of an `input` line, which has ended it */
    LIST_ENTRY(ClientRequest) in_bucket;
};

extern CancelToken server_token; /* over all requests and sandboxes */

/* server.c. Returns once all has ended, with whether the client is still there. Any of `endings`
 * that becomes readable ends it too; each may be -1. */
bool serve(int input, int output, const int endings[2]);
/* The fibers of requests and sandboxes, for which the server's end waits. */
void server_count_fiber(int change);

/* lines.c. Checks a line's keys, and drops those that are null. For `input`, `credit` and `cancel`
 * the operation is nullptr. */
bool line_check(cJSON *line, Operation **operation, Error *error);
bool line_id(const cJSON *line, uint64_t *id);

/* requests.c */
void requests_take_line(const char *text, size_t length);
void requests_refuse_line(const Error *error); /* with no id */
/* The next input, or nullptr if none has come. request_drop_input tells the client of it. */
Input *request_input(ClientRequest *request);
Input *request_await_input(ClientRequest *request, Error *error);
void request_drop_input(ClientRequest *request);
/* These wait for credit and room, and fail only if the fiber is cancelled. The first takes over
 * `members`. */
bool request_send(ClientRequest *request, const char *event, cJSON *members, Error *error);
bool request_send_data(ClientRequest *request, const char *event, const char *data, size_t length,
                       Error *error);
void request_note_waiting(ClientRequest *request, const char *reason);

/* output.c */
void output_start(int fd);
void output_add(const Buffer *line);
bool output_await_room(Error *error);   /* before an event of which there may be any number */
bool output_await_reader(Error *error); /* before more lines are read */
/* What is left at the deadline is dropped. */
void output_finish(uint64_t deadline);

/* served.c, commands.c and files.c */
Operation serve_start, serve_fork, serve_verify, serve_stop, serve_tasks;
Operation serve_exec, serve_connect;
Operation serve_read, serve_write, serve_copy_out, serve_copy_in;
