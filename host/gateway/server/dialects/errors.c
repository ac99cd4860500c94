/* What a provider's error is about. Servers that speak the same API differ in their errors, and
 * routers pass on those of others, so one table serves all dialects. */
#include "gateway/server/dialects/dialect.h"

static bool is_error(const cJSON *error) {
    return json_first(error) || *json_as_text(error);
}

const cJSON *provider_error_find(const cJSON *message) {
    if (cJSON_IsArray(message)) /* Google's streams without alt=sse */
        message = cJSON_GetArrayItem(message, cJSON_GetArraySize(message) - 1);
    const cJSON *holders[] = {message, json_get(message, "response"),
                              json_first(json_get(message, "choices"))};
    for (size_t i = 0; i < LENGTH(holders); i++)
        if (is_error(json_get(holders[i], "error")))
            return json_get(holders[i], "error");
    return member_is(message, "type", "error") || member_is(message, "object", "error") ? message
                                                                                        : nullptr;
}

const char *provider_error_text(const cJSON *error) {
    return json_text(error, "message", json_as_text(error));
}

/* The first row that fits counts. `words` are for the servers that give no code.
 *
 * A message may quote the request. An agent must not be able to pass its own bad request off as a
 * fault of the account, which would take its trial out of the rate. So the account's words count
 * only at the start of a message. `with_500` count only with that status, as a 400 may say the same
 * of a request that the server can't parse. And a quota may be worded as a full context is, so the
 * words of the model's own endings don't count with a status that speaks of credit or load. */
static const struct {
    Failure failure;
    const char *codes[16], *words[24], *with_500[32];
} known[] = {
    {FAILURE_ACCOUNT,
     {"insufficient_quota", "billing_error", "billing_not_active", "billing_hard_limit_reached",
      "usage_not_included", "invalid_api_key", "API_KEY_INVALID", "authentication_error",
      "model_not_found", "invalid_model", "data_residency_mismatch", "budget_exceeded",
      "credit_balance_exhausted", "organization_usage_limit_exceeded",
      "project_spend_limit_exceeded"},
     {"Your credit balance", "You have reached your specified", "API key not valid",
      "API key expired", "Incorrect API key", "User location is not supported",
      "The provided model identifier is invalid", "This organization has been disabled"},
     {}},
    {FAILURE_REFUSAL,
     {"content_filter", "content_policy_violation", "cyber_policy", "bio_policy",
      "misalignment_policy_violation", "image_content_policy_violation", "invalid_prompt",
      "moderation_blocked", "data_inspection_failed"},
     {"content filtering policy", "content management policy", "input was flagged",
      "violates usage guidelines", "Content Exists Risk"},
     {}},
    /* llama.cpp says this to all requests under way when the cache that they share is full. One
     * that is too long by itself gets a code of the next row. */
    {FAILURE_OVERLOAD, {}, {}, {"Context size has been exceeded"}},
    {FAILURE_FULL_CONTEXT,
     {"context_length_exceeded", "exceed_context_size_error"},
     {"prompt is too long",
      "input is too long",
      "maximum context length",
      "exceed context limit",
      "exceeds the context window",
      "Token limit reached",
      "exceeds the maximum number of tokens",
      "maximum prompt length",
      "maximum model length",
      "reduce the length of the messages",
      "model's context length",
      "prompt too long",
      "prompt exceeds max length",
      "context window exceed",
      "maximum allowed input length",
      "greater than the context length",
      "exceeds the available context size",
      "exceeded model token limit",
      "range of input length should be",
      "input tokens exceed the configured limit"},
     {}},
    {FAILURE_MALFORMED_CALL,
     {"tool_use_failed", "output_parse_failed"},
     {"error parsing tool call", "failed to parse tool call", "Failed to parse input at pos",
      "output that does not match the expected", "invalid sequence as part of ToolUse",
      "The model produced invalid content"},
     /* Ollama has a parser for each family of models, and passes on their errors, or Go's. */
     {"XML syntax error",
      "failed to parse XML",
      "expected element type <",
      "failed to parse JSON",
      "unexpected end of JSON input",
      "' after object key",
      "' after array element",
      "' after top-level value",
      "' in string literal",
      "' in string escape code",
      "' looking for beginning of object key",
      "json: cannot unmarshal",
      "empty function name",
      "mismatched arg_key",
      "incomplete GLM tool call",
      "DeepSeek V4.1 tool",
      "DeepSeek V4.1 parameter",
      "Glimmer call",
      "Inkling2 tool",
      "Laguna JSON tool call",
      "Laguna tool call",
      "ripple: ",
      "ended inside a tool call",
      "in call to tool",
      "in tool call",
      "expected 'call:' prefix",
      "\" arguments: ",
      "tool '"}},
    /* What the agent asked for, though the status is 404, 429 or 500. */
    {FAILURE_BAD_REQUEST,
     {"previous_response_not_found"},
     {"Request too large for", "No endpoints found that support", "File not found",
      "Container not found", "Item with id", "Jinja Exception", "input is not supported"},
     {}}};

