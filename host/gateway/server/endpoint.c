#include "gateway/server/connection.h"

#include "gateway/server/recording.h"
#include "units.h"

/* Further calls wait with their bodies unread. This bounds the gateway's memory for one trial, and
 * how far the trial can overshoot a budget. */
#define CALLS_AT_ONCE 8
/* Some servers answer a larger head by closing the connection, which would pass for an outage. */
#define HEADERS_SIZE_MAX (16 * KIB)
#define HEADERS_MAX 80
#define LISTINGS_MAX 100 /* they count against no budget */
#define REFUSED_BYTES_PER_SECOND MIB

bool endpoint_open(Connection *connection, Error *error) {
    const cJSON *provider = json_get(connection->config, "provider");
    const char *replay = json_text(connection->config, "replay", nullptr);
    Endpoint *endpoint = connection->endpoint = allocate(1, sizeof *endpoint);
    endpoint->api = json_text(provider, "api", "");
    if (replay && !(endpoint->recording = recording_load(
                        replay, json_text(connection->config, "replay_streams", ""), error)))
        return false;
    if (replay && !json_get(connection->config, "branch"))
        return true;
    if (replay)
        branch_open(connection);
    if (!(endpoint->provider = provider_find(provider, error)))
        return false;
    strings_add_all(&connection->redactions, &endpoint->provider->redactions);
    return true;
}

static bool report_fault(const ModelCall *call, const Error *error) {
    connection_report(call->connection, "fault", "%s", error->text);
    return false;
}

/* `key` is the budget's in the configuration, and the name of the event that tells the host. */
static bool check_budget(Connection *connection, const char *key, const char *owner,
                         const Meter *meter, Error *error) {
    const cJSON *budget = json_get(connection->config, key);
    const char *spent = meter_spent(meter, budget);
    if (!spent)
        return true;
    error_set(error, "the %s's budget is spent: budget.%s.%s is %.15g", owner, owner, spent,
              json_number(budget, spent, 0));
    if (!strings_contain(&connection->frictions, error->text)) {
        strings_add(&connection->frictions, error->text);
        connection_report(connection, key, "%s", error->text);
    }
    return false;
}

/* The trial's budget is checked before the run's: a trial that has spent its own is finished,
 * whatever the run has left. A control is the run's alone. */
bool endpoint_count_call(ModelCall *call, Error *error) {
    Connection *connection = call->connection;
    Endpoint *endpoint = connection->endpoint;
    Meter run;
    if (call_is_free(call)) {
        endpoint->charged.calls++;
        return true;
    }
    if (!ledger_total(connection, &run, error))
        return report_fault(call, error);
    if ((!call->is_control &&
         !check_budget(connection, "budget", "trial", &endpoint->charged, error)) ||
        !check_budget(connection, "run_budget", "run", &run, error))
        return false;
    endpoint->meter.calls += !call->is_control;
    endpoint->charged.calls += !call->is_control;
    return ledger_add(connection, &(Meter){.calls = 1}, error) || report_fault(call, error);
}

bool endpoint_affords_retry(const ModelCall *call) {
    Meter run;
    Error error;
    if (!ledger_total(call->connection, &run, &error))
        return report_fault(call, &error);
    run.calls = 0; /* the call has been counted */
    return check_budget(call->connection, "run_budget", "run", &run, &error);
}

static long take_listing(ModelCall *call, Error *error) {
    if (++call->connection->endpoint->listings > LISTINGS_MAX)
        return fail_as(403, error, "a trial may ask for the models %d times", LISTINGS_MAX);
    if (!call->model) {
        call->model = copy_text("");
        call->query = model_list_query(call);
    }
    return 200;
}

static bool are_within_limits(const Strings *headers) {
    size_t size = 0;
    for (size_t i = 0; i < headers->count; i++)
        size += strlen(headers->items[i]);
    return headers->count <= HEADERS_MAX && size <= HEADERS_SIZE_MAX;
}

