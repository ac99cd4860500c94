/* The time that an agent loses to its provider, which the host gives back to it.
 *
 * An agent waits while one of its calls is queued and none is being answered. So calls that queue
 * behind its own gain it nothing. An attempt that fails and is repeated was all waiting. */
#include "gateway/server/call.h"

#include "units.h"

/* A client that hangs up sooner has cancelled its call, and not met a time limit. */
#define CLIENT_TIMEOUT_MIN SECOND

static void count(Endpoint *endpoint, bool waiting) {
    uint64_t now = clock_now();
    endpoint->waited += waiting ? now - endpoint->counted_to : 0;
    endpoint->counted_to = now;
}

static bool is_waiting(const Endpoint *endpoint) {
    return endpoint->queued && !endpoint->sent;
}

void waiting_note_queued(Endpoint *endpoint) {
    count(endpoint, is_waiting(endpoint));
    endpoint->queued++;
}

void waiting_note_turn(Endpoint *endpoint, bool sent) {
    count(endpoint, is_waiting(endpoint));
    endpoint->queued--;
    if (sent && !endpoint->sent++)
        endpoint->last_heard = clock_now();
}

void waiting_note_end(Endpoint *endpoint, bool in_vain) {
    count(endpoint, !--endpoint->sent && in_vain);
}

uint64_t endpoint_waited(const Connection *connection) {
    Endpoint *endpoint = connection->endpoint;
    if (endpoint && is_waiting(endpoint))
        count(endpoint, true);
    return endpoint ? endpoint->waited : 0;
}

uint64_t endpoint_time_lost(const Connection *connection) {
    const Endpoint *endpoint = connection->endpoint;
    return endpoint ? less_by(endpoint_waited(connection), endpoint->self_inflicted) : 0;
}

/* A client has a time limit of its own, to which no time can be given back. If most of it went on
 * our queue or a rate limit, that is not the agent's doing. Whether a silence is shows only later.
 */
void waiting_note_hang_up(ModelCall *call, bool sent) {
    Endpoint *endpoint = call->connection->endpoint;
    call->dropped_at = clock_now();
    /* Some clients close their side at once, and still read the reply. */
    call->abandoned =
        !call->reply.finished && call->dropped_at - call->started >= CLIENT_TIMEOUT_MIN;
    call->taken = call->forwarded;
    uint64_t waited =
        call->dropped_at - larger(call->started, call->responded ? call->heard_at : 0);
    if (sent) {
        kept_request_free(&endpoint->unanswered);
        endpoint->unanswered = kept_request_of(call);
    }
    if (waited < CLIENT_TIMEOUT_MIN || !call->abandoned || call->route->kind != ROUTE_GENERATES)
        return;
    bool queued = !call->responded && (call->rate_limited || !call->failures.count) &&
                  endpoint_waited(call->connection) - call->waited_before >= waited / 2;
    endpoint->hang_up = queued || !sent
                            ? "the agent hung up on a call that was waiting for its turn or a retry"
                            : "the agent hung up on a call that the provider had not yet answered";
    if (call_is_replaced(call))
        return;
    /* Its earlier calls are a control: a time limit would have ended a longer wait too. */
    endpoint->gave_up_queued |= queued && waited >= endpoint->longest_wait;
    endpoint->gave_up_unanswered |= sent;
    if (waited > endpoint->gave_up_after) {
        endpoint->gave_up_after = waited;
        endpoint->gave_up_begun = call->head_sent;
    }
}

void waiting_note_heard(ModelCall *call) {
    Endpoint *endpoint = call->connection->endpoint;
    endpoint->last_heard = call->heard_at = clock_now();
    endpoint->gave_up_unanswered = false;
    kept_request_free(&endpoint->unanswered);
    if (call->dropped_at || call->is_control)
        return;
    endpoint->gave_up_queued = false;
    endpoint->gave_up_after = 0;
}

/* A client that hangs up much sooner than in the trial is making some other kind of call, as for a
 * title. It gets no time back for that, so the control has an end. */
void waiting_hold(ModelCall *call) {
    Connection *connection = call->connection;
    const cJSON *hold = json_get(connection->config, "hold");
    uint64_t time = json_count(hold, "time"), began = clock_now();
    struct pollfd hang_up = {call->client.fd, POLLRDHUP, 0};
    call->transfer = (Transfer){.status = 200, .streamed = true};
    if (json_flag(hold, "begun"))
        answer_send(call, "\n", 1);
    waiting_note_queued(connection->endpoint);
    while (!hang_up.revents &&
           connection_wait(connection, &hang_up, 1, began + time + larger(time / 2, SECOND)))
        continue;
    waiting_note_turn(connection->endpoint, false);
    if (clock_now() - began < time / 2)
        connection->endpoint->self_inflicted += clock_now() - began;
    else if (!connection->closing)
        connection_report(connection, "held", "%s", hang_up.revents ? "gave up" : "waited");
}

/* A client's limit may be on silence, so only the wait for the first byte counts. */
void waiting_note_answer(const ModelCall *call) {
    Endpoint *endpoint = call->connection->endpoint;
    if (!call->dropped_at && call->transfer.status == 200)
        endpoint->longest_wait = larger(endpoint->longest_wait, clock_now() - call->started);
}

void waiting_report_hang_up(Connection *connection) {
    if (connection->endpoint->hang_up)
        connection_report_friction(connection, connection->endpoint->hang_up);
    connection->endpoint->hang_up = nullptr;
}
