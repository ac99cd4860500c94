/* Control requests, which show whether a failure is the doing of the agent's request.
 *
 * A status does not settle that. Providers also answer 400 when an account is spent or closed, and
 * they answer 404 or 500, break off or stay silent on a request that they can't handle. The control
 * is a tiny question to the same model. Some providers serve only requests of a certain form, so if
 * they refuse the question, a request that was answered earlier is sent again. That must be
 * answered too before a failure is laid on the agent, since an outage may hit only streams, tools
 * or long input.
 */
#include "gateway/server/call.h"

typedef struct {
    bool answered, unexplained;
    Failure failure;
} Outcome;

void kept_request_free(KeptRequest *kept) {
    free(kept->path);
    free(kept->query);
    free(kept->model);
    buffer_free(&kept->body);
    strings_free(&kept->headers);
    *kept = (KeptRequest){};
}

KeptRequest kept_request_of(const ModelCall *call) {
    KeptRequest kept = {.dialect = call->dialect,
                        .route = call->route,
                        .path = copy_text(call->path),
                        .query = copy_text(call->query),
                        .model = copy_text(call->model)};
    buffer_add(&kept.body, call->body.data, call->body.length);
    strings_add_all(&kept.headers, &call->headers);
    return kept;
}

bool control_lacks_route(const ModelCall *call) {
    const KeptRequest *good = &call->connection->endpoint->good;
    long status = call->transfer.status;
    return (status == 404 || status == 405 || status == 501) && good->route &&
           call->route != good->route && call->route->kind == ROUTE_GENERATES &&
           (same_text(call->model, good->model) || strstr(call->route->path, "/compact"));
}

/* A lack of credit, a rate limit or an overload may spare a tiny question, so no control can lay
 * those on the request. But an agent's headers can make a good key or model seem bad. */
static bool is_unexplained(const ModelCall *call) {
    long status = call->transfer.status;
    return call_has_provider_failed(call) &&
           (call->failure == FAILURE_OUTAGE || call->failure == FAILURE_DENIED ||
            (call->failure == FAILURE_ACCOUNT &&
             (status == 401 || status == 403 || status == 404)));
}

/* A control that a recording lacks shows nothing. Nor does one that the run can't afford, but its
 * trial then gets no row. */
static Outcome send_control(ModelCall *control) {
    const Endpoint *endpoint = control->connection->endpoint;
    control->is_control = control->tries_once = true;
    control->timeout = control->timeout ? control->timeout : endpoint->control_timeout;
    if ((!endpoint->provider && !replay_has(control)) || !endpoint_count_call(control, IGNORED))
        return (Outcome){.failure = FAILURE_OUTAGE};
    connection_report(control->connection, "control", "%s", control->path);
    bool answered = call_make(control) || call_ending(control);
    return (Outcome){answered, is_unexplained(control), control->failure};
}

static Outcome send_question(Connection *connection, const Dialect *dialect, const char *model) {
    AUTO(call_free) ModelCall control;
    call_write_question(&control, connection, dialect, model, nullptr, CONTROL_PROMPT);
    outgoing_prepare_headers(&control);
    return send_control(&control);
}

static Outcome send_again(Connection *connection, const KeptRequest *kept) {
    AUTO(call_free)
    ModelCall control = {.connection = connection,
                         .client = {.connection = connection, .fd = -1},
                         .dialect = kept->dialect,
                         .route = kept->route,
                         .path = copy_text(kept->path),
                         .query = kept->query,
                         .model = copy_text(kept->model),
                         .request =
                             json_parse(buffer_text(&kept->body), kept->body.length, IGNORED),
                         .timeout = kept->timeout,
                         .request_size = kept->body.length,
                         .fingerprint = digest_of("", 0)};
    buffer_add(&control.body, kept->body.data, kept->body.length);
    strings_add_all(&control.headers, &kept->headers);
    return send_control(&control);
}

