/* From the parts of requests and replies to steps (docs/run-folder.md). */
#include "gateway/server/recording.h"

#include "units.h"
#include "util/redact.h"
#include "util/text.h"

#include <time.h>

#define TEXT_MAX (256 * KIB)
#define ANSWER_MAX MIB
#define RESULTS_MAX 256 /* from one request */

static const char *const kind_names[] = {"reasoning", "message", "tool_call", "tool_result"};

/* A tool call's text is its command, if it has one. */
static void describe_call(cJSON *step, const Part *part) {
    const char *text = part->text.length ? part->text.data : "{}";
    cJSON *input =
        part->text.length <= TEXT_MAX ? json_parse(text, strlen(text), IGNORED) : nullptr;
    if (!cJSON_IsObject(input)) {
        cJSON_Delete(input);
        return;
    }
    json_set(step, "input", input);
    json_set_text(step, "text", json_text(input, "command", json_text(input, "cmd", text)));
}

/* A step's text is masked and may be cut. The verifier must get a message as it was, so only the
 * provider's key is masked here. */
static void add_answer(const ModelCall *call, const Part *part, cJSON *event) {
    AUTO_FREE char *text = copy_text(buffer_text(&part->text));
    size_t length = strlen(text);
    const Provider *provider = call->connection->endpoint->provider;
    if (provider)
        redact_bytes(&provider->redactions, text, length);
    json_set_text(event, "exact_message", text + length - smaller(length, ANSWER_MAX));
}

/* A shell's two streams, a picture, or else its JSON. */
void describe_content(Buffer *out, const cJSON *content) {
    const cJSON *first = json_first(content); /* Bedrock names a block by its only key */
    const char *type =
        json_text(content, "type", first && first->string && !first->next ? first->string : "");
    if (cJSON_IsArray(content)) {
        JSON_EACH (block, content) {
            buffer_add_text(out, out->length ? "\n" : "");
            describe_content(out, block);
        }
    } else if (json_get(content, "stdout")) {
        buffer_printf(out, "%s%s", json_text(content, "stdout", ""),
                      json_text(content, "stderr", ""));
    } else if (has_words(type, ARGV("image", "audio", "video", "document", "file", "screenshot"))) {
        buffer_printf(out, "[%.40s]", type);
    } else if (!json_get(content, "text")) {
        add_value(out, content);
    }
}

static Digest id_digest(const Part *part) {
    return digest_of(part->id ? part->id : "", part->id ? strlen(part->id) : 0);
}

/* Takes a call off the list of those that await a result. */
static void close_call(Strings *open, const char *id) {
    for (size_t i = 0; i < open->count; i++) {
        if (starts_with(open->items[i], id)) {
            free(open->items[i]);
            memmove(open->items + i, open->items + i + 1, (--open->count - i) * sizeof(char *));
            open->items[open->count] = nullptr;
            return;
        }
    }
}

/* Tells the host whose reply the next steps come from. Files get their times from the coarse clock,
 * so none that the agent writes for this reply is older than `clock`. */
static void announce(const ModelCall *call) {
    Endpoint *endpoint = call->connection->endpoint;
    struct timespec now;
    if (!call->number || call->number == endpoint->announced || call->client.fd < 0)
        return;
    endpoint->announced = call->number;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    int64_t microseconds = now.tv_sec * 1000000 + now.tv_nsec / 1000;
    uint64_t waited = endpoint_waited(call->connection) - call->waited_before;
    cJSON *event = cJSON_CreateObject();
    json_set_number(event, "call", (double)call->number);
    json_set_number(event, "clock", (double)microseconds);
    json_set_number(event, "took", (double)less_by(clock_now() - call->started, waited));
    if (call->recorded)
        json_set_number(event, "replayed", (double)recorded_number(call->recorded));
    connection_send(call->connection, "reply", event);
}

static void emit_step(const ModelCall *call, const Part *part) {
    Endpoint *endpoint = call->connection->endpoint;
    const char *wanted = json_text(call->connection->config, "steps", "agent"), *tool = part->tool;
    endpoint->reasoned |= part->kind == PART_REASONING && part->text.length;
    if ((part->kind < PART_TOOL_CALL && !part->text.length) ||
        !(same_text(wanted, "gateway") || same_text(wanted, kind_names[part->kind])))
        return;
    announce(call);
    Digest id = id_digest(part);
    if (part->kind == PART_TOOL_CALL && endpoint->open_tools.count == RESULTS_MAX)
        close_call(&endpoint->open_tools, ""); /* the oldest */
    if (part->kind == PART_TOOL_CALL && tool)
        strings_set_variable(&endpoint->open_tools, id.hex, tool);
    if (!tool && part->kind == PART_TOOL_RESULT)
        tool = strings_get_variable(&endpoint->open_tools, id.hex);
    cJSON *event = cJSON_CreateObject(), *step = object_at(event, "step");
    AUTO_FREE char *text = copy_text(buffer_text(&part->text));
    redact_bytes(&call->connection->redactions, text,
                 part->text.length); /* before truncation can split a secret */
    text[utf8_whole_length(text, smaller(part->text.length, TEXT_MAX))] = '\0';
    json_set_text(step, "kind", kind_names[part->kind]);
    json_set_text(step, "text", part->text.length > TEXT_MAX ? text : buffer_text(&part->text));
    if (tool && strlen(tool) < KIB)
        json_set_text(step, "tool", tool);
    if (part->id && *part->id && strlen(part->id) < KIB && part->kind >= PART_TOOL_CALL)
        json_set_text(step, "call_id", part->id);
    if (part->is_error)
        json_set(step, "is_error", cJSON_CreateTrue());
    if (part->kind == PART_TOOL_CALL)
        describe_call(step, part);
    if (part->kind == PART_TOOL_RESULT && part->id && *part->id)
        close_call(&endpoint->open_tools, id.hex);
    if (part->kind == PART_MESSAGE)
        add_answer(call, part, event);
    connection_send(call->connection, "step", event);
}

