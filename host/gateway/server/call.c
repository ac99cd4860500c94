/* Sending a call to the provider.
 *
 * A call is a series of attempts, each with the same request. A failed attempt is repeated only if
 * the failure is the provider's, and the client has had nothing of the reply but its head and
 * keep-alives. Every attempt that may be billed is metered. */
#include "gateway/server/call.h"

#include "gateway/server/dial.h"
#include "gateway/server/recording.h"
#include "units.h"

#include <assert.h>
#include <math.h>

#define BYTES_PER_TOKEN 4
/* How long a call keeps its slot once its client has hung up and got on with another. */
#define DROPPED_WAIT (15 * MINUTE)

bool call_is_billed(const ModelCall *call) {
    return call->route->kind == ROUTE_GENERATES || call->route->kind == ROUTE_EMBEDS;
}

bool call_is_free(const ModelCall *call) {
    return call->recorded && call->connection->endpoint->branch.state;
}

/* A request that got no status, as we or the provider broke off, is probably billed all the same.
 */
static bool may_have_cost(const ModelCall *call) {
    const Transfer *transfer = &call->transfer;
    if (call->failure >= FAILURE_DENIED && call->failure <= FAILURE_RATE_LIMIT)
        return call->reply.metered || call->reply.parts.count;
    return call_is_billed(call) &&
           (transfer->status == 200 || call->failure == FAILURE_MALFORMED_CALL ||
            (!transfer->status && transfer->uploaded));
}

static void meter_attempt(ModelCall *call) {
    const Reply *reply = &call->reply;
    const cJSON *price = json_get(json_get(call->connection->config, "models"), call->model);
    Meter used = {.tokens = reply->tokens, .estimated = !reply->metered};
    if (!may_have_cost(call))
        return;
    if (used.estimated) {
        size_t written = 0;
        for (size_t i = 0; i < reply->parts.count; i++)
            written += reply->parts.items[i].text.length;
        if (!used.tokens.input)
            used.tokens.input = ceil((double)call->request_size / BYTES_PER_TOKEN);
        used.tokens.output = fmax(used.tokens.output, ceil((double)written / BYTES_PER_TOKEN));
    }
    used.cost = reply->priced ? reply->cost : meter_cost(&used.tokens, price);
    Endpoint *endpoint = call->connection->endpoint;
    /* The model that a branch has used need not be among this connection's. */
    if (call->recorded && (endpoint->branch.state || call->asked))
        used.cost = json_number(call->recorded->entry, "cost", NAN);
    meter_add(&call->meter, &used);
    if (!call->is_control && !call_has_provider_failed(call))
        meter_add(&endpoint->charged, &used);
    if (call_is_free(call))
        return;
    if (!call->is_control)
        meter_add(&endpoint->meter, &used);
    Error error;
    if (!ledger_add(call->connection, &used, &error))
        connection_report(call->connection, "fault", "%s", error.text);
}

static bool is_too_late(const ModelCall *call) {
    return call->connection->endpoint->overtime && !call->is_control;
}

/* Waits for a turn or a retry, and notices if the client hangs up meanwhile. */
static bool await_turn(void *argument, uint64_t until) {
    ModelCall *call = argument;
    struct pollfd news = {call->dropped_at ? -1 : call->client.fd, POLLRDHUP, 0};
    bool goes_on = connection_wait(call->connection, &news, 1, until);
    if (news.revents)
        waiting_note_hang_up(call, false);
    return goes_on;
}

static uint64_t silence_deadline(const ModelCall *call) {
    if (call->timeout)
        return larger(call->sent_at, call->heard_at) + call->timeout;
    if (call->recorded && call->dropped_at)
        return 0;
    if (!call->dropped_at || call->connection->endpoint->overtime)
        return NEVER;
    return larger(call->dropped_at, call->heard_at) +
           (call_is_replaced(call) ? DROPPED_WAIT : CALL_TIME_MAX);
}

/* Waits for news from either side. False if the call is to be given up. */
static bool await_news(ModelCall *call) {
    Endpoint *endpoint = call->connection->endpoint;
    Peer *client = &call->client;
    short events = (client->unsent.length ? POLLOUT : 0) | (call->dropped_at ? 0 : POLLRDHUP);
    struct pollfd news = {events ? client->fd : -1, events, 0};
    uint64_t until = silence_deadline(call);
    if (call->timeout && clock_now() >= until)
        return fail(&call->error, "it was silent for %s", format_duration(call->timeout).text);
    if (call->held_until > clock_now())
        until = smaller(until, call->held_until);
    /* Controls may need the slot of a call that no longer matters. */
    if (!connection_wait(call->connection, &news, 1, until) ||
        (endpoint->judging_failure && !call->is_control))
        return false;
    if (!call->dropped_at && (news.revents & ~POLLOUT || is_too_late(call))) {
        waiting_note_hang_up(call, true);
        endpoint->last_dropped = call->dropped_at;
        endpoint->awaited--;
    }
    call->client_gone |= !peer_flush(client);
    return true;
}

