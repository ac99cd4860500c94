/* The time that an agent loses to its provider, which the host gives back to it.
 *
 * An agent waits while one of its calls is queued and none is being answered. So calls that queue
 * behind its own gain it nothing. An attempt that fails and is repeated was all waiting.
 *
 * An agent that stops waiting, or runs out of time, may have been failed by its provider. It may
 * also have quit by choice, or have sent a request that gets no reply. Controls tell these apart:
 * control.c sends the request again, and the host starts the agent again, against waiting_hold. */
#include "gateway/server/call.h"

#include "units.h"

/* No reply takes so many times the agent's limit to begin, unless the provider has failed. */
#define SILENT_LIMITS 5
#define SILENCE_CHECK 50
/* A wait of this length may be why an agent ran out of time, however long its limit. */
#define LONG_WAIT (15 * MINUTE)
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
    uint64_t waited = call->dropped_at - call->started;
    if (sent) {
        kept_request_free(&endpoint->unanswered);
        endpoint->unanswered = kept_request_of(call);
    }
    if (waited < CLIENT_TIMEOUT_MIN || call->heard_at || call->route->kind != ROUTE_GENERATES)
        return;
    bool queued = (call->rate_limited || !call->failures.count) &&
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

/* Waits a moment for the connection's jobs. False if the time is up or the host has gone. */
static bool keep_waiting(Connection *connection, uint64_t until) {
    if (clock_now() >= until || connection->wire.ended)
        return false;
    fiber_wait(clock_now() + SILENCE_CHECK);
    wire_exchange(&connection->wire);
    return true;
}

/* The calls must see what their clients did last, and that the agent has ended. */
static void let_calls_catch_up(Connection *connection) {
    connection_wake_workers(connection);
    for (uint64_t until = clock_now() + 10; connection->endpoint->active && clock_now() < until;)
        fiber_wait(until);
}

/* Any agent can ask for a reply that takes long, so this follows the calls of one that has ended.
 * False if none shows the provider at work. The request that the agent had `waited` for is then the
 * suspect: if it never gets a reply within that time, one lost call made no difference. */
static bool await_reply(Connection *connection, uint64_t limit, uint64_t waited) {
    Endpoint *endpoint = connection->endpoint;
    uint64_t since = endpoint->last_heard, longest = smaller(SILENT_LIMITS * limit, CALL_TIME_MAX);
    endpoint->overtime = true;
    let_calls_catch_up(connection);
    while (endpoint->sent && endpoint->last_heard == since &&
           keep_waiting(connection, since + longest))
        continue;
    if (endpoint->last_heard != since)
        return true;
    if (endpoint->unanswered.route && endpoint->succeeded) {
        kept_request_free(&endpoint->suspect);
        endpoint->suspect = endpoint->unanswered;
        endpoint->unanswered = (KeptRequest){};
    }
    endpoint->suspect.timeout = smaller(waited, CALL_TIME_MAX);
    endpoint->control_timeout = smaller(longest, LONG_WAIT);
    return false;
}

/* Makes the endpoint's error one that the host weighs, unless controls blame the request. Until the
 * model has replied, it has had no say in the agent's giving up, and the host needs no control. */
static void report_excuse(Connection *connection) {
    Endpoint *endpoint = connection->endpoint;
    endpoint_judge_failure(connection);
    endpoint->judging_failure = true;
    if (*endpoint->error.text && endpoint->gave_up_after) {
        cJSON *event = cJSON_CreateObject();
        cJSON *hold = endpoint->succeeded ? object_at(event, "hold") : nullptr;
        json_set_text(event, "text", endpoint->error.text);
        if (hold) {
            json_set_number(hold, "time", (double)endpoint->gave_up_after);
            json_set(hold, "begun", cJSON_CreateBool(endpoint->gave_up_begun));
        }
        connection_send(connection, "excuse", event);
    }
    endpoint->error.text[0] = '\0';
}

void endpoint_judge_exit(Connection *connection, uint64_t limit) {
    Endpoint *endpoint = connection->endpoint;
    if (!endpoint || endpoint->lost)
        return;
    let_calls_catch_up(connection);
    waiting_report_hang_up(connection);
    if (*endpoint->error.text) {
        if (!endpoint->retrying || !endpoint->succeeded)
            return;
    } else if (endpoint->gave_up_queued) {
        kept_request_free(&endpoint->suspect);
        error_set(&endpoint->error, "the agent gave up on a call that was held up by the "
                                    "provider's rate limit or its `concurrency`");
    } else if (endpoint->gave_up_unanswered &&
               !await_reply(connection, limit, endpoint->gave_up_after)) {
        error_set(&endpoint->error, "the agent gave up on a call that the provider never answered");
    } else {
        return;
    }
    report_excuse(connection);
}

/* The time of a retry was given back, so that does not excuse the timeout. A long silence may, if
 * the agent waited through it. */
void endpoint_judge_timeout(Connection *connection, uint64_t limit) {
    Endpoint *endpoint = connection->endpoint;
    uint64_t since = endpoint->last_heard;
    if (endpoint->retrying)
        endpoint->error.text[0] = '\0';
    uint64_t waited = less_by(endpoint->awaited ? clock_now() : endpoint->last_dropped, since);
    if (endpoint->sent && waited >= smaller(limit / 2, LONG_WAIT) &&
        !await_reply(connection, limit, waited))
        error_set(&endpoint->error,
                  "the agent's time ran out, and the provider had kept it waiting for %.1f s",
                  (double)(clock_now() - since) / SECOND);
}

/* An agent could send a request that always fails, and end before the call does. */
void endpoint_judge_failure(Connection *connection) {
    Endpoint *endpoint = connection->endpoint;
    if (!endpoint || endpoint->lost || !*endpoint->error.text || !endpoint->suspect.route ||
        connection->wire.ended)
        return;
    size_t judged = endpoint->judged_failures;
    uint64_t until = clock_now() + LONG_WAIT + CONTROL_REPEATS * endpoint->suspect.timeout;
    endpoint->overtime = endpoint->judging_failure = true;
    connection_wake_workers(connection);
    connection_start_job(connection, blame_suspect, -1, nullptr);
    while (endpoint->judged_failures == judged && keep_waiting(connection, until))
        continue;
}

/* A good reply in a later turn would make up for a failure that has ended this one. */
void endpoint_end_turn(Connection *connection, uint64_t limit) {
    Endpoint *endpoint = connection->endpoint;
    if (endpoint && limit)
        endpoint_judge_timeout(connection, limit);
    endpoint_judge_failure(connection);
    if (endpoint && *endpoint->error.text)
        connection_report(connection, "fault", "%s", endpoint->error.text);
    if (endpoint) {
        endpoint->overtime = endpoint->gave_up_queued = endpoint->gave_up_unanswered = false;
        endpoint->judging_failure = false;
        endpoint->gave_up_after = endpoint->control_timeout = 0;
        endpoint->ending = endpoint->hang_up = nullptr;
    }
    connection_send(connection, "turn_ended", cJSON_CreateObject());
}
