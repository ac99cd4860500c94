/* Anthropic's Messages API. */
#include "gateway/server/dialects/dialect.h"

#include <math.h>

static bool is_local_tool(const cJSON *tool) {
    return starts_with_any(json_text(tool, "type", "custom"),
                           ARGV("custom", "bash_", "text_editor_", "computer_", "browser_toolset_",
                                "memory_", "wait_", "tool_search_"));
}

/* Newer models hide their thinking unless asked. To add `thinking` could turn it on. */
static bool ask_for_reasoning(cJSON *request, const char *) {
    cJSON *thinking = json_get(request, "thinking");
    bool hides = member_is(thinking, "display", "omitted") ||
                 (member_is(thinking, "type", "adaptive") && !json_get(thinking, "display"));
    if (hides)
        json_set_text(thinking, "display", "summarized");
    return hides;
}

static bool read_input(const cJSON *item, Parts *parts) {
    if (member_is(item, "role", "assistant"))
        return false;
    parts_add_text(parts, PART_MESSAGE, json_text(item, "content", ""));
    JSON_EACH (block, json_get(item, "content")) {
        parts_add_text(parts, PART_MESSAGE, json_text(block, "text", ""));
        if (!member_is(block, "type", "tool_result"))
            continue;
        Part *part =
            parts_add(parts, PART_TOOL_RESULT, nullptr, json_text(block, "tool_use_id", nullptr));
        add_content(&part->text, json_get(block, "content"));
        part->content = json_get(block, "content");
        part->is_error = json_flag(block, "is_error");
    }
    return true;
}

static void update(double *count, const cJSON *usage, const char *key) {
    if (is_given(json_get(usage, key)))
        *count = token_count(usage, key);
}

/* A stream's counts are running totals. Each event may leave some out, or give 0 for all input. */
static void update_tokens(const cJSON *usage, Tokens *tokens) {
    double fresh = tokens->input - tokens->cached - tokens->cache_write;
    if (token_count(usage, "input_tokens") || token_count(usage, "cache_read_input_tokens") ||
        token_count(usage, "cache_creation_input_tokens")) {
        update(&fresh, usage, "input_tokens");
        update(&tokens->cached, usage, "cache_read_input_tokens");
        update(&tokens->cache_write, usage, "cache_creation_input_tokens");
        update(&tokens->cache_write_hour, json_get(usage, "cache_creation"),
               "ephemeral_1h_input_tokens");
    }
    update(&tokens->output, usage, "output_tokens");
    update(&tokens->reasoning, json_get(usage, "output_tokens_details"), "thinking_tokens");
    tokens->input = fresh + tokens->cached + tokens->cache_write;
}

/* `iterations` lists each time that the model ran. The counts beside it leave out compaction. */
static void read_usage(const cJSON *usage, Reply *reply) {
    Tokens sum = {};
    update_tokens(usage, &reply->tokens);
    read_stated_cost(usage, reply);
    JSON_EACH (iteration, json_get(usage, "iterations")) {
        Tokens once = {};
        update_tokens(iteration, &once);
        tokens_add(&sum, &once);
        sum.context = fmax(sum.context, once.input);
    }
    sum.reasoning = fmax(sum.reasoning, reply->tokens.reasoning);
    if (sum.input)
        reply->tokens = sum;
}

static Part *read_block(const cJSON *block, Parts *parts) {
    Part *part = parts->count ? &parts->items[parts->count - 1] : nullptr;
    if (json_get(block, "input")) {
        part = parts_add(parts, PART_TOOL_CALL, json_text(block, "name", nullptr),
                         json_text(block, "id", nullptr));
        add_value(&part->text, json_get(block, "input"));
    } else if (json_get(block, "thinking")) {
        part = parts_add(parts, PART_REASONING, nullptr, nullptr);
        buffer_add_text(&part->text, json_text(block, "thinking", ""));
    } else if (type_ends_with(block, "_tool_result")) {
        part =
            parts_add(parts, PART_TOOL_RESULT, nullptr, json_text(block, "tool_use_id", nullptr));
        add_value(&part->text, json_get(block, "content"));
    } else {
        /* Citations split one message into many blocks. A compaction's summary stays apart. */
        const char *type = json_text(block, "type", "text");
        if (!part || part->kind != PART_MESSAGE || !same_text(part->id, type))
            part = parts_add(parts, PART_MESSAGE, nullptr, type);
        buffer_add_text(&part->text, json_text(block, "text", json_text(block, "content", "")));
    }
    return part;
}

static void read_whole(const cJSON *body, Reply *reply) {
    JSON_EACH (block, json_get(body, "content"))
        read_block(block, &reply->parts);
    read_usage(json_get(body, "usage"), reply);
    reply->metered = is_given(json_get(body, "usage"));
    reply->finished = cJSON_IsArray(json_get(body, "content"));
    reply_set_ending(reply, json_text(body, "stop_reason", ""));
}

static void read_event(const cJSON *event, Reply *reply) {
    static const char *const pieces[] = {"text", "thinking", "partial_json", "content"};
    const cJSON *start = json_get(event, "message"), *delta = json_get(event, "delta");
    double index = json_number(event, "index", 0);
    Part *part = parts_find(&reply->parts, index);
    JSON_EACH (block, json_get(start, "content"))
        read_block(block, &reply->parts);
    if (member_is(event, "type", "content_block_start"))
        read_block(json_get(event, "content_block"), &reply->parts)->index = index;
    else if (member_is(event, "type", "content_block_delta") && part)
        for (size_t i = 0; i < LENGTH(pieces); i++)
            buffer_add_text(&part->text, json_text(delta, pieces[i], ""));
    read_usage(json_get(start ? start : event, "usage"), reply);
    reply->metered |= is_given(json_get(event, "usage"));
    reply_set_ending(reply, json_text(start ? start : delta, "stop_reason", ""));
    reply->finished |= member_is(event, "type", "message_stop");
}

static void limit_reply(cJSON *request, double tokens) {
    json_set_number(request, "max_tokens", tokens);
}

/* Every model takes this limit, and it is part of a recorded question's fingerprint. */
static void write_question(cJSON *request, const char *system, const char *prompt) {
    limit_reply(request, 4096);
    if (system)
        json_set_text(request, "system", system);
    add_message(request, "user", prompt);
}

const Dialect anthropic_dialect = {
    .apis = {"anthropic"},
    .routes = {{"POST", "/v1/messages", ROUTE_GENERATES},
               {"POST", "/v1/messages/count_tokens", ROUTE_COUNTS_TOKENS},
               {"GET", "/v1/models", ROUTE_LISTS_MODELS},
               {"GET", "/v1/models/*", ROUTE_LISTS_MODELS}},
    .version_header = "anthropic-version: 2023-06-01",
    .history = "messages",
    .server_side_keys = {"mcp_servers", "container"},
    .is_local_tool = is_local_tool,
    .ask_for_reasoning = ask_for_reasoning,
    .read_input = read_input,
    .read_whole = read_whole,
    .read_event = read_event,
    .new_user_message = new_plain_user_message,
    .write_question = write_question,
    .limit_reply = limit_reply,
};
