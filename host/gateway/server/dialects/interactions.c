/* Google's Interactions API, in which both the history and a reply are lists of steps. A judge's
 * questions go to Gemini's older API. */
#include "gateway/server/dialects/dialect.h"

static bool is_local_tool(const cJSON *tool) {
    return is_one_of(json_text(tool, "type", ""), ARGV("function", "computer_use", "tool_search"));
}

static bool ask_for_reasoning(cJSON *request, const char *model) {
    cJSON *config = json_get(request, "generation_config");
    if (is_given(json_get(config, "thinking_summaries")) ||
        !(is_given(json_get(config, "thinking_level")) || gemini_thinks_unasked(model)) ||
        !(config = object_at(request, "generation_config")))
        return false;
    json_set_text(config, "thinking_summaries", "auto");
    return true;
}

static Part *read_step(const cJSON *step, Parts *parts) {
    PartKind kind = type_ends_with(step, "_call")        ? PART_TOOL_CALL
                    : type_ends_with(step, "_result")    ? PART_TOOL_RESULT
                    : member_is(step, "type", "thought") ? PART_REASONING
                                                         : PART_MESSAGE;
    const char *type = kind == PART_TOOL_CALL ? json_text(step, "type", "") : nullptr;
    Part *part = parts_add(parts, kind, json_text(step, "name", type),
                           json_text(step, "call_id", json_text(step, "id", nullptr)));
    const cJSON *result = json_get(step, "result");
    add_content(&part->text, json_get(step, kind == PART_REASONING ? "summary" : "content"));
    add_content(&part->text, result);
    add_value(&part->text, json_get(step, "arguments"));
    if (!part->text.length && !cJSON_IsArray(result))
        add_value(&part->text, result);
    part->is_error = json_flag(step, "is_error");
    return part;
}

static bool read_input(const cJSON *item, Parts *parts) {
    if (type_ends_with(item, "_call") || member_is(item, "type", "thought") ||
        member_is(item, "type", "model_output"))
        return false;
    Part *part = read_step(item, parts);
    buffer_add_text(&part->text, json_text(item, "text", json_as_text(item)));
    part->content = json_get(item, "result");
    return true;
}

static void read_end(const cJSON *interaction, Reply *reply) {
    const cJSON *usage = json_get(interaction, "usage");
    double thoughts = token_count(usage, "total_thought_tokens");
    reply->tokens = (Tokens){.input = token_count(usage, "total_input_tokens") +
                                      token_count(usage, "total_tool_use_tokens"),
                             .cached = token_count(usage, "total_cached_tokens"),
                             .output = token_count(usage, "total_output_tokens") + thoughts,
                             .reasoning = thoughts};
    reply->metered = reply->tokens.input > 0;
    reply_set_ending(reply, json_text(interaction, "status", ""));
    reply->finished = is_given(json_get(interaction, "status"));
}

static void read_whole(const cJSON *body, Reply *reply) {
    JSON_EACH (step, json_get(body, "steps"))
        if (!type_ends_with(step, "_input"))
            read_step(step, &reply->parts);
    read_end(body, reply);
}

static void read_event(const cJSON *event, Reply *reply) {
    const cJSON *delta = json_get(event, "delta");
    double index = json_number(event, "index", 0);
    Part *part = parts_find(&reply->parts, index);
    if (member_is(event, "event_type", "step.start")) {
        read_step(json_get(event, "step"), &reply->parts)->index = index;
    } else if (member_is(event, "event_type", "step.delta") && part) {
        add_value(&part->text, json_get(delta, "text"));
        add_value(&part->text, json_get(json_get(delta, "content"), "text"));
        add_value(&part->text, json_get(delta, "arguments"));
        add_value(&part->text, json_get(delta, "result"));
    } else if (member_is(event, "event_type", "interaction.completed")) {
        read_end(json_get(event, "interaction"), reply);
    }
}

static cJSON *new_user_message(const char *text) {
    cJSON *step = cJSON_CreateObject();
    json_set_text(step, "type", "user_input");
    cJSON *block = json_append_object(json_list_at(step, "content"));
    json_set_text(block, "type", "text");
    json_set_text(block, "text", text);
    return step;
}

const Dialect interactions_dialect = {
    .apis = {"gemini"},
    .routes = {{"POST", "/v1beta/interactions", ROUTE_GENERATES},
               {"POST", "/v1/interactions", ROUTE_GENERATES}},
    .history = "input",
    .server_side_keys = {"agent", "environment", "webhook_config", "cached_content"},
    .is_local_tool = is_local_tool,
    .ask_for_reasoning = ask_for_reasoning,
    .read_input = read_input,
    .read_whole = read_whole,
    .read_event = read_event,
    .new_user_message = new_user_message,
};
