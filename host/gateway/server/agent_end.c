/* Whether an agent's end, while a call waits or fails, is the provider's doing.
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
    if (!endpoint || !limit)
        return;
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
    endpoint_judge_timeout(connection, limit);
    endpoint_judge_failure(connection);
    if (endpoint) {
        if (*endpoint->error.text)
            connection_report(connection, "fault", "%s", endpoint->error.text);
        endpoint->overtime = endpoint->gave_up_queued = endpoint->gave_up_unanswered = false;
        endpoint->judging_failure = false;
        endpoint->gave_up_after = endpoint->control_timeout = 0;
        endpoint->ending = endpoint->hang_up = nullptr;
    }
    connection_send(connection, "turn_ended", cJSON_CreateObject());
}
