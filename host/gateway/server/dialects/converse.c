/* Bedrock's Converse API, which has one form for the models of all makers. */
#include "gateway/server/dialects/clouds.h"

/* Some of Claude's tools are declared in its own form, in `additionalModelRequestFields`. */
static bool is_local_tool(const cJSON *tool) {
    return anthropic_dialect.is_local_tool(tool);
}

/* Tools that Bedrock runs, and content that it reads from S3 or a server. */
static const char *find_server_side(const cJSON *node) {
    const char *key = node->string ? node->string : "", *found = nullptr;
    if (is_one_of(key, ARGV("systemTool", "s3Location", "mcp_servers")))
        return key;
    if (is_one_of(key, ARGV("toolUse", "json", "inputSchema", "input_schema")))
        return nullptr;
    JSON_EACH (tool, same_text(key, "tools") ? node : nullptr)
        if (!is_local_tool(tool))
            return json_text(tool, "type", key);
    for (const cJSON *child = node->child; child && !found; child = child->next)
        found = find_server_side(child);
    return found;
}

static bool ask_for_reasoning(cJSON *request, const char *model) {
    cJSON *fields = json_get(request, "additionalModelRequestFields");
    return cJSON_IsObject(fields) && anthropic_dialect.ask_for_reasoning(fields, model);
}

static bool read_input(const cJSON *item, Parts *parts) {
    if (member_is(item, "role", "assistant"))
        return false;
    JSON_EACH (block, json_get(item, "content")) {
        const cJSON *result = json_get(block, "toolResult");
        parts_add_text(parts, PART_MESSAGE, json_text(block, "text", ""));
        if (!result)
            continue;
        Part *part =
            parts_add(parts, PART_TOOL_RESULT, nullptr, json_text(result, "toolUseId", nullptr));
        part->content = json_get(result, "content");
        part->is_error = member_is(result, "status", "error");
        add_content(&part->text, json_get(result, "content"));
        JSON_EACH (piece, json_get(result, "content"))
            if (json_get(piece, "json"))
                json_print(&part->text, json_get(piece, "json"));
    }
    return true;
}

static Part *add_call(const cJSON *use, Parts *parts) {
    return parts_add(parts, PART_TOOL_CALL, json_text(use, "name", nullptr),
                     json_text(use, "toolUseId", nullptr));
}

/* Of a whole reply, or of the event that has either. `inputTokens` leaves the cache's out. */
static void read_ending_and_usage(const cJSON *message, Reply *reply) {
    const cJSON *usage = json_get(message, "usage");
    reply_set_ending(reply, json_text(message, "stopReason", ""));
    reply->finished |= is_given(json_get(message, "stopReason"));
    if (!is_given(usage))
        return;
    Tokens tokens = {.cached = token_count(usage, "cacheReadInputTokens"),
                     .cache_write = token_count(usage, "cacheWriteInputTokens"),
                     .output = token_count(usage, "outputTokens")};
    tokens.input = token_count(usage, "inputTokens") + tokens.cached + tokens.cache_write;
    JSON_EACH (detail, json_get(usage, "cacheDetails"))
        if (member_is(detail, "ttl", "1h"))
            tokens.cache_write_hour += token_count(detail, "inputTokens");
    reply->tokens = tokens;
    reply->metered = true;
}

static void read_whole(const cJSON *body, Reply *reply) {
    JSON_EACH (block, json_get(json_get(json_get(body, "output"), "message"), "content")) {
        const cJSON *use = json_get(block, "toolUse");
        const cJSON *reasoning = json_get(json_get(block, "reasoningContent"), "reasoningText");
        parts_add_text(&reply->parts, PART_REASONING, json_text(reasoning, "text", ""));
        parts_add_text(&reply->parts, PART_MESSAGE, json_text(block, "text", ""));
        JSON_EACH (cited, json_get(json_get(block, "citationsContent"), "content"))
            parts_add_text(&reply->parts, PART_MESSAGE, json_text(cited, "text", ""));
        Part *call = use ? add_call(use, &reply->parts) : nullptr;
        if (call && json_get(use, "input"))
            json_print(&call->text, json_get(use, "input"));
    }
    read_ending_and_usage(body, reply);
}

/* An event's type is not in its JSON, but each has keys of its own. */
static void read_event(const cJSON *event, Reply *reply) {
    const cJSON *use = json_get(json_get(event, "start"), "toolUse");
    const cJSON *delta = json_get(event, "delta");
    double index = json_number(event, "contentBlockIndex", 0);
    if (use)
        add_call(use, &reply->parts)->index = index;
    Part *call = parts_find(&reply->parts, index);
    if (call)
        buffer_add_text(&call->text, json_text(json_get(delta, "toolUse"), "input", ""));
    parts_add_text(&reply->parts, PART_REASONING,
                   json_text(json_get(delta, "reasoningContent"), "text", ""));
    parts_add_text(&reply->parts, PART_MESSAGE, json_text(delta, "text", ""));
    read_ending_and_usage(event, reply);
}

static void add_text_block(cJSON *parent, const char *key, const char *text) {
    json_set_text(json_append_object(json_list_at(parent, key)), "text", text);
}

static void limit_reply(cJSON *request, double tokens) {
    json_set_number(object_at(request, "inferenceConfig"), "maxTokens", tokens);
}

static cJSON *new_user_message(const char *text) {
    cJSON *message = cJSON_CreateObject();
    json_set_text(message, "role", "user");
    add_text_block(message, "content", text);
    return message;
}

static void write_question(cJSON *request, const char *system, const char *prompt) {
    cJSON_DeleteItemFromObject(request, "model");
    cJSON_AddItemToArray(json_list_at(request, "messages"), new_user_message(prompt));
    if (system)
        add_text_block(request, "system", system);
}

const Dialect converse_dialect = {
    .routes = {{"POST", "/model/*/converse", ROUTE_GENERATES}}, /* clouds.c has the rest */
    .history = "messages",
    .alternates = true,
    .is_local_tool = is_local_tool,
    .find_server_side = find_server_side,
    .ask_for_reasoning = ask_for_reasoning,
    .read_input = read_input,
    .read_whole = read_whole,
    .read_event = read_event,
    .new_user_message = new_user_message,
    .write_question = write_question,
    .limit_reply = limit_reply,
};
