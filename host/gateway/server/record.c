/* Writing calls.jsonl (docs/models.md). A request mostly repeats an earlier one, so only its new
 * messages and changed keys are written. A stream wraps each token in much the same event, so a
 * long one is gzipped, and appended to a file of its own. */
#include "gateway/server/recording.h"

#include "units.h"
#include "util/encoding.h"
#include "util/files.h"
#include "util/redact.h"

/* Past this size of the file, requests are left out. A replay needs only the replies. */
#define REQUESTS_SIZE_MAX (128 * MIB)
#define PLAIN_STREAM_MAX (8 * KIB)
#define KEYS_MAX 100

static Digest digest_json(const cJSON *node) {
    AUTO_BUFFER text = {};
    buffer_add_text(&text, node->string ? node->string : "");
    json_print(&text, node);
    return digest_of(text.data, text.length);
}

static size_t count_shared(const Strings *a, const Strings *b) {
    size_t count = 0;
    while (count < a->count && count < b->count && same_text(a->items[count], b->items[count]))
        count++;
    return count;
}

/* The request that shares most of this history, or else the latest. */
static EarlierRequest *find_base(Endpoint *endpoint, const Strings *items) {
    EarlierRequest *base = endpoint->earlier;
    for (EarlierRequest *other = base + 1; other < endpoint->earlier + LENGTH(endpoint->earlier);
         other++) {
        size_t shared = count_shared(&other->items, items),
               best = count_shared(&base->items, items);
        if (shared > best || (shared == best && other->call > base->call))
            base = other;
    }
    return base;
}

/* It takes the place of the request that it goes on from, or else of the oldest. */
static void remember(Endpoint *endpoint, EarlierRequest *base, EarlierRequest request) {
    EarlierRequest *place = base;
    if (2 * count_shared(&base->items, &request.items) <= base->items.count)
        for (size_t i = 0; i < LENGTH(endpoint->earlier); i++)
            place = endpoint->earlier[i].call < place->call ? &endpoint->earlier[i] : place;
    strings_free(&place->items);
    strings_free(&place->keys);
    *place = request;
}

void record_free(Endpoint *endpoint) {
    for (size_t i = 0; i < LENGTH(endpoint->earlier); i++) {
        strings_free(&endpoint->earlier[i].items);
        strings_free(&endpoint->earlier[i].keys);
    }
}

static void add_request(ModelCall *call, cJSON *entry) {
    Endpoint *endpoint = call->connection->endpoint;
    cJSON *request = json_set(entry, "request", call->request);
    cJSON *history = json_get(request, call->dialect->history);
    cJSON *repeated = object_at(entry, "repeated");
    cJSON *keys = cJSON_AddArrayToObject(repeated, "keys");
    EarlierRequest own = {.call = call->number};
    call->request = nullptr;
    JSON_EACH (item, cJSON_IsArray(history) ? history : nullptr)
        strings_add(&own.items, digest_json(item).hex);
    EarlierRequest *base = find_base(endpoint, &own.items);
    size_t known = count_shared(&base->items, &own.items);
    json_set_number(repeated, "items", (double)known);
    if (base->call)
        json_set_number(repeated, "call", (double)base->call);
    while (known--)
        cJSON_DeleteItemFromArray(history, 0);
    for (cJSON *member = request->child, *next; member && own.keys.count < KEYS_MAX;
         member = next) {
        next = member->next;
        if (member == history)
            continue;
        Digest digest = digest_json(member);
        strings_add(&own.keys, digest.hex);
        if (strings_contain(&base->keys, digest.hex)) {
            cJSON_AddItemToArray(keys, cJSON_CreateString(member->string));
            cJSON_Delete(cJSON_DetachItemViaPointer(request, member));
        }
    }
    remember(endpoint, base, own);
}

/* The parts of a stream that broke off may lack its last text. */
static bool holds_a_secret(ModelCall *call) {
    AUTO(split_secrets_free) SplitSecrets split = {};
    const Buffer *body = &call->transfer.body;
    bool found = !call->reply.finished && split_secrets_mask(&split, &call->connection->redactions,
                                                             body->data, (Span){0, body->length});
    for (size_t i = 0; i < call->reply.parts.count; i++) {
        Buffer *text = &call->reply.parts.items[i].text;
        found |= redact_bytes(&call->connection->redactions, text->data, text->length);
    }
    return found;
}

