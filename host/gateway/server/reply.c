/* Parsing a provider's reply. A stream is forwarded to the client in whole events. The steps that
 * an event completes are sent to the host first, so they precede what the agent does about them. */
#include "gateway/server/call.h"

#include "units.h"
#include "util/redact.h"
#include "util/text.h"

#include <assert.h>

#define PARTS_MAX 10000
#define QUOTE_MAX 400
#define USAGE_SIZE_MAX (4 * KIB)
#define FIRST_EVENT_HOLD (5 * SECOND)
#define KEEP_ALIVE_INTERVAL SECOND
#define BLANKS " \t\r\n"

static void redact_key(const ModelCall *call, size_t start, size_t end) {
    const Provider *provider = call->connection->endpoint->provider;
    if (provider && end > start)
        redact_bytes(&provider->redactions, call->transfer.body.data + start, end - start);
}

/* This follows the parsing, so that the steps have a key whole, and can mask it. */
static void redact_split_key(ModelCall *call, size_t start, size_t end) {
    const Provider *provider = call->connection->endpoint->provider;
    if (provider)
        split_secrets_mask(&call->split_key, &provider->redactions, call->transfer.body.data,
                           (Span){start, end - start});
}

static void quote(ModelCall *call, const char *start, const char *text) {
    AUTO_FREE char *copy = copy_text(text);
    redact_bytes(&call->connection->redactions, copy, strlen(copy));
    error_set(&call->error, "%s: %.*s", start,
              (int)utf8_whole_length(copy, strnlen(copy, QUOTE_MAX)), copy);
}

/* What the model wrote beside an error may hold any words, so only the error itself is sorted. */
static void take_error(ModelCall *call, const cJSON *error) {
    AUTO_JSON *alone = cJSON_CreateObject();
    AUTO_BUFFER text = {};
    json_set_copy(alone, "error", error);
    json_print(&text, alone);
    call->failure = provider_error_classify(200, text.data);
    call->reply.finished = false;
    quote(call, "its reply is an error",
          *provider_error_text(error) ? provider_error_text(error) : text.data);
}

/* An agent can ask for a reply with more values than we parse, as with `logprobs`. It is passed on
 * unread, but for a count of tokens at its end. */
static void take_unread(ModelCall *call, const char *text, size_t length) {
    static const char key[] = "\"usage\":";
    const char *found = strstr(text + less_by(length, USAGE_SIZE_MAX), key);
    AUTO_JSON *usage = found ? cJSON_Parse(found + strlen(key)) : nullptr;
    error_add_context(&call->error, "a reply was passed on unread, and gave no steps");
    connection_report_friction(call->connection, call->error.text);
    call->error = (Error){};
    if (usage)
        read_openai_usage(usage, &call->reply);
    call->reply.finished = true;
}

/* No content, no reason for that and no tokens: the model never ran. */
static bool is_blank(const Reply *reply) {
    for (size_t i = 0; i < reply->parts.count; i++)
        if (reply->parts.items[i].text.length || reply->parts.items[i].kind == PART_TOOL_CALL)
            return false;
    return reply->ending == ENDING_NORMAL && !*reply->ending_word && !reply->tokens.input &&
           !reply->tokens.output;
}

