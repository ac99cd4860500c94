#include "gateway/server/dialects/dialect.h"

static const Dialect *const dialects[] = {&anthropic_dialect, &chat_dialect, &responses_dialect,
                                          &gemini_dialect};

static bool speaks(const Dialect *dialect, const char *api) {
    return same_text(dialect->apis[0], api) ||
           (dialect->apis[1] && same_text(dialect->apis[1], api));
}

static bool route_matches(const char *pattern, const char *path, char **model) {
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

const Dialect *dialect_for_route(const char *api, const char *path, const Route **route,
                                 char **model) {
    for (size_t i = 0; i < LENGTH(dialects); i++)
        for (*route = dialects[i]->routes; speaks(dialects[i], api) && (*route)->path; ++*route)
            if (route_matches((*route)->path, path, model))
                return dialects[i];
    return nullptr;
}

const Dialect *dialect_for_api(const char *api) {
    for (size_t i = 0; i < LENGTH(dialects); i++)
        if (speaks(dialects[i], api))
            return dialects[i];
    return nullptr;
}

Part *parts_add(Parts *parts, PartKind kind, const char *tool, const char *id) {
    Part *part = APPEND(parts->items, parts->count);
    *part = (Part){.kind = kind,
                   .tool = tool ? copy_text(tool) : nullptr,
                   .id = id ? copy_text(id) : nullptr,
                   .index = -1};
    return part;
}

void parts_add_text(Parts *parts, PartKind kind, const char *text) {
    if (!*text)
        return;
    if (!parts->count || parts->items[parts->count - 1].kind != kind)
        parts_add(parts, kind, nullptr, nullptr);
    buffer_add_text(&parts->items[parts->count - 1].text, text);
}

/* A stream only ever goes back a few parts, and a bound keeps a hostile one cheap. */
Part *parts_find(const Parts *parts, double index) {
    for (size_t back = 1; back <= smaller(parts->count, 128); back++)
        if (parts->items[parts->count - back].index == index)
            return &parts->items[parts->count - back];
    return nullptr;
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

void add_message(cJSON *request, const char *role, const char *text) {
    cJSON *message = json_append_object(json_list_at(request, "messages"));
    json_set_text(message, "role", role);
    json_set_text(message, "content", text);
}