/* Reads the reply to its end, and meters it. Output for a slow client is queued: waiting for it
 * would hold one of the provider's slots, which other trials need. */
static void follow_reply(ModelCall *call) {
    Endpoint *endpoint = call->connection->endpoint;
    call->client.queues = true;
    endpoint->awaited += !call->dropped_at;
    do {
        bool heard = reply_advance(call);
        if (heard)
            waiting_note_heard(call);
        /* A reply that nobody takes is followed only until it shows that the provider is at work.
         */
        if (heard && (is_too_late(call) || (call->client_gone && !call->reply.finished)))
            break;
    } while (!call->transfer.done && !call_has_provider_failed(call) && await_news(call));
    endpoint->awaited -= !call->dropped_at;
}

static void send_request(ModelCall *call) {
    Provider *provider = call->connection->endpoint->provider;
    const char *method = call->route->method;
    AUTO_FREE char *url = provider_url(provider, call->path, call->query);
    AUTO_STRINGS headers = {};
    Error error;
    strings_add_all(&headers, &call->headers);
    if (!provider_authorize(provider, call->connection, method, url, &call->body, &headers,
                            &error)) {
        call->error = error;
        call->transfer.failed_for_good = error.code != EAGAIN;
        return;
    }
    transfer_start(&call->transfer, url, dial_upstream(&provider->url.host, provider->url.secure),
                   &headers, same_text(method, "GET") ? nullptr : &call->body);
    call->sent_at = clock_now();
    follow_reply(call);
    transfer_stop(&call->transfer);
    meter_attempt(call);
}

/* Makes one attempt, whose outcome is left in `call`. False if the connection closed first. */
static bool attempt(ModelCall *call, uint64_t not_before) {
    Endpoint *endpoint = call->connection->endpoint;
    Provider *provider = endpoint->provider;
    waiting_note_queued(endpoint);
    while (await_turn(call, not_before))
        continue;
    bool entered =
        !is_too_late(call) && provider_enter(provider, call->connection, await_turn, call);
    waiting_note_turn(endpoint, entered);
    if (!entered)
        return false;
    send_request(call);
    waiting_note_end(endpoint, retry_may_help(call) || call->is_control);
    call->rate_limited |= call->failure == FAILURE_RATE_LIMIT;
    retry_slow_down(call);
    provider_leave(provider, !*call->error.text);
    return true;
}

static void reset_attempt(ModelCall *call) {
    transfer_free(&call->transfer);
    parts_free(&call->reply.parts);
    split_secrets_free(&call->split_key);
    call->reply = (Reply){};
    call->scanned = call->event_start = call->forwarded = call->events = call->parts_emitted = 0;
    call->held_until = call->taken = 0;
    call->error.text[0] = '\0';
    call->failure = FAILURE_OUTAGE;
}

static void attempt_with_retries(ModelCall *call) {
    const cJSON *config = call->connection->endpoint->provider->config;
    Retries retries = {.most = call->tries_once ? 0 : json_count(config, "retries")};
    uint64_t delay = 0;
    while (attempt(call, clock_now() + delay) && retry_plan(call, &retries, &delay) &&
           (!may_have_cost(call) || endpoint_affords_retry(call))) {
        blame_note_retry(call);
        if (call->transfer.status == 429 || call->transfer.status == 529)
            connection_report(call->connection, "rate_limit", "%ld", call->transfer.status);
        assert(!call->responded);
        strings_add(&call->failures, call->error.text);
        reset_attempt(call);
    }
}

bool call_make(ModelCall *call) {
    const Provider *provider = call->connection->endpoint->provider;
    call->started = clock_now();
    call->failure = FAILURE_OUTAGE;
    call->waited_before = endpoint_waited(call->connection);
    if (!provider)
        replay_choose(call);
    if (!call->is_control) {
        edits_apply(call);
        outgoing_prepare_body(call);
        outgoing_prepare_headers(call);
    }
    if (provider && !call->recorded) {
        attempt_with_retries(call);
    } else if (replay_call(call)) {
        follow_reply(call);
        meter_attempt(call);
    } else {
        call_refuse(call, 400, call->error.text);
        return false;
    }
    control_check(call);
    blame_call(call);
    answer_finish(call);
    record_call(call);
    return call->reply.finished && !*call->error.text;
}

void call_free(ModelCall *call) {
    peer_finish(&call->client);
    head_free(&call->head);
    free(call->path);
    free(call->model);
    cJSON_Delete(call->request);
    buffer_free(&call->body);
    buffer_free(&call->own_body);
    strings_free(&call->headers);
    strings_free(&call->added);
    strings_free(&call->said);
    cJSON_Delete(call->asked);
    cJSON_Delete(call->own_history);
    strings_free(&call->failures);
    reset_attempt(call);
}