/* Returns whether the message is more than a keep-alive. */
static bool read_message(ModelCall *call, const char *text, size_t length) {
    AUTO_JSON *message = call_parse_json(text, length, &call->error);
    const cJSON *error = provider_error_find(message);
    RouteKind kind = call->route->kind;
    /* A large batch of embeddings is passed on unread, and its tokens are estimated. */
    if (!message && kind == ROUTE_EMBEDS && call->error.code == E2BIG) {
        call->error = (Error){};
        return call->reply.finished = true;
    }
    if (!message && kind == ROUTE_GENERATES && call->error.code == E2BIG && call->client.fd >= 0) {
        take_unread(call, text, length);
        return true;
    }
    if (!message) {
        error_add_context(&call->error, "its reply is not valid JSON");
        return true;
    }
    if (member_is(message, "type", "ping") || member_is(message, "type", "keepalive"))
        return false;
    /* An error may come with a count of tokens too. */
    if (kind == ROUTE_GENERATES && call->transfer.streamed)
        call->dialect->read_event(message, &call->reply);
    else if (kind == ROUTE_GENERATES)
        call->dialect->read_whole(message, &call->reply);
    else if (kind == ROUTE_EMBEDS)
        read_embeddings(message,
                        transfer_header(&call->transfer, "x-amzn-bedrock-input-token-count"),
                        &call->reply);
    else if (kind == ROUTE_LISTS_MODELS && !*call->model && !error && !call->transfer.streamed)
        model_list_filter(call, message);
    else
        call->reply.finished = true;
    call->is_our_usage = strings_contain(&call->added, "usage") && !error &&
                         is_given(json_get(message, "usage")) &&
                         !json_first(json_get(message, "choices"));
    /* A router may add an error to the model's own refusal or malformed call. */
    if (error && call->reply.ending != ENDING_REFUSAL &&
        call->reply.ending != ENDING_MALFORMED_CALL)
        take_error(call, error);
    else if (call->reply.ending == ENDING_OUTAGE)
        quote(call, "its reply broke off", call->reply.ending_word);
    else if (call->reply.parts.count > PARTS_MAX)
        error_set(&call->error, "its reply has over %d parts", PARTS_MAX);
    else if (kind == ROUTE_GENERATES && !call->transfer.streamed && call->reply.finished &&
             is_blank(&call->reply) && !strstr(call->route->path, "/compact"))
        error_set(&call->error, "its reply is empty");
    return true;
}

/* Returns whether the event is more than a keep-alive. After an error, events are only passed on.
 */
static bool read_event(ModelCall *call, size_t end) {
    AUTO_BUFFER data = {};
    redact_key(call, call->event_start, end);
    const char *line = call->transfer.body.data + call->event_start;
    for (const char *stop = call->transfer.body.data + end, *next; line < stop; line = next) {
        const char *newline = memchr(line, '\n', (size_t)(stop - line));
        next = newline ? newline + 1 : stop;
        if (starts_with(line, "data:"))
            buffer_add(&data, line + 5, (size_t)(next - line - 5));
    }
    call->event_start = end;
    const char *content = buffer_text(&data) + strspn(buffer_text(&data), BLANKS);
    if (!*content || *call->error.text)
        return false;
    if (!starts_with(content, "[DONE]"))
        return read_message(call, data.data, data.length);
    call->reply.finished |= call->reply.parts.count > 0 && !is_blank(&call->reply);
    return true;
}

/* A first event with no text is held back for a moment, or until the next one comes, so that a call
 * that fails that early can still be retried. */
static bool is_held_back(ModelCall *call) {
    const Parts *parts = &call->reply.parts;
    if (call_has_provider_failed(call))
        return true;
    if (call->events != 1 || call->reply.finished || *call->error.text ||
        (parts->count && parts->items->text.length))
        return false;
    if (!call->held_until)
        call->held_until = clock_now() + FIRST_EVENT_HOLD;
    return clock_now() < call->held_until;
}

/* A reply that comes too late for the agent must not become its steps or its answer. */
static void emit(ModelCall *call) {
    if (call->connection->endpoint->overtime || call->is_control)
        return;
    steps_emit_reply(call);
    blame_note_ending(call);
}

static void forward(ModelCall *call, size_t end) {
    assert(call->forwarded <= end);
    answer_send(call, buffer_text(&call->transfer.body) + call->forwarded, end - call->forwarded);
    call->forwarded = end;
}

/* Events that may hold the start of a key wait, however long. A client may have a limit on silence,
 * so meanwhile it gets blank lines for as long as the provider sends anything. */
static void forward_all_but_key(ModelCall *call) {
    size_t held = call->reply.finished ? SIZE_MAX : split_secrets_held_from(&call->split_key);
    size_t end = smaller(larger(call->forwarded, held), call->event_start);
    bool goes_on = end > call->forwarded || end == call->event_start;
    if (!goes_on && clock_now() < call->forwarded_at + KEEP_ALIVE_INTERVAL)
        return;
    call->forwarded_at = clock_now();
    if (goes_on)
        forward(call, end);
    else
        answer_send(call, "\n", 1);
}

static void forward_events(ModelCall *call) {
    if (call->connection->endpoint->overtime || (!call->responded && is_held_back(call)))
        return;
    call->responded = call->events > 0;
    emit(call);
    forward_all_but_key(call);
}

