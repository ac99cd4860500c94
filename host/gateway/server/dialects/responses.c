/* OpenAI's Responses API. */
#include "gateway/server/dialects/dialect.h"

/* The provider runs `clock` and `tool_search`, but they reach nothing beyond the request. */
static bool is_local_tool(const cJSON *tool) {
    JSON_EACH (inner, json_get(tool, "tools"))
        if (!is_local_tool(inner))
            return false;
    if (is_one_of(json_text(tool, "type", ""),
                  ARGV("function", "custom", "local_shell", "apply_patch", "computer",
                       "computer_use_preview", "tool_search", "namespace", "clock")))
        return true;
    const cJSON *place = json_get(tool, "environment");
    if (member_is(tool, "type", "shell"))
        return !is_given(place) || member_is(place, "type", "local");
    return member_is(tool, "type", "video_read") && member_is(tool, "execution", "client");
}

/* OpenAI's models from o1 and GPT-5 on take `summary` whether they reason or not. With a router,
 * whose names start with the maker's, any `reasoning` may turn it on. */
static bool takes_summary(const char *model) {
    if (starts_with(model, "gpt-"))
        return strtod(model + strlen("gpt-"), nullptr) >= 5 && !strstr(model, "chat") &&
               !starts_with(model, "gpt-35");
    return starts_with_any(model, ARGV("o1", "o3", "o4"));
}

static bool ask_for_reasoning(cJSON *request, const char *model) {
    const char *effort = json_text(json_get(request, "reasoning"), "effort", nullptr);
    if (effort ? same_text(effort, "none") : !takes_summary(model))
        return false;
    cJSON *reasoning = object_at(request, "reasoning");
    if (!reasoning || is_given(json_get(reasoning, "summary")))
        return false;
    json_set_text(reasoning, "summary", "auto");
    return true;
}

static bool read_input(const cJSON *item, Parts *parts) {
    if (member_is(item, "role", "assistant") || member_is(item, "type", "reasoning") ||
        type_ends_with(item, "_call"))
        return false;
    bool is_result = type_ends_with(item, "_output");
    Part *part = parts_add(parts, is_result ? PART_TOOL_RESULT : PART_MESSAGE, nullptr,
                           json_text(item, "call_id", json_text(item, "id", nullptr)));
    add_content(&part->text,
                cJSON_IsString(item) ? item : json_get(item, is_result ? "output" : "content"));
    part->content = json_get(item, json_get(item, "tools") ? "tools" : "output");
    part->is_error = member_is(item, "status", "failed");
    return true;
}

static void read_message(const cJSON *item, Reply *reply) {
    PartKind kind = member_is(item, "type", "reasoning") ? PART_REASONING : PART_MESSAGE;
    Part *part = parts_add(&reply->parts, kind, nullptr, nullptr);
    add_content(&part->text, json_get(item, "content"));
    if (!part->text.length)
        add_content(&part->text, json_get(item, "summary"));
    JSON_EACH (block, json_get(item, "content")) {
        buffer_add_text(&part->text, json_text(block, "refusal", ""));
        if (member_is(block, "type", "refusal"))
            reply_set_ending(reply, "refusal");
    }
}

/* Each item makes one part. Every type of call has its own key for what it was given. */
static void read_item(const cJSON *item, Reply *reply) {
    static const char *const keys[] = {"arguments", "input",   "action", "actions", "operation",
                                       "code",      "queries", "output", "tools"};
    bool is_call = type_ends_with(item, "_call") || json_get(item, "arguments");
    if (!is_call && !type_ends_with(item, "_output")) {
        read_message(item, reply);
        return;
    }
    Part *part = parts_add(&reply->parts, is_call ? PART_TOOL_CALL : PART_TOOL_RESULT,
                           is_call ? json_text(item, "name", json_text(item, "type", "")) : nullptr,
                           json_text(item, "call_id", nullptr));
    for (size_t i = 0; i < LENGTH(keys) && !part->text.length; i++)
        add_value(&part->text, json_get(item, keys[i]));
}

/* At a stream's end, the items that have had no event of their own are read here. The output of a
 * compaction only repeats the history. */
static void read_whole(const cJSON *body, Reply *reply) {
    size_t known = reply->parts.count, number = 0;
    JSON_EACH (item, json_get(body, "output"))
        if (++number > known && !member_is(body, "object", "response.compaction"))
            read_item(item, reply);
    read_openai_usage(json_get(body, "usage"), reply);
    reply_set_ending(reply, json_text(json_get(body, "incomplete_details"), "reason",
                                      json_text(body, "status", "")));
    reply->finished = cJSON_IsArray(json_get(body, "output"));
}

static void read_event(const cJSON *event, Reply *reply) {
    /* For the estimate of a stream that is cut: each delta is at least one token. */
    if (type_ends_with(event, ".delta") && !reply->metered)
        reply->tokens.output++;
    if (member_is(event, "type", "response.output_item.done"))
        read_item(json_get(event, "item"), reply);
    if (is_one_of(json_text(event, "type", ""),
                  ARGV("response.completed", "response.incomplete", "response.failed"))) {
        read_whole(json_get(event, "response"), reply);
        reply->finished = true;
    }
}

static void write_question(cJSON *request, const char *system, const char *prompt) {
    if (system)
        json_set_text(request, "instructions", system);
    json_set_text(request, "input", prompt);
}

const Dialect responses_dialect = {
    .apis = {"openai", "openai-responses"},
    .routes = {{"POST", "/v1/responses", ROUTE_GENERATES},
               {"POST", "/v1/responses/compact", ROUTE_GENERATES},
               {"POST", "/v1/responses/input_tokens", ROUTE_COUNTS_TOKENS},
               {"POST", "/v1/embeddings", ROUTE_EMBEDS},
               {"GET", "/v1/models", ROUTE_LISTS_MODELS},
               {"GET", "/v1/models/*", ROUTE_LISTS_MODELS}},
    .history = "input",
    .server_side_keys = {"prompt", "conversation", "plugins", "preset", "search_parameters"},
    .is_local_tool = is_local_tool,
    .ask_for_reasoning = ask_for_reasoning,
    .read_input = read_input,
    .read_whole = read_whole,
    .read_event = read_event,
    .new_user_message = new_plain_user_message,
    .write_question = write_question,
};
