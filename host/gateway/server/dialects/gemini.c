/* Google's Gemini API. It takes each key of a request in camelCase and in snake_case. */
#include "gateway/server/dialects/dialect.h"

static const char *spelling(const cJSON *object, const char *camel, const char *snake) {
    return json_get(object, snake) ? snake : camel;
}

static bool is_local_tool(const cJSON *tool) {
    JSON_EACH (member, tool)
        if (!member->string ||
            (is_given(member) &&
             !is_one_of(member->string, ARGV("functionDeclarations", "function_declarations",
                                             "computerUse", "computer_use"))))
            return false;
    return true;
}

/* From 2.5 on they do, but for the smallest and those for pictures and speech. */
bool gemini_thinks_unasked(const char *model) {
    return starts_with(model, "gemini-") && strtod(model + strlen("gemini-"), nullptr) >= 2.5 &&
           !strstr(model, "lite") && !strstr(model, "image") && !strstr(model, "tts");
}

/* The API refuses `includeThoughts` where there is no thinking. */
static bool ask_for_reasoning(cJSON *request, const char *model) {
    const char *outer = spelling(request, "generationConfig", "generation_config");
    const char *inner = spelling(json_get(request, outer), "thinkingConfig", "thinking_config");
    cJSON *thinking = json_get(json_get(request, outer), inner);
    const char *key = spelling(thinking, "includeThoughts", "include_thoughts");
    bool thinks =
        is_given(json_get(thinking, spelling(thinking, "thinkingLevel", "thinking_level"))) ||
        gemini_thinks_unasked(model);
    const char *budget = spelling(thinking, "thinkingBudget", "thinking_budget");
    if (json_flag(thinking, key) || json_number(thinking, budget, thinks ? 1 : 0) == 0)
        return false;
    if (!(thinking = object_at(object_at(request, outer), inner)))
        return false;
    json_set(thinking, key, cJSON_CreateTrue());
    return true;
}

static bool read_input(const cJSON *item, Parts *parts) {
    if (member_is(item, "role", "model"))
        return false;
    JSON_EACH (piece, json_get(item, "parts")) {
        const cJSON *result =
            json_get(piece, spelling(piece, "functionResponse", "function_response"));
        const cJSON *response = json_get(result, "response");
        parts_add_text(parts, PART_MESSAGE, json_text(piece, "text", ""));
        if (!response)
            continue;
        Part *part = parts_add(parts, PART_TOOL_RESULT, json_text(result, "name", nullptr),
                               json_text(result, "id", nullptr));
        const char *text = json_text(response, "output", json_text(response, "error", nullptr));
        part->is_error = is_given(json_get(response, "error"));
        if (text)
            buffer_add_text(&part->text, text);
        else
            json_print(&part->text, response);
    }
    return true;
}

/* Vertex can stream a call's arguments, in pieces that have no name. */
static void read_call(const cJSON *call, Parts *parts) {
    const char *name = json_text(call, "name", json_text(call, "toolType", nullptr));
    Part *part = name ? parts_add(parts, PART_TOOL_CALL, name, json_text(call, "id", nullptr))
                      : parts_find(parts, 0);
    if (!part)
        return;
    part->index = 0;
    add_value(&part->text, json_get(call, "args"));
    add_value(&part->text, json_get(call, "partialArgs"));
}

static void read_piece(const cJSON *piece, Parts *parts) {
    const cJSON *code = json_get(json_get(piece, "executableCode"), "code");
    const cJSON *result = json_get(json_get(piece, "codeExecutionResult"), "output");
    parts_add_text(parts, json_flag(piece, "thought") ? PART_REASONING : PART_MESSAGE,
                   json_text(piece, "text", ""));
    read_call(json_get(piece, json_get(piece, "toolCall") ? "toolCall" : "functionCall"), parts);
    if (code)
        add_value(&parts_add(parts, PART_TOOL_CALL, "code_execution", nullptr)->text, code);
    if (result)
        add_value(&parts_add(parts, PART_TOOL_RESULT, "code_execution", nullptr)->text, result);
}