/* A stream mixes the pieces of several choices, so those wait for its end. The first choice comes
 * last, as the last message is the trial's answer. */
void steps_emit_reply(ModelCall *call) {
    const Parts *parts = &call->reply.parts;
    bool ended = call->reply.finished || call_was_refused(call);
    if (!call->number && call->route->kind == ROUTE_GENERATES) {
        call->number = ++call->connection->endpoint->numbered;
        announce(call);
    }
    for (size_t i = call->parts_emitted; ended && i < parts->count; i++)
        if (parts->items[i].choice)
            emit_step(call, &parts->items[i]);
    for (; call->parts_emitted < parts->count; call->parts_emitted++) {
        const Part *part = &parts->items[call->parts_emitted];
        if (!ended && (call->parts_emitted + 1 == parts->count || part->kind == PART_TOOL_CALL ||
                       call->reply.choices > 1))
            return;
        if (!part->choice)
            emit_step(call, part);
    }
}

/* Lets a replay find a call whose request was left out of the record. */
static Digest fingerprint(const ModelCall *call, const Parts *parts, size_t first) {
    AUTO_BUFFER texts = {};
    for (size_t i = first; i < parts->count; i++) {
        buffer_add_text(&texts, buffer_text(&parts->items[i].text));
        buffer_add_char(&texts, '\0');
    }
    redact_bytes(&call->connection->redactions, texts.data, texts.length);
    return digest_of(buffer_text(&texts), texts.length);
}

/* Emits the results from `first_new` on, and those before it that a call still awaits: some agents
 * put each result right after its call, or end with the start of the model's next turn. */
static void emit_results(const ModelCall *call, Parts *parts, size_t first_new) {
    AUTO_STRINGS open = {};
    Part *results[RESULTS_MAX];
    size_t count = 0, seen = 0;
    strings_add_all(&open, &call->connection->endpoint->open_tools);
    /* Backwards, since a server may use an id again in a later turn. */
    for (size_t i = parts->count; i-- > 0;) {
        Part *part = &parts->items[i];
        if (part->kind != PART_TOOL_RESULT)
            continue;
        if (seen == RESULTS_MAX) {
            if (i >= first_new &&
                same_text(json_text(call->connection->config, "steps", ""), "gateway"))
                connection_report_friction(
                    call->connection,
                    "a request had over 256 new tool results, and only the last 256 became steps");
            break;
        }
        size_t before = open.count;
        if (part->id && *part->id)
            close_call(&open, id_digest(part).hex);
        if (i >= first_new || open.count < before)
            results[count++] = part;
        seen++;
    }
    while (count--) {
        if (!results[count]->text.length)
            describe_content(&results[count]->text, results[count]->content);
        emit_step(call, results[count]);
    }
}

/* What is new in a request is what follows the model's last turn. */
void steps_emit_request(ModelCall *call) {
    Endpoint *endpoint = call->connection->endpoint;
    const cJSON *history = json_get(call->request, call->dialect->history);
    AUTO(parts_free) Parts parts = {};
    AUTO_BUFFER whole = {};
    size_t first_new = 0;
    if (cJSON_IsString(history) || json_get(history, "type")) {
        call->dialect->read_input(history, &parts);
    } else {
        JSON_EACH (item, history) {
            if (call->dialect->read_input(item, &parts))
                continue;
            parts_add(&parts, PART_REASONING, nullptr, nullptr); /* stands for the model's turn */
            first_new = parts.count;
        }
    }
    call->fingerprint = fingerprint(call, &parts, first_new);
    if (!history || call->route->kind != ROUTE_GENERATES)
        return;
    /* An agent that retries a call sends the same results, which must not become steps twice. */
    json_print(&whole, history);
    Digest digest = digest_of(whole.data, whole.length);
    if (same_text(digest.hex, endpoint->emitted_history.hex))
        return;
    endpoint->emitted_history = digest;
    emit_results(call, &parts, first_new);
}