/* A text has ended once another part follows it. But choices, and tool calls, may take turns. */
static bool has_ended_texts(const Reply *reply, size_t earlier_parts) {
    return reply->parts.count > earlier_parts && reply->choices <= 1 &&
           (!earlier_parts || reply->parts.items[earlier_parts - 1].kind != PART_TOOL_CALL);
}

static bool take_event(ModelCall *call, size_t end) {
    bool is_next = call->responded && call->forwarded == call->event_start;
    call->is_our_usage = false;
    size_t start = call->event_start, earlier_parts = call->reply.parts.count;
    bool is_news = read_event(call, end);
    redact_split_key(call, start, end);
    if (has_ended_texts(&call->reply, earlier_parts))
        split_secrets_release(&call->split_key, start);
    /* A client that did not ask for usage may take every event to have a choice. */
    if (call->is_our_usage && is_next)
        call->forwarded = end;
    call->events += is_news || call->events;
    forward_events(call);
    return is_news;
}

/* An event ends with a blank line. A comment or a blank line between events stands alone. */
static bool ends_event(const char *event, size_t size) {
    return *event == ':' || size == 1 || event[size - 2] == '\n' ||
           (event[size - 2] == '\r' && (size == 2 || event[size - 3] == '\n'));
}

static bool advance_stream(ModelCall *call) {
    const Buffer *body = &call->transfer.body;
    bool heard = false;
    while (!call_has_provider_failed(call) && call->scanned < body->length) {
        const char *newline =
            memchr(body->data + call->scanned, '\n', body->length - call->scanned);
        call->scanned = newline ? (size_t)(newline + 1 - body->data) : body->length;
        if (newline &&
            ends_event(body->data + call->event_start, call->scanned - call->event_start))
            heard |= take_event(call, call->scanned);
    }
    if (!call->transfer.done)
        forward_events(call);
    else if (!*call->transfer.error && !call_has_provider_failed(call) &&
             call->event_start < body->length)
        heard |= take_event(call, body->length);
    if (call->transfer.done && call_was_refused(call)) {
        split_secrets_free(&call->split_key);
        forward_events(call);
    }
    return heard;
}

/* Some providers keep a call alive with blanks ahead of its JSON. */
static bool advance_whole(ModelCall *call) {
    const Transfer *transfer = &call->transfer;
    size_t end = call->forwarded + strspn(buffer_text(&transfer->body) + call->forwarded, BLANKS);
    bool heard = transfer->body.length > larger(end, call->scanned);
    call->scanned = transfer->body.length;
    if (end > call->forwarded && !transfer->done)
        forward(call, end);
    return heard;
}

static void read_whole(ModelCall *call) {
    const Buffer *body = &call->transfer.body;
    if (call->transfer.status == 200) {
        read_message(call, buffer_text(body), body->length);
        if (call->reply.finished && !*call->error.text)
            emit(call);
        return;
    }
    AUTO_JSON *message = call_parse_json(buffer_text(body), body->length, IGNORED);
    AUTO_FREE char *status = format_text("HTTP %ld", call->transfer.status);
    const char *text = provider_error_text(provider_error_find(message));
    call->failure = control_lacks_route(call)
                        ? FAILURE_BAD_REQUEST
                        : provider_error_classify(call->transfer.status, buffer_text(body));
    quote(call, status, *text ? text : buffer_text(body));
}

static void read_end(ModelCall *call) {
    const Transfer *transfer = &call->transfer;
    redact_key(call, 0, transfer->body.length);
    if (*transfer->error && (!call->reply.finished || transfer->failed_for_good))
        error_set(&call->error, "%s", transfer->error);
    else if (!transfer->streamed)
        read_whole(call);
    if (!transfer->streamed) /* Google's streams without alt=sse are one list of events */
        redact_split_key(call, 0, transfer->body.length);
    if (!*call->error.text && !call->reply.finished)
        error_set(&call->error, "its reply %s",
                  transfer->streamed ? "was cut off" : "is not one of this API");
}

bool reply_advance(ModelCall *call) {
    const Transfer *transfer = &call->transfer;
    bool heard =
        transfer->streamed ? advance_stream(call) : transfer->status == 200 && advance_whole(call);
    if (transfer->done && !*call->error.text)
        read_end(call);
    return (heard && !*call->error.text) || call_was_refused(call);
}
