#include "gateway/server/dialects/dialect.h"

#include "gateway/server/dialects/clouds.h"

#include <math.h>
#include <strings.h>

#define CHOICES_MAX 64 /* further ones are taken for the last of these */
/* A stream only ever goes back a few parts, and a bound keeps a hostile one cheap. */
#define LOOK_BACK_MAX 512

static const Dialect *const dialects[] = {&anthropic_dialect,    &chat_dialect,
                                          &responses_dialect,    &gemini_dialect,
                                          &interactions_dialect, &cohere_dialect};

/* Bounds the memory and time that parsing takes, which size alone does not. */
#define JSON_VALUES_MAX 500000

cJSON *call_parse_json(const char *text, size_t length, Error *error) {
    size_t values = 0;
    bool quoted = false;
    for (size_t i = 0; length > JSON_VALUES_MAX && i < length; i++) {
        values += !quoted && (text[i] == ',' || text[i] == '[' || text[i] == '{');
        quoted ^= text[i] == '"';
        i += text[i] == '\\';
    }
    if (values <= JSON_VALUES_MAX)
        return json_parse(text, length, error);
    error_set_code(error, E2BIG, "it has over %d values", JSON_VALUES_MAX);
    return nullptr;
}

static bool speaks(const Dialect *dialect, const char *api) {
    return same_text(dialect->apis[0], api) ||
           (dialect->apis[1] && same_text(dialect->apis[1], api));
}

bool route_matches(const char *pattern, const char *path, char **model) {
    const char *star = strchr(pattern, '*');
    if (!star)
        return same_text(pattern, path);
    size_t before = (size_t)(star - pattern), after = strlen(star + 1), length = strlen(path);
    if (length <= before + after || strncmp(pattern, path, before) != 0 ||
        !same_text(path + length - after, star + 1))
        return false;
    *model = format_text("%.*s", (int)(length - before - after), path + before);
    return true;
}

const Dialect *dialect_for_route(const char *api, const char *method, const char *path,
                                 const Route **route, char **model) {
    for (size_t i = 0; i < LENGTH(dialects); i++)
        for (*route = dialects[i]->routes; speaks(dialects[i], api) && (*route)->path; ++*route)
            if (same_text((*route)->method, method) && route_matches((*route)->path, path, model))
                return dialects[i];
    return cloud_dialect_for_route(api, method, path, route, model);
}

const Dialect *dialect_for_api(const char *api, const char *model) {
    for (size_t i = 0; i < LENGTH(dialects); i++)
        if (speaks(dialects[i], api))
            return dialects[i];
    return cloud_dialect_for_model(api, model);
}

void reply_set_ending(Reply *reply, const char *word) {
    static const char *const words[][20] = {
        [ENDING_REFUSAL] = {"refusal", "content_filter", "content_filtered", "guardrail_intervened",
                            "sensitive", "safety", "recitation", "blocklist", "prohibited_content",
                            "spii", "language", "image_safety", "image_prohibited_content",
                            "image_recitation", "model_armor", "escalation", "error_toxic"},
        [ENDING_LENGTH] = {"length", "max_tokens", "max_output_tokens", "model_length",
                           "model_context_window_exceeded", "max_messages", "incomplete",
                           "reasoning_deadline_exceeded", "budget_exceeded", "continuation",
                           "requires_continuation"},
        [ENDING_MALFORMED_CALL] = {"malformed_function_call", "unexpected_tool_call",
                                   "too_many_tool_calls", "function_call_filter",
                                   "malformed_tool_use", "malformed_model_output",
                                   "malformed_response", "schema_enforcement_failed"},
        [ENDING_OUTAGE] = {"error", "network_error", "insufficient_system_resource", "abort",
                           "timeout", "failed", "cancelled", "pup_limited_disabled"}};
    if (!*word || reply->ending != ENDING_NORMAL || reply->parts.choice)
        return;
    /* Gemini's route for OpenAI's clients gives "content_filter: SAFETY". */
    snprintf(reply->ending_word, sizeof reply->ending_word, "%.*s",
             (int)strspn(word, ALPHANUMERIC "_-."), word);
    for (Ending ending = 0; ending < LENGTH(words); ending++)
        for (size_t i = 0; i < LENGTH(*words) && words[ending][i]; i++)
            if (strcasecmp(reply->ending_word, words[ending][i]) == 0)
                reply->ending = ending;
}

