/* Whose doing the outcome of an agent's call is.
 *
 * Blame decides the verdict. A provider's failure makes the trial an `error`, which leaves the pass
 * rate. So what the agent asked for, and what the model made of it, must never be reported as one:
 * those are friction, and may be how the trial `ended`. */
#include "gateway/server/call.h"

#define BLAMED_REQUEST "fails on one of the agent's requests, and answers others"

static const struct {
    const char *name, *words;
} endings[] = {[ENDING_NORMAL] = {"normal", nullptr},
               [ENDING_REFUSAL] = {"refusal", "the model or its filter declined"},
               [ENDING_LENGTH] = {"length", "the reply or the context reached its limit"},
               [ENDING_MALFORMED_CALL] = {"malformed_call", "the model's tool call was malformed"}};

bool call_was_refused(const ModelCall *call) {
    return *call->error.text && call->failure <= FAILURE_BAD_REQUEST;
}

bool call_has_provider_failed(const ModelCall *call) {
    return *call->error.text && !call_was_refused(call);
}

bool call_is_replaced(const ModelCall *call) {
    return call->dropped_at && call->connection->endpoint->last_good > call->started;
}

/* ENDING_OUTAGE stands for every call that did not get as far as the model's end. */
static Ending ending_of(const ModelCall *call) {
    if (call->route->kind != ROUTE_GENERATES)
        return ENDING_OUTAGE;
    if (!*call->error.text)
        return call->reply.finished ? call->reply.ending : ENDING_OUTAGE;
    return call->failure == FAILURE_REFUSAL          ? ENDING_REFUSAL
           : call->failure == FAILURE_FULL_CONTEXT   ? ENDING_LENGTH
           : call->failure == FAILURE_MALFORMED_CALL ? ENDING_MALFORMED_CALL
                                                     : ENDING_OUTAGE;
}

const char *call_ending(const ModelCall *call) {
    Ending ending = ending_of(call);
    return ending == ENDING_OUTAGE ? nullptr : endings[ending].name;
}

void blame_note_ending(ModelCall *call) {
    Endpoint *endpoint = call->connection->endpoint;
    Ending ending = ending_of(call);
    if (ending == ENDING_OUTAGE || endpoint->overtime || call->client.fd < 0)
        return;
    endpoint->succeeded = true;
    endpoint->last_good = clock_now();
    endpoint->error.text[0] = '\0';
    if (ending != ENDING_NORMAL) {
        const char *detail = *call->error.text ? call->error.text : call->reply.ending_word;
        AUTO_FREE char *text =
            format_text("%s%s%s", endings[ending].words, *detail ? ": " : "", detail);
        connection_report_friction(call->connection, text);
    }
    /* A call to another model, as for a title, is not what the agent's work ends with. */
    if ((ending != ENDING_NORMAL || endpoint->ending != endings[ending].name) &&
        member_is(call->connection->config, "model", call->model)) {
        endpoint->ending = endings[ending].name;
        connection_report(call->connection, "ending", "%s", endpoint->ending);
    }
}

void blame_provider_for_now(ModelCall *call) {
    Endpoint *endpoint = call->connection->endpoint;
    if (endpoint->judging_failure)
        return;
    error_set(&endpoint->error, "the provider failed: %s", call->error.text);
    endpoint->retrying = true;
    control_keep_suspect(call);
}

/* The agent may give up waiting before a later attempt succeeds. But one fault of a provider that
 * otherwise answers is no outage, and a failure that the agent has seen says more. */
void blame_note_retry(ModelCall *call) {
    const Endpoint *endpoint = call->connection->endpoint;
    if (call->route->kind == ROUTE_GENERATES && !call->is_control &&
        (endpoint->retrying || !*endpoint->error.text) &&
        (!endpoint->succeeded || (call->failures.count && endpoint->last_good <= call->started)))
        blame_provider_for_now(call);
}

/* Any agent can ask a model that has no embeddings for some, and servers answer that with all kinds
 * of status. So only these show an outage. */
static bool is_unavailable(long status) {
    return !status || status == 429 || (status >= 502 && status <= 504) || status == 529;
}

/* A bad request is only friction if an earlier call worked, since the agent then caused it. So is
 * one that controls blame. Other failures are the provider's, and end the trial at once, with two
 * exceptions that the agent may recover from: a bad request, and a stream that broke midway. Those
 * are reported at the close, unless a later call succeeds. So is a failure after the agent's end,
 * on which controls have yet to decide. */
static void report_failure(ModelCall *call) {
    Endpoint *endpoint = call->connection->endpoint;
    bool refused = call_was_refused(call);
    error_add_context(&call->error, "the provider %s",
                      refused           ? "refused a request"
                      : call->is_blamed ? BLAMED_REQUEST
                                        : "failed");
    if (refused && strings_contain(&call->added, "reasoning")) {
        Error said = call->error;
        error_set(&call->error, "%s (with steps = \"agent\", the gateway asks for no reasoning)",
                  said.text);
    }
    if (call->route->kind == ROUTE_EMBEDS && !is_unavailable(call->transfer.status)) {
        connection_report_friction(call->connection, call->error.text);
    } else if ((refused && endpoint->succeeded) || call->is_blamed) {
        endpoint->error.text[0] = '\0';
        connection_report_friction(call->connection, call->error.text);
    } else if (!call_is_replaced(call)) {
        endpoint->error = call->error;
        endpoint->retrying = false;
        control_keep_suspect(call);
        if (!refused && !call->responded && !endpoint->overtime) {
            endpoint->lost = true;
            connection_report(call->connection, "fault", "%s", call->error.text);
        }
    }
}

/* A close cuts a call's controls short, and endpoint_judge_failure has decided by then. */
void blame_call(ModelCall *call) {
    const Connection *connection = call->connection;
    bool is_decided = connection->endpoint->judging_failure ||
                      (connection->closing && call_has_provider_failed(call));
    if (call_ending(call))
        blame_note_ending(call);
    else if (*call->error.text && call_is_billed(call) && call->client.fd >= 0 && !is_decided)
        report_failure(call);
}

void blame_suspect(Connection *connection, int, const cJSON *) {
    Endpoint *endpoint = connection->endpoint;
    AUTO(kept_request_free) KeptRequest request = endpoint->suspect;
    endpoint->suspect = (KeptRequest){};
    if (control_blames_request(connection, &request) && endpoint->judging_failure) {
        connection_report_friction(connection, "the provider " BLAMED_REQUEST);
        endpoint->error.text[0] = '\0';
    }
    endpoint->judged_failures++;
}
