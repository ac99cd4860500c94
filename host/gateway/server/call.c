/* Attempts at a call, and whose fault it is when they fail. */
#include "gateway/server/call.h"

#include "gateway/server/dial.h"
#include "gateway/server/spend_ledger.h"
#include "units.h"

#include <math.h>
#include <time.h>

#define BYTES_PER_TOKEN 4
#define FIRST_DELAY (SECOND / 2)
#define DELAY_MAX (2 * MINUTE)

void call_refuse(Call *call, long status, const char *why) {
    AUTO_JSON *body = cJSON_CreateObject();
    AUTO_FREE char *message = format_text("trialbox: %s", why);
    AUTO_BUFFER text = {0};
    cJSON *detail = object_at(body, "error"); /* a form that the clients of all four APIs read */
    json_set_text(body, "type", "error");
    json_set_text(detail, "type", status >= 500 ? "api_error" : "invalid_request_error");
    json_set_text(detail, "message", message);
    json_print(&text, body);
    if (call->client.fd >= 0)
        respond(&call->client, status, "application/json", &text);
}

static void list_headers(const Call *call, Strings *headers) {
    static const char *const passed[] = {"anthropic-version", "anthropic-beta", "openai-beta",
                                         "user-agent", NULL};
    const char *key = call->link->endpoint->provider->key;
    for (size_t i = 0; i < call->head.headers.count; i++)
        if (header_is_among(call->head.headers.items[i], passed))
            strings_add(headers, call->head.headers.items[i]);
    if (call->dialect->version_header && !*header_find(headers, "anthropic-version"))
        strings_add(headers, call->dialect->version_header);
    strings_add(headers, "content-type: application/json");
    if (key)
        strings_take(headers, format_text("%s%s", call->dialect->key_header, key));
}

/* Prints the request with the first way of asking for reasoning, from `*way` on, that changes it.
 */
static void print_request(const Call *call, int *way, Buffer *out) {
    AUTO_JSON *request = cJSON_Duplicate(call->request, true);
    const char *steps = json_text(call->link->config, "steps", "agent");
    if (!call->route->generates || !call->dialect->ask_for_reasoning || same_text(steps, "agent"))
        *way = REASONING_WAYS;
    while (*way < REASONING_WAYS && !call->dialect->ask_for_reasoning(request, *way))
        ++*way;
    if (call->dialect->ask_for_usage)
        call->dialect->ask_for_usage(request);
    json_print(out, request);
}

static void meter_attempt(Call *call) {
    Meter used = {.tokens = call->reply.tokens, .estimated = !call->reply.metered};
    /* With no status, it is unknown whether the provider set to work. It did if we hung up on it.
     */
    bool abandoned = !call->transfer.status && !call->transfer.done;
    if (!call->route->generates || (call->transfer.status != 200 && !abandoned))
        return;
    if (used.estimated) {
        size_t written = 0;
        for (size_t i = 0; i < call->reply.parts.count; i++)
            written += call->reply.parts.items[i].text.length;
        if (!used.tokens.input)
            used.tokens.input = ceil((double)call->request_size / BYTES_PER_TOKEN);
        used.tokens.output = fmax(used.tokens.output, ceil((double)written / BYTES_PER_TOKEN));
    }
    used.cost =
        meter_cost(&used.tokens, json_get(json_get(call->link->config, "models"), call->model));
    meter_add(&call->meter, &used);
    meter_add(&call->link->endpoint->meter, &used);
    Error error;
    if (!account_add(call->link, &used, &error))
        link_report(call->link, "fault", "%s", error.text);
}

/* It never waits for the client, who could otherwise hold a turn that other trials need. */
static void follow_reply(Call *call) {
    const Transfer *transfer = &call->transfer;
    uint64_t last_heard = clock_now();
    Peer *client = &call->client;
    client->queues = true;
    for (reply_advance(call); !transfer->done && !*call->fault.text; reply_advance(call)) {
        size_t length = transfer->body.length;
        struct pollfd room = {client->unsent.length ? client->fd : -1, POLLOUT, 0};
        if ((call->client_gone && !call->reply.finished) || !link_wait(call->link, &room, 1, NEVER))
            break;
        call->client_gone |= !peer_flush(client);
        if (transfer->body.length > length)
            last_heard = clock_now();
    }
    if (call->link->closing && !transfer->done)
        call->link->endpoint->silence = clock_now() - last_heard;
    meter_attempt(call);
}

/* How long the provider asks us to wait, or 0. */
static uint64_t asked_delay(const Transfer *transfer) {
    const char *after = transfer_header(transfer, "retry-after");
    const char *google = strstr(buffer_text(&transfer->body), "\"retryDelay\"");
    double delay = strtod(transfer_header(transfer, "retry-after-ms"), NULL);
    if (!(delay > 0))
        delay = SECOND * (strchr(after, ':') ? difftime(curl_getdate(after, NULL), time(NULL))
                                             : strtod(after, NULL));
    if (!(delay > 0) && google)
        delay = SECOND * strtod(google + strcspn(google, "0123456789"), NULL);
    return delay > 0 ? (uint64_t)fmin(delay, DELAY_MAX) : 0;
}

static bool concerns_the_account(const Transfer *transfer) {
    static const char *const signs[] = {"insufficient_quota", "credit balance", "API_KEY_INVALID",
                                        "usage limits"};
    for (size_t i = 0; i < LENGTH(signs); i++)
        if (transfer->status != 200 && strstr(buffer_text(&transfer->body), signs[i]))
            return true;
    return false;
}