void reply_begin_choice(Reply *reply, const cJSON *choice, bool ends) {
    reply->parts.choice = smaller(json_count(choice, "index"), CHOICES_MAX - 1);
    reply->choices |= (uint64_t)1 << reply->parts.choice;
    reply->ended_choices |= (uint64_t)ends << reply->parts.choice;
    reply->finished = reply->ended_choices == reply->choices;
}

Part *parts_add(Parts *parts, PartKind kind, const char *tool, const char *id) {
    Part *part = APPEND(parts->items, parts->count);
    *part = (Part){.kind = kind,
                   .tool = tool ? copy_text(tool) : nullptr,
                   .id = id ? copy_text(id) : nullptr,
                   .index = -1,
                   .choice = parts->choice};
    return part;
}

/* The choice's last part that has this index, or with NAN its last of all. */
static Part *look_back(const Parts *parts, double index) {
    for (size_t back = 1; back <= smaller(parts->count, LOOK_BACK_MAX); back++) {
        Part *part = &parts->items[parts->count - back];
        if (part->choice == parts->choice && (isnan(index) || part->index == index))
            return part;
    }
    return nullptr;
}

void parts_add_text(Parts *parts, PartKind kind, const char *text) {
    if (!*text)
        return;
    Part *part = look_back(parts, NAN);
    if (!part || part->kind != kind)
        part = parts_add(parts, kind, nullptr, nullptr);
    buffer_add_text(&part->text, text);
}

Part *parts_find(const Parts *parts, double index) {
    return look_back(parts, index);
}

void parts_free(Parts *parts) {
    for (size_t i = 0; i < parts->count; i++) {
        buffer_free(&parts->items[i].text);
        free(parts->items[i].tool);
        free(parts->items[i].id);
    }
    free(parts->items);
    *parts = (Parts){};
}

void add_content(Buffer *out, const cJSON *content) {
    if (content && cJSON_IsString(content))
        buffer_add_text(out, content->valuestring);
    JSON_EACH (item, content) {
        const char *text = json_text(item, "text", "");
        buffer_printf(out, "%s%s", out->length && *text ? "\n" : "", text);
    }
}

void add_value(Buffer *out, const cJSON *value) {
    if (cJSON_IsString(value))
        buffer_add_text(out, value->valuestring);
    else if (cJSON_IsNumber(value) || cJSON_IsBool(value) || json_first(value))
        json_print(out, value);
}

bool type_ends_with(const cJSON *item, const char *ending) {
    const char *type = json_text(item, "type", "");
    return strlen(type) >= strlen(ending) &&
           same_text(type + strlen(type) - strlen(ending), ending);
}

bool member_is(const cJSON *object, const char *key, const char *text) {
    return same_text(json_text(object, key, ""), text);
}

bool is_given(const cJSON *value) {
    return value && !cJSON_IsNull(value);
}

double token_count(const cJSON *usage, const char *key) {
    double count = json_number(usage, key, 0);
    return count > 0 && count < 1e12 ? (double)(uint64_t)count : 0;
}

cJSON *object_at(cJSON *parent, const char *key) {
    cJSON *member = json_get(parent, key);
    if (parent && !is_given(member))
        return json_set(parent, key, cJSON_CreateObject());
    return cJSON_IsObject(member) ? member : nullptr;
}

static cJSON *new_message(const char *role, const char *text) {
    cJSON *message = cJSON_CreateObject();
    json_set_text(message, "role", role);
    json_set_text(message, "content", text);
    return message;
}

cJSON *new_plain_user_message(const char *text) {
    return new_message("user", text);
}

void add_message(cJSON *request, const char *role, const char *text) {
    cJSON_AddItemToArray(json_list_at(request, "messages"), new_message(role, text));
}