static cJSON *describe(ModelCall *call) {
    Endpoint *endpoint = call->connection->endpoint;
    const Transfer *transfer = &call->transfer;
    cJSON *entry = cJSON_CreateObject();
    call->number = call->number ? call->number : ++endpoint->numbered;
    json_set_number(entry, "call", (double)call->number);
    if (call_is_free(call))
        json_set(entry, "replayed", cJSON_CreateTrue());
    if (call->is_control)
        json_set(entry, "control", cJSON_CreateTrue());
    json_set_text(entry, "path", call->path);
    json_set_text(entry, "model", call->model);
    json_set_number(entry, "status", (double)transfer->status);
    json_set_number(entry, "seconds",
                    call_is_free(call) ? json_number(call->recorded->entry, "seconds", 0)
                                       : (double)(clock_now() - call->started) / SECOND);
    meter_write(&call->meter, entry);
    json_set(entry, "retried", json_new_strings(&call->failures));
    json_set_text(entry, "error", *call->error.text ? call->error.text : nullptr);
    if (call->abandoned)
        json_set_number(entry, "abandoned", (double)call->taken);
    json_set_text(entry, "fingerprint", call->fingerprint.hex);
    json_set_text(entry, "ending", call_ending(call));
    json_set(entry, "added", json_new_strings(&call->added));
    json_set_copy(entry, "asked", call->asked);
    if (call->said.count)
        json_set(entry, "said", json_new_strings(&call->said));
    if (endpoint->recorded_bytes < REQUESTS_SIZE_MAX) {
        json_set(entry, "request_headers", json_new_strings(&call->headers));
        if (call->request)
            add_request(call, entry);
    }
    AUTO_STRINGS headers = answer_headers(call);
    json_set(entry, "reply_headers", json_new_strings(&headers));
    json_set(entry, "streamed", cJSON_CreateBool(transfer->streamed));
    size_t length = transfer->streamed ? call->event_start : transfer->body.length;
    bool is_masked = holds_a_secret(call);
    if (is_masked)
        json_set(entry, "masked", cJSON_CreateTrue());
    /* A stream splits text at any place, so redacting its bytes would leave a secret in pieces. */
    json_set(entry, "reply",
             transfer->failed_for_good || (is_masked && transfer->streamed)
                 ? cJSON_CreateNull()
                 : json_new_text(buffer_text(&transfer->body), length));
    redact_json(&call->connection->redactions, entry);
    return entry;
}

/* Returns where the bytes begin in the file, or -1. */
static off_t append(const char *path, const Buffer *bytes, Error *error) {
    AUTO_FREE char *folder = path_parent(path);
    folder_make_all(folder, 0777, error);
    AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    off_t start = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);
    return start >= 0 && write_all(fd, bytes->data, bytes->length)
               ? start
               : fail_errno_as(-1, error, "can't write %s", path);
}

/* The reply has been masked by now. It is written before the line that points to it. */
static bool move_long_stream(cJSON *entry, const char *path, Error *error) {
    AUTO_BUFFER reply = {};
    AUTO_BUFFER packed = {};
    json_add_bytes(&reply, json_text(entry, "reply", ""));
    if (!json_flag(entry, "streamed") || reply.length <= PLAIN_STREAM_MAX)
        return true;
    gzip_encode(&packed, reply.data, reply.length);
    off_t offset = append(path, &packed, error);
    cJSON *place = json_set(entry, "reply", cJSON_CreateObject());
    json_set_number(place, "offset", (double)offset);
    json_set_number(place, "size", (double)packed.length);
    return offset >= 0;
}

void record_call(ModelCall *call) {
    const cJSON *config = call->connection->config;
    if (!json_get(config, "record"))
        return;
    AUTO_JSON *entry = describe(call);
    AUTO_BUFFER line = {};
    Error error;
    bool moved = move_long_stream(entry, json_text(config, "record_streams", ""), &error);
    json_print_line(&line, entry);
    call->connection->endpoint->recorded_bytes += line.length;
    if (!moved || append(json_text(config, "record", ""), &line, &error) < 0)
        connection_report(call->connection, "fault", "%s", error.text);
}