static bool is_turned_down(Outcome outcome) {
    return outcome.failure >= FAILURE_BAD_REQUEST && outcome.failure <= FAILURE_ACCOUNT;
}

/* A control that meets an outage shows nothing. */
static void check_bad_request(ModelCall *call) {
    Endpoint *endpoint = call->connection->endpoint;
    if (!endpoint->good.route || endpoint->control_passed || control_lacks_route(call))
        return;
    Outcome outcome = send_question(call->connection, call->dialect, call->model);
    if (is_turned_down(outcome))
        outcome = send_again(call->connection, &endpoint->good);
    endpoint->control_passed = outcome.answered;
    if (!is_turned_down(outcome))
        return;
    call->failure = FAILURE_ACCOUNT;
    error_add_context(&call->error, "it now refuses even a request that it had answered");
}

bool control_blames_request(Connection *connection, const KeptRequest *request) {
    Endpoint *endpoint = connection->endpoint;
    Digest digest = digest_of(request->body.data, request->body.length);
    if (same_text(digest.hex, endpoint->blamed_request.hex)) /* agents try again, too */
        return true;
    bool generates = request->route->kind == ROUTE_GENERATES;
    const char *model = generates ? request->model : json_text(connection->config, "model", "");
    const Dialect *dialect = generates ? request->dialect : dialect_for_api(endpoint->api, model);
    for (int round = 0; round < CONTROL_REPEATS / 2; round++) {
        Outcome control = send_question(connection, dialect, model);
        if ((control.answered || control.failure == FAILURE_BAD_REQUEST) && endpoint->good.route)
            control = send_again(connection, &endpoint->good);
        if (!control.answered)
            return false;
        for (int repeat = 0; repeat < 2; repeat++)
            if (!send_again(connection, request).unexplained)
                return false;
    }
    endpoint->blamed_request = digest;
    return true;
}

/* Until the model has replied, it has had no say in a request. */
static bool is_suspect(const ModelCall *call) {
    return is_unexplained(call) && call->route->kind == ROUTE_GENERATES &&
           call->connection->endpoint->succeeded;
}

void control_keep_suspect(const ModelCall *call) {
    KeptRequest *suspect = &call->connection->endpoint->suspect;
    kept_request_free(suspect);
    if (is_suspect(call))
        *suspect = kept_request_of(call);
}

/* A failure that an original trial outlived was found to be its request's. */
static void check_failure(ModelCall *call) {
    if (call_is_free(call)) {
        call->is_blamed = true;
        return;
    }
    AUTO(kept_request_free) KeptRequest request = kept_request_of(call);
    Endpoint *endpoint = call->connection->endpoint;
    bool is_warned = *endpoint->blamed_request.hex;
    blame_provider_for_now(call);
    endpoint->retrying = false; /* so it is judged even if the agent's time runs out meanwhile */
    call->is_blamed = control_blames_request(call->connection, &request);
    /* Or an agent that sends such requests in a loop would never run out of time. */
    if (call->is_blamed && is_warned)
        endpoint->self_inflicted += endpoint_waited(call->connection) - call->waited_before;
}

/* An agent may get over a stream that broke midway, so that is checked only if it does not
 * (endpoint_judge_failure). */
void control_check(ModelCall *call) {
    Endpoint *endpoint = call->connection->endpoint;
    if (call->client.fd < 0 || call->route->kind != ROUTE_GENERATES || endpoint->overtime)
        return;
    if (is_suspect(call) && !call->responded && !call_is_replaced(call))
        check_failure(call);
    if (call_is_free(call))
        return;
    if (call->reply.finished && !*call->error.text) {
        endpoint->control_passed = false;
        if (!endpoint->good.route && member_is(call->connection->config, "model", call->model))
            endpoint->good = kept_request_of(call);
    }
    if (call->failure == FAILURE_BAD_REQUEST)
        check_bad_request(call);
}
