/* OpenAI's Chat Completions API, with the keys for reasoning that other servers add to it. */
#include "gateway/server/dialects/dialect.h"

/* Mistral's functions have no type. Nor have Google's own tools, which routers pass on. */
bool chat_tool_is_local(const cJSON *tool) {
    if (is_given(json_get(tool, "type")))
        return member_is(tool, "type", "function") || member_is(tool, "type", "custom");
    JSON_EACH (member, tool)
        if (!member->string || !is_one_of(member->string, ARGV("function", "type")))
            return false;
    return true;
}

static bool ask_for_usage(cJSON *request) {
    cJSON *options = json_flag(request, "stream") ? object_at(request, "stream_options") : nullptr;
    if (!options || json_flag(options, "include_usage"))
        return false;
    json_set(options, "include_usage", cJSON_CreateTrue());
    return true;
}

bool read_chat_input(const cJSON *item, Parts *parts) {
    if (member_is(item, "role", "assistant"))
        return false;
    bool is_result = member_is(item, "role", "tool") || member_is(item, "role", "function");
    Part *part =
        parts_add(parts, is_result ? PART_TOOL_RESULT : PART_MESSAGE,
                  json_text(item, "name", nullptr), json_text(item, "tool_call_id", nullptr));
    part->content = json_get(item, "content");
    add_content(&part->text, part->content);
    return true;
}

/* Servers that fill several of these give the same text in each. */
static void read_reasoning(const cJSON *message, Parts *parts) {
    static const char *const keys[] = {"reasoning_content", "reasoning", "reasoning_text",
                                       "tool_plan"};
    for (size_t i = 0; i < LENGTH(keys); i++) {
        if (*json_text(message, keys[i], "")) {
            parts_add_text(parts, PART_REASONING, json_text(message, keys[i], ""));
            return;
        }
    }
    JSON_EACH (detail, json_get(message, "reasoning_details"))
        parts_add_text(parts, PART_REASONING,
                       json_text(detail, "text", json_text(detail, "summary", "")));
}

/* A string, a block or a list of either. Mistral's `thinking` is such a list in turn. */
static void read_content(const cJSON *content, PartKind kind, Parts *parts) {
    if (cJSON_IsArray(content)) {
        JSON_EACH (block, content)
            read_content(block, kind, parts);
    } else if (content) {
        read_content(json_get(content, "thinking"), PART_REASONING, parts);
        parts_add_text(parts, kind, json_text(content, "text", json_as_text(content)));
    }
}

/* Some servers give all calls of a stream the same index, or none, and no id to tell them by. */
static bool begins_another(const Part *part, const char *id, const char *name, const char *text) {
    if (*id && *part->id)
        return !same_text(id, part->id);
    return *name && *text == '{' && part->text.length &&
           part->text.data[part->text.length - 1] == '}';
}

static void read_call(const cJSON *call, const cJSON *function, bool whole, Parts *parts) {
    if (member_is(call, "type", "custom") || !is_given(function))
        function = json_get(call, "custom");
    const char *id = json_text(call, "id", ""), *name = json_text(function, "name", "");
    double index = (double)json_count(call, "index");
    AUTO_BUFFER text = {};
    add_value(&text, json_get(function, json_get(function, "input") ? "input" : "arguments"));
    if (!*id && !*name && !text.length)
        return;
    Part *part = whole ? nullptr : parts_find(parts, index);
    if (!part || begins_another(part, id, name, buffer_text(&text)))
        part = parts_add(parts, PART_TOOL_CALL, nullptr, id);
    if (!part->tool && *name)
        part->tool = copy_text(name);
    part->index = index;
    buffer_add_text(&part->text, buffer_text(&text));
}

void read_chat_message(const cJSON *message, bool whole, Parts *parts) {
    const cJSON *calls = json_get(message, "tool_calls");
    read_reasoning(message, parts);
    read_content(json_get(message, "content"), PART_MESSAGE, parts);
    parts_add_text(parts, PART_MESSAGE, json_text(message, "refusal", ""));
    parts_add_text(parts, PART_MESSAGE, json_text(json_get(message, "audio"), "transcript", ""));
    if (cJSON_IsObject(calls)) /* in Cohere's streams */
        read_call(calls, json_get(calls, "function"), whole, parts);
    else
        JSON_EACH (call, calls)
            read_call(call, json_get(call, "function"), whole, parts);
    if (!json_first(calls))
        read_call(nullptr, json_get(message, "function_call"), whole, parts);
}

static void read_chunk(const cJSON *chunk, Reply *reply) {
    JSON_EACH (choice, json_get(chunk, "choices")) {
        const char *reason = json_text(choice, "finish_reason", "");
        bool whole =
            is_given(json_get(choice, "message")) &&
            !(json_get(choice, "delta") && member_is(chunk, "object", "chat.completion.chunk"));
        const cJSON *message = json_get(choice, whole ? "message" : "delta");
        reply_begin_choice(reply, choice, whole || *reason);
        read_chat_message(message, whole, &reply->parts);
        if (*json_text(message, "refusal", ""))
            reply_set_ending(reply, "refusal");
        /* OpenRouter calls a model's malformed tool call an "error", with the maker's word here. */
        reply_set_ending(reply, json_text(choice, "native_finish_reason", ""));
        reply_set_ending(reply, reason);
        read_openai_usage(json_get(choice, "usage"), reply); /* Moonshot's streams */
    }
    read_openai_usage(json_get(json_get(chunk, "x_groq"), "usage"), reply);
    read_openai_usage(json_get(chunk, "usage"), reply);
}

void write_chat_question(cJSON *request, const char *system, const char *prompt) {
    if (system)
        add_message(request, "system", system);
    add_message(request, "user", prompt);
}

const Dialect chat_dialect = {
    .apis = {"openai", "openai-chat"},
    .routes = {{"POST", "/v1/chat/completions", ROUTE_GENERATES},
               {"POST", "/v1/embeddings", ROUTE_EMBEDS},
               {"GET", "/v1/models", ROUTE_LISTS_MODELS},
               {"GET", "/v1/models/*", ROUTE_LISTS_MODELS}},
    .history = "messages",
    .server_side_keys = {"web_search_options", "plugins", "search_parameters", "search_settings",
                         "compound_custom", "enable_search", "preset"},
    .is_local_tool = chat_tool_is_local,
    .ask_for_usage = ask_for_usage,
    .read_input = read_chat_input,
    .read_whole = read_chunk,
    .read_event = read_chunk,
    .new_user_message = new_plain_user_message,
    .write_question = write_chat_question,
};
