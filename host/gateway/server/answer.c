/* What the client gets: the provider's status, headers and body, or a refusal of our own.
 *
 * The head of a reply with status 200 goes out as soon as the reply streams or shows a keep-alive.
 * The call can still be retried after that, and a later attempt then goes on in the same body. */
#include "gateway/server/call.h"

#include "gateway/server/aws_events.h"
#include "gateway/server/headers.h"
#include "util/redact.h"

static void print_refusal(Buffer *out, long status, const char *why) {
    AUTO_JSON *body = cJSON_CreateObject();
    AUTO_FREE char *message = format_text("trialbox: %s", why);
    cJSON *detail = object_at(body, "error"); /* a form that the clients of all four APIs read */
    json_set_text(body, "type", "error");
    json_set_text(detail, "type", status >= 500 ? "api_error" : "invalid_request_error");
    json_set_text(detail, "message", message);
    json_print(out, body);
}

void call_refuse(ModelCall *call, long status, const char *why) {
    AUTO_BUFFER text = {};
    print_refusal(&text, status, why);
    if (call->client.fd >= 0)
        respond(&call->client, status, "application/json", &text);
}

static bool is_fit_to_pass(const ModelCall *call, const char *header) {
    const Provider *provider = call->connection->endpoint->provider;
    AUTO_FREE char *copy = copy_text(header);
    return !header_has_control(header) &&
           !header_is_of_hop(&call->transfer.reply_headers, header) &&
           !header_is_credential(header) &&
           !(provider && redact_bytes(&provider->redactions, copy, strlen(copy)));
}

Strings answer_headers(const ModelCall *call) {
    const Strings *all = &call->transfer.reply_headers;
    Strings passed = {};
    for (size_t i = 0; i < all->count; i++)
        if (is_fit_to_pass(call, all->items[i]))
            strings_add(&passed, all->items[i]);
    return passed;
}

/* With a nullptr body, chunks are to follow. */
static bool send_head(ModelCall *call, const Buffer *body) {
    AUTO_STRINGS headers = answer_headers(call);
    call->head_sent = true;
    waiting_note_answer(call);
    call->answers_in_events = call->transfer.streamed;
    call->answers_in_frames = call->transfer.streamed &&
                              strcasestr(header_find(&headers, "content-type"), AWS_EVENTS_TYPE);
    if (!*header_find(&headers, "content-type"))
        strings_add(&headers, call->transfer.streamed ? "content-type: text/event-stream"
                                                      : "content-type: application/json");
    return respond_with(&call->client, call->transfer.status, &headers, body);
}

void answer_send(ModelCall *call, const char *data, size_t length) {
    if (call->client.fd < 0 || call->client_gone)
        return;
    AUTO_BUFFER frames = {};
    call->client_gone = !call->head_sent && !send_head(call, nullptr);
    if (call->answers_in_frames) {
        aws_events_encode(data, length, &frames);
        data = frames.data;
        length = frames.length;
    }
    call->client_gone = call->client_gone || (length && !chunk_write(&call->client, data, length));
}

/* For a client that an earlier attempt has promised a stream. */
static void send_as_error_event(ModelCall *call) {
    const Buffer *body = &call->transfer.body;
    AUTO_JSON *message = call_parse_json(buffer_text(body), body->length, IGNORED);
    AUTO_BUFFER event = {};
    buffer_add_text(&event, "event: error\ndata: ");
    if (provider_error_find(message))
        json_print(&event, message);
    else
        print_refusal(&event, call->transfer.status, call->error.text);
    buffer_add_text(&event, "\n\n");
    answer_send(call, event.data, event.length);
}

/* A body that lacks its last chunk shows the client that the reply broke off. */
void answer_finish(ModelCall *call) {
    const Transfer *transfer = &call->transfer;
    const Buffer *body = &transfer->body;
    bool whole = transfer->done && (!call_has_provider_failed(call) ||
                                    (transfer->status >= 400 && !*transfer->error));
    if (call->client.fd < 0 || (call->head_sent && !whole))
        return;
    if (!whole) {
        call_refuse(call, 502, call->error.text);
        return;
    }
    if (!call->head_sent) {
        send_head(call, body);
        return;
    }
    if (!transfer->streamed && call->answers_in_events)
        send_as_error_event(call);
    else if (!transfer->streamed)
        answer_send(call, buffer_text(body) + call->forwarded, body->length - call->forwarded);
    chunk_write(&call->client, "", 0);
}