/* An error within a reply of status 200 may only have a code to show what its status would be. */
static const struct {
    long status;
    const char *codes[12];
} statuses[] = {{429,
                 {"rate_limit_error", "rate_limit_exceeded", "RESOURCE_EXHAUSTED",
                  "throttlingException", "too_many_requests", "slow_down"}},
                {400,
                 {"invalid_request_error", "invalid_request", "INVALID_ARGUMENT",
                  "validationException", "request_too_large", "BadRequestError"}},
                {503,
                 {"overloaded_error", "server_is_overloaded", "policy_capacity_unavailable",
                  "UNAVAILABLE", "serviceUnavailableException"}},
                {403, {"permission_error"}}};

static bool has_code(const cJSON *error, const char *const *codes) {
    return is_one_of(json_text(error, "code", ""), codes) ||
           is_one_of(json_text(error, "type", ""), codes) ||
           is_one_of(json_text(error, "status", ""), codes) ||
           is_one_of(json_text(json_first(json_get(error, "details")), "reason", ""), codes);
}

static long implied_status(const cJSON *error) {
    double given = json_number(error, "code", json_number(error, "status_code", 0));
    if (given >= 400 && given < 600)
        return (long)given;
    for (size_t i = 0; i < LENGTH(statuses); i++)
        if (has_code(error, statuses[i].codes))
            return statuses[i].status;
    /* OpenAI has a dozen codes for an image that it can't use. */
    return strstr(json_text(error, "code", ""), "image") ? 400 : 500;
}

static Failure classify_status(long status) {
    switch (status) {
    case 400:
    case 406:
    case 413:
    case 414:
    case 415:
    case 422:
    case 431:
        return FAILURE_BAD_REQUEST;
    case 402:
        return FAILURE_ACCOUNT;
    case 498: /* Groq's flex tier */
    case 503:
    case 529:
        return FAILURE_OVERLOAD;
    case 429:
        return FAILURE_RATE_LIMIT;
    case 408:
    case 409:
    case 424:
    case 499:
        return FAILURE_OUTAGE;
    default:
        return status > 200 && status < 500 ? FAILURE_DENIED : FAILURE_OUTAGE;
    }
}

bool has_words(const char *text, const char *const *words) {
    while (*words && !strcasestr(text, *words))
        words++;
    return *words;
}

/* OpenRouter passes on the error of the provider behind it as text, which is mostly JSON. */
static bool is_about_account(const char *upstream, const char *const *codes,
                             const char *const *words) {
    AUTO_JSON *message = call_parse_json(upstream, strlen(upstream), IGNORED);
    const cJSON *error = provider_error_find(message);
    return has_code(error, codes) ||
           starts_with_any(error ? provider_error_text(error) : upstream, words);
}

Failure provider_error_classify(long status, const char *text) {
    AUTO_JSON *message = call_parse_json(text, strlen(text), IGNORED);
    const cJSON *error = provider_error_find(message);
    error = error ? error : message;
    const char *said =
        *provider_error_text(error) || status == 200 ? provider_error_text(error) : text;
    const char *upstream = json_text(json_get(error, "metadata"), "raw", ""); /* OpenRouter's */
    status = status == 200 ? implied_status(error) : status;
    Failure by_status = classify_status(status);
    bool is_about_load = by_status >= FAILURE_ACCOUNT && by_status <= FAILURE_OVERLOAD;
    for (size_t i = 0; i < LENGTH(known); i++) {
        bool says_so = known[i].failure == FAILURE_ACCOUNT
                           ? starts_with_any(said, known[i].words) ||
                                 is_about_account(upstream, known[i].codes, known[i].words)
                           : has_words(said, known[i].words) || has_words(upstream, known[i].words);
        says_so &= !is_about_load || known[i].failure >= FAILURE_BAD_REQUEST;
        if (says_so || has_code(error, known[i].codes) ||
            (status == 500 && has_words(said, known[i].with_500)))
            return known[i].failure;
    }
    return by_status;
}
