#include "gateway/server/connection.h"

#include "gateway/server/call.h"
#include "units.h"

#define REQUEST_SIZE_MAX (32 * MIB)
/* Further calls wait with their bodies unread. This bounds the gateway's memory for one trial, and
 * how far the trial can overshoot a budget. */
#define CALLS_AT_ONCE 8
#define REFUSED_BYTES_PER_SECOND MIB

bool endpoint_open(Connection *connection, Error *error) {
    const cJSON *provider = json_get(connection->config, "provider");
    const char *replay = json_text(connection->config, "replay", nullptr);
    Endpoint *endpoint = connection->endpoint = allocate(1, sizeof *endpoint);
    endpoint->api = json_text(provider, "api", "");
    if (replay)
        return replay_load(endpoint, replay, error);
    if (!(endpoint->provider = provider_find(provider, error)))
        return false;
    strings_add_all(&connection->redactions, &endpoint->provider->redactions);
    return true;
}

static void call_free(ModelCall *call) {
    peer_finish(&call->client);
    head_free(&call->head);
    free(call->path);
    free(call->model);
    cJSON_Delete(call->request);
    strings_free(&call->failures);
    transfer_free(&call->transfer);
    parts_free(&call->reply.parts);
}

static bool report_fault(const ModelCall *call, const Error *error) {
    connection_report(call->connection, "fault", "%s", error->text);
    return false;
}

/* Counts the call, unless a budget is spent. The trial's budget is checked before the run's: a
 * trial that has spent its own is finished, whatever the run has left. */
static bool check_budgets(ModelCall *call, Error *error) {
    Meter run_meter;
    if (!ledger_total(call->connection, &run_meter, error))
        return report_fault(call, error);
    const struct {
        const char *key, *owner;
        Meter *meter;
    } budgets[] = {{"budget", "trial", &call->connection->endpoint->meter},
                   {"run_budget", "run", &run_meter}};
    for (size_t i = 0; i < LENGTH(budgets); i++) {
        const cJSON *budget = json_get(call->connection->config, budgets[i].key);
        const char *spent = meter_spent(budgets[i].meter, budget);
        if (!spent)
            continue;
        error_set(error, "the %s's budget is spent: budget.%s.%s is %.15g", budgets[i].owner,
                  budgets[i].owner, spent, json_number(budget, spent, 0));
        if (!strings_contain(&call->connection->frictions, error->text)) {
            strings_add(&call->connection->frictions, error->text);
            connection_report(call->connection, budgets[i].key, "%s", error->text);
        }
        return false;
    }
    call->connection->endpoint->meter.calls++;
    return ledger_add(call->connection, &(Meter){.calls = 1}, error) || report_fault(call, error);
}

static bool collect(void *context, const char *data, size_t length) {
    Buffer *body = context;
    buffer_add(body, data, length);
    return body->length <= REQUEST_SIZE_MAX;
}

static long take_request(ModelCall *call, Error *error) {
    AUTO_BUFFER body = {};
    bool fits = call->head.length <= REQUEST_SIZE_MAX;
    if (fits && body_read(&call->client, &call->head, collect, &body))
        return call_validate_request(call, &body, error);
    fits &= body.length <= REQUEST_SIZE_MAX;
    error_set(error, "the request to the model %s", fits ? "was cut off" : "is over 32 MiB");
    return fits ? 400 : 413;
}

static void serve_call(ModelCall *call) {
    Error error;
    if (call->connection->endpoint->lost) {
        call_refuse(call, 502, "the provider failed, and this trial is ending");
        return;
    }
    long status = call_validate_route(call, call->head.words[0], call->head.words[1], &error);
    if (status == 200)
        status = take_request(call, &error);
    /* A refused GET or HEAD is not friction: agents probe for optional routes with them. */
    if (status != 200 && same_text(call->head.words[0], "POST") && !call->connection->closing)
        connection_report_friction(call->connection, error.text);
    if (status == 200)
        steps_emit_request(call);
    if (status == 200 && !check_budgets(call, &error))
        status = 402;
    if (status == 200) {
        call_make(call);
        call->client.queues = false;
        peer_flush(&call->client);
        return;
    }
    call_refuse(call, status, error.text);
    /* Refused calls count against no budget, yet parsing them takes time from all trials. So the
     * call keeps its slot for a time that grows with its size. */
    json_free(&call->request);
    uint64_t until = clock_now() + call->request_size * SECOND / REFUSED_BYTES_PER_SECOND;
    while (connection_wait(call->connection, nullptr, 0, until))
        continue;
}

void endpoint_serve(Connection *connection, int fd, const cJSON *listener) {
    (void)listener;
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
}

/* Providers and models that have answered a question. One that answers others, and refuses this
 * request, does so for the work in it. */
static Strings working_judges;

void endpoint_ask(Connection *connection, int fd, const cJSON *question) {
    AUTO(call_free)
    ModelCall call = {
        .connection = connection, .client = {.connection = connection, .fd = fd}, .query = ""};
    AUTO_BUFFER answer = {};
    call.dialect = dialect_for_api(connection->endpoint->api);
    call.route = call.dialect->routes;
    call.model = copy_text(json_text(question, "model", ""));
    const char *pattern = call.route->path, *star = strchr(pattern, '*');
    call.path = star ? format_text("%.*s%s%s", (int)(star - pattern), pattern, call.model, star + 1)
                     : copy_text(pattern);
    call.request = cJSON_CreateObject();
    call.request_size = strlen(json_text(question, "prompt", ""));
    json_set_text(call.request, "model", call.model);
    call.dialect->write_question(call.request, json_text(question, "system", nullptr),
                                 json_text(question, "prompt", ""));
    json_print(&answer, call.request);
    call.fingerprint = digest_of(answer.data, answer.length);
    buffer_resize(&answer, 0);
    if (!check_budgets(&call, &call.error))
        return;
    AUTO_FREE char *judge = format_text(
        "%s %s", json_text(json_get(connection->config, "provider"), "name", ""), call.model);
    bool answered = call_make(&call), works = strings_contain(&working_judges, judge);
    if (!answered) {
        connection_report(connection, works && call_was_refused(&call) ? "refused" : "fault", "%s",
                          call.error.text);
        return;
    }
    if (!works)
        strings_add(&working_judges, judge);
    for (size_t i = 0; i < call.reply.parts.count; i++)
        if (call.reply.parts.items[i].kind == PART_MESSAGE)
            buffer_add_text(&answer, buffer_text(&call.reply.parts.items[i].text));
    cJSON *event = cJSON_CreateObject();
    json_set_text(event, "text", buffer_text(&answer));
    connection_send(connection, "answer", event);
}

cJSON *endpoint_close(Connection *connection) {
    cJSON *totals = cJSON_CreateObject();
    AUTO_FREE Endpoint *endpoint = connection->endpoint;
    if (!endpoint)
        return totals;
    if (*endpoint->error.text)
        connection_report(connection, "fault", "%s", endpoint->error.text);
    if (json_first(endpoint->recording) && !endpoint->diverged)
        connection_report(connection, "diverged", "the agent ended before recorded call %.0f",
                          json_number(json_first(endpoint->recording), "call", 0));
    meter_write(&endpoint->meter, totals);
    json_set_number(totals, "calls", endpoint->meter.calls);
    json_set(totals, "reasoned", cJSON_CreateBool(endpoint->reasoned));
    strings_free(&endpoint->reasoning_variants);
    strings_free(&endpoint->open_tools);
    strings_free(&endpoint->recorded_items);
    strings_free(&endpoint->recorded_keys);
    cJSON_Delete(endpoint->recording);
    return totals;
}
