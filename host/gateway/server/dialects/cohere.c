/* Cohere's Chat API. Its messages are those of Chat Completions, in a wrapping of its own. */
#include "gateway/server/dialects/dialect.h"

/* `tokens` also counts a preamble that Cohere adds and does not charge for. */
static void read_end(const cJSON *end, Reply *reply) {
    read_openai_usage(json_get(json_get(end, "usage"), "billed_units"), reply);
    double reasoning = token_count(json_get(json_get(end, "usage"), "tokens"), "reasoning_tokens");
    reply->tokens.reasoning = reasoning < reply->tokens.output ? reasoning : reply->tokens.output;
    reply_set_ending(reply, json_text(end, "finish_reason", ""));
    reply->finished = is_given(json_get(end, "finish_reason"));
}

static void read_whole(const cJSON *body, Reply *reply) {
    read_chat_message(json_get(body, "message"), true, &reply->parts);
    read_end(body, reply);
}

static void read_event(const cJSON *event, Reply *reply) {
    read_chat_message(json_get(json_get(event, "delta"), "message"), false, &reply->parts);
    if (member_is(event, "type", "message-end"))
        read_end(json_get(event, "delta"), reply);
}

const Dialect cohere_dialect = {
    .apis = {"cohere"},
    .routes = {{"POST", "/v2/chat", ROUTE_GENERATES},
               {"POST", "/v2/embed", ROUTE_EMBEDS},
               {"POST", "/v1/tokenize", ROUTE_COUNTS_TOKENS}},
    .history = "messages",
    .is_local_tool = chat_tool_is_local,
    .read_input = read_chat_input,
    .read_whole = read_whole,
    .read_event = read_event,
    .new_user_message = new_plain_user_message,
    .write_question = write_chat_question,
};