static bool blames_the_request(const Call *call) {
    long status = call->transfer.status;
    return call->agents_fault || ((status == 400 || status == 413 || status == 422) &&
                                  !concerns_the_account(&call->transfer));
}

static bool is_worth_retrying(const Call *call) {
    const Transfer *transfer = &call->transfer;
    const char *advice = transfer_header(transfer, "x-should-retry");
    long status = transfer->status;
    if (call->responded || call->agents_fault || transfer->hopeless ||
        concerns_the_account(transfer) || !call->route->generates)
        return false;
    if (*advice && status != 200)
        return same_text(advice, "true");
    return status <= 200 || status == 408 || status == 409 || status == 429 || status >= 500;
}

static void forget_attempt(Call *call) {
    strings_add(&call->failures, call->fault.text);
    transfer_free(&call->transfer);
    parts_free(&call->reply.parts);
    call->reply = (Reply){0};
    call->scanned = call->event_start = call->forwarded = call->events = call->parts_told = 0;
    call->fault.text[0] = '\0';
}

/* False if the link closed before it could start. */
static bool attempt(Call *call, int *way, uint64_t not_before) {
    Endpoint *endpoint = call->link->endpoint;
    Provider *provider = endpoint->provider;
    uint64_t arrived = clock_now();
    while (link_wait(call->link, NULL, 0, not_before))
        continue;
    bool entered = provider_enter(provider, call->link);
    endpoint->waited += clock_now() - arrived;
    if (!entered)
        return false;
    AUTO_FREE char *url = provider_url(provider, call->path, call->query);
    AUTO_STRINGS headers = {0};
    AUTO_BUFFER body = {0};
    list_headers(call, &headers);
    print_request(call, way, &body);
    transfer_start(&call->transfer, url, dial_upstream(&provider->url.host, provider->url.secure),
                   &headers, &body);
    follow_reply(call);
    transfer_stop(&call->transfer);
    long status = call->transfer.status;
    if (status == 429 || status == 503 || status == 529)
        provider_back_off(provider, asked_delay(&call->transfer));
    provider_leave(provider, !*call->fault.text);
    return true;
}

/* Requests of one shape are refused or taken alike. */
static Digest shape_of(const Call *call) {
    Hasher hasher;
    hasher_start(&hasher);
    hasher_add_text(&hasher, call->model);
    JSON_EACH (member, call->request)
        hasher_add_text(&hasher, member->string);
    return hasher_finish(&hasher);
}

static void attempt_until_settled(Call *call) {
    Endpoint *endpoint = call->link->endpoint;
    Digest shape = shape_of(call);
    const char *known = strings_get_variable(&endpoint->reasoning_ways, shape.hex);
    int way = known ? *known - '0' : 0, retries = 0;
    for (uint64_t delay = 0; attempt(call, &way, clock_now() + delay); forget_attempt(call)) {
        if (!*call->fault.text && way)
            strings_set_variable(&endpoint->reasoning_ways, shape.hex, (char[]){'0' + way, 0});
        if (!*call->fault.text)
            return;
        if (way < REASONING_WAYS && !call->responded && blames_the_request(call)) {
            way++;
            delay = 0;
            call->agents_fault = false;
            continue;
        }
        if (!is_worth_retrying(call) ||
            retries >= json_number(endpoint->provider->config, "retries", 0))
            return;
        /* Stands if the trial ends before a later attempt succeeds. */
        error_set(&endpoint->fault, "the provider failed: %s", call->fault.text);
        uint64_t longest = smaller(FIRST_DELAY << smaller((uint64_t)retries++, 8), MINUTE);
        delay = asked_delay(&call->transfer);
        delay = delay ? delay : longest / 2 + arc4random_uniform((uint32_t)longest / 2);
    }
}

/* A refused request is the agent's own affair, unless none of its calls ever worked. After a broken
 * stream it may try again itself. Anything else ends the trial at once. */
static void assign_fault(Call *call) {
    Endpoint *endpoint = call->link->endpoint;
    bool refused = blames_the_request(call);
    error_add_context(&call->fault, "the provider %s", refused ? "refused a request" : "failed");
    if (refused && endpoint->succeeded) {
        endpoint->fault.text[0] = '\0';
        link_report_friction(call->link, call->fault.text);
    } else {
        endpoint->fault = call->fault;
        if (!refused && !call->responded) {
            endpoint->lost = true;
            link_report(call->link, "fault", "%s", call->fault.text);
        }
    }
}

static void answer_client(Call *call) {
    const Transfer *transfer = &call->transfer;
    bool ok = !*call->fault.text || call->agents_fault;
    if (call->client.fd < 0)
        return;
    if (call->responded && ok && transfer->done)
        chunk_write(&call->client, "", 0);
    else if (call->responded)
        return;
    else if (transfer->done && (ok || transfer->status >= 400))
        respond(&call->client, transfer->status,
                transfer->streamed ? "text/event-stream" : "application/json", &transfer->body);
    else
        call_refuse(call, call->agents_fault ? 400 : 502, call->fault.text);
}

bool call_make(Call *call) {
    Endpoint *endpoint = call->link->endpoint;
    call->started = clock_now();
    if (endpoint->provider) {
        attempt_until_settled(call);
    } else if (replay_call(call)) {
        follow_reply(call);
    } else {
        call_refuse(call, 400, call->fault.text);
        return false;
    }
    bool good = call->reply.finished && !*call->fault.text;
    if (call->route->generates && *call->fault.text) {
        assign_fault(call);
    } else if (call->route->generates && good) {
        endpoint->succeeded = true;
        endpoint->fault.text[0] = '\0';
    }
    answer_client(call);
    record_call(call);
    return good;
}