static void read_candidates(const cJSON *chunk, bool whole, Reply *reply) {
    const cJSON *usage = json_get(chunk, "usageMetadata");
    const char *blocked = json_text(json_get(chunk, "promptFeedback"), "blockReason", nullptr);
    JSON_EACH (candidate, json_get(chunk, "candidates")) {
        reply_begin_choice(reply, candidate,
                           whole || is_given(json_get(candidate, "finishReason")));
        JSON_EACH (piece, json_get(json_get(candidate, "content"), "parts"))
            read_piece(piece, &reply->parts);
        reply_set_ending(reply, json_text(candidate, "finishReason", ""));
    }
    if (blocked) {
        reply_set_ending(reply, blocked);
        reply->ending = ENDING_REFUSAL;
        reply->finished = reply->metered = true;
    }
    if (!token_count(usage, "promptTokenCount"))
        return;
    double thoughts = token_count(usage, "thoughtsTokenCount");
    reply->metered = reply->finished;
    reply->tokens = (Tokens){.input = token_count(usage, "promptTokenCount") +
                                      token_count(usage, "toolUsePromptTokenCount"),
                             .cached = token_count(usage, "cachedContentTokenCount"),
                             .output = token_count(usage, "candidatesTokenCount") + thoughts,
                             .reasoning = thoughts};
}

static void read_chunk(const cJSON *chunk, Reply *reply) {
    read_candidates(chunk, false, reply);
}

/* Without alt=sse, a stream comes as one list of its chunks. */
static void read_whole(const cJSON *body, Reply *reply) {
    if (cJSON_IsArray(body)) {
        JSON_EACH (chunk, body)
            read_chunk(chunk, reply);
    } else {
        read_candidates(body, true, reply);
    }
}

static cJSON *new_content(const char *text) {
    cJSON *content = cJSON_CreateObject();
    json_set_text(content, "role", "user");
    json_set_text(json_append_object(json_list_at(content, "parts")), "text", text);
    return content;
}

static void write_question(cJSON *request, const char *system, const char *prompt) {
    cJSON_DeleteItemFromObject(request, "model");
    if (system)
        json_set(request, "systemInstruction", new_content(system));
    cJSON_AddItemToArray(cJSON_AddArrayToObject(request, "contents"), new_content(prompt));
}

const Dialect gemini_dialect = {
    .apis = {"gemini"},
    .routes = {{"POST", "/v1beta/models/*:generateContent", ROUTE_GENERATES},
               {"POST", "/v1beta/models/*:streamGenerateContent", ROUTE_GENERATES},
               {"POST", "/v1beta/models/*:countTokens", ROUTE_COUNTS_TOKENS},
               {"POST", "/v1/models/*:generateContent", ROUTE_GENERATES},
               {"POST", "/v1/models/*:streamGenerateContent", ROUTE_GENERATES},
               {"POST", "/v1/models/*:countTokens", ROUTE_COUNTS_TOKENS},
               {"POST", "/v1beta/models/*:embedContent", ROUTE_EMBEDS},
               {"POST", "/v1beta/models/*:batchEmbedContents", ROUTE_EMBEDS},
               {"POST", "/v1/models/*:embedContent", ROUTE_EMBEDS},
               {"POST", "/v1/models/*:batchEmbedContents", ROUTE_EMBEDS},
               {"GET", "/v1beta/models", ROUTE_LISTS_MODELS},
               {"GET", "/v1beta/models/*", ROUTE_LISTS_MODELS},
               {"GET", "/v1/models", ROUTE_LISTS_MODELS},
               {"GET", "/v1/models/*", ROUTE_LISTS_MODELS}},
    .history = "contents",
    .server_side_keys = {"cachedContent", "cached_content"},
    .is_local_tool = is_local_tool,
    .ask_for_reasoning = ask_for_reasoning,
    .read_input = read_input,
    .read_whole = read_whole,
    .read_event = read_chunk,
    .new_user_message = new_content,
    .write_question = write_question,
};