static long take_request(ModelCall *call, Error *error) {
    RouteKind kind = call->route->kind;
    if (!are_within_limits(&call->head.headers))
        return fail_as(431, error, "the request to the model has over %d headers or 16 KiB of them",
                       HEADERS_MAX);
    /* A trial that was recorded without these routes goes on as it did then. */
    if ((kind == ROUTE_LISTS_MODELS || kind == ROUTE_EMBEDS) &&
        !call->connection->endpoint->provider && !replay_has_path(call))
        return fail_as(404, error, "the recording has no call to %.200s", call->path);
    if (kind == ROUTE_LISTS_MODELS)
        return take_listing(call, error);
    long status = incoming_read_body(call, error);
    return status == 200 ? call_validate_request(call, error) : status;
}

static void serve_call(ModelCall *call) {
    Error error;
    if (call->connection->endpoint->lost) {
        call_refuse(call, 502, "the provider failed, and this trial is ending");
        return;
    }
    waiting_report_hang_up(call->connection);
    long status = call_validate_route(call, call->head.words[0], call->head.words[1], &error);
    if (status == 200)
        status = take_request(call, &error);
    /* A refused GET or HEAD is not friction: agents probe for optional routes with them. */
    if (status != 200 && same_text(call->head.words[0], "POST") && !call->connection->closing)
        connection_report_friction(call->connection, error.text);
    if (status == 200 && call->route->kind == ROUTE_GENERATES &&
        json_get(call->connection->config, "hold")) {
        waiting_hold(call);
        return;
    }
    if (status == 200)
        steps_emit_request(call);
    if (status == 200 && call->connection->endpoint->branch.state && !branch_admit(call))
        status = fail_as(400, &error, "the replay has diverged, and this trial is ending");
    if (status == 200 && call->route->kind != ROUTE_LISTS_MODELS &&
        !endpoint_count_call(call, &error))
        status = 402;
    if (status == 200) {
        call_make(call);
        if (call_is_free(call))
            branch_note_replayed(call);
        call->client.queues = false;
        peer_flush(&call->client);
        return;
    }
    call_refuse(call, status, error.text);
    /* Refused calls count against no budget, yet parsing them takes time from all trials. So the
     * call keeps its slot for a time that grows with its size. */
    json_free(&call->request);
    buffer_free(&call->body);
    uint64_t until = clock_now() + call->request_size * SECOND / REFUSED_BYTES_PER_SECOND;
    while (connection_wait(call->connection, nullptr, 0, until))
        continue;
}

void endpoint_serve(Connection *connection, int fd, const cJSON *) {
    AUTO(call_free)
    ModelCall call = {.connection = connection, .client = {.connection = connection, .fd = fd}};
    Error error;
    if (!head_read(&call.client, &call.head, &error)) {
        call_refuse(&call, 400, error.text);
        return;
    }
    while (connection->endpoint->active == CALLS_AT_ONCE)
        if (!connection_wait(connection, nullptr, 0, NEVER))
            return;
    connection->endpoint->active++;
    serve_call(&call);
    connection->endpoint->active--;
    connection_wake_workers(connection);
    json_free(&call.request); /* now, as call_free may first wait for the client */
    buffer_free(&call.body);
}

cJSON *endpoint_close(Connection *connection) {
    cJSON *totals = cJSON_CreateObject();
    AUTO_FREE Endpoint *endpoint = connection->endpoint;
    if (!endpoint)
        return totals;
    if (*endpoint->error.text)
        connection_report(connection, "fault", "%s", endpoint->error.text);
    if (endpoint->recording && !endpoint->branch.state)
        replay_tell_rest(connection);
    meter_write(&endpoint->meter, totals);
    json_set_number(totals, "calls", endpoint->meter.calls);
    json_set(totals, "reasoned", cJSON_CreateBool(endpoint->reasoned));
    kept_request_free(&endpoint->good);
    kept_request_free(&endpoint->suspect);
    kept_request_free(&endpoint->unanswered);
    strings_free(&endpoint->open_tools);
    record_free(endpoint);
    recording_free(endpoint->recording);
    strings_free(&endpoint->branch.ids);
    edits_free(&endpoint->edits);
    return totals;
}
