/* What a branch changes in the agent's requests: the model, and messages that it adds. The agent
 * knows of neither, so each later request is changed again. The record has the requests as they
 * were sent, and says what was changed, so that a replay can do the same. */
#include "gateway/server/call.h"

void edits_set_model(Connection *connection, const char *model) {
    Edits *edits = &connection->endpoint->edits;
    if (!model)
        return;
    if (!edits->own_model)
        edits->own_model = copy_text(json_text(connection->config, "model", ""));
    json_set_text(connection->config, "model", model);
}

/* Sets all but `first`. False for an item of the model's. */
static bool mark_item(const Dialect *dialect, const cJSON *item, ItemMarks *marks) {
    AUTO(parts_free) Parts parts = {};
    AUTO_BUFFER text = {};
    bool is_input = dialect->read_input(item, &parts);
    marks->has_id = false;
    for (size_t i = 0; i < parts.count; i++) {
        const Part *part = &parts.items[i];
        buffer_add_text(&text, buffer_text(&part->text));
        if (!marks->has_id && part->kind == PART_TOOL_RESULT && part->id && *part->id) {
            marks->id = digest_of(part->id, strlen(part->id));
            marks->has_id = true;
        }
    }
    marks->text = digest_of(buffer_text(&text), text.length);
    return is_input;
}

static bool is_instruction(const cJSON *item) {
    return is_one_of(json_text(item, "role", ""), ARGV("system", "developer"));
}

/* Sets only `first`. Conversations often share their system prompt, so that does not count. */
static ItemMarks mark_history(const Dialect *dialect, const cJSON *history) {
    const cJSON *item = json_first(history);
    ItemMarks marks = {};
    while (item && is_instruction(item))
        item = item->next;
    if (item)
        mark_item(dialect, item, &marks);
    return (ItemMarks){.first = marks.text};
}

/* Agents move their marks for caching, clear old results and drop the start of their history, and
 * some servers use an id again in each conversation. So an item with an id is known by that and by
 * one of its texts, and any other by both. */
static bool is_same_item(const ItemMarks *a, const ItemMarks *b) {
    bool has_text = same_text(a->text.hex, b->text.hex);
    bool has_first = same_text(a->first.hex, b->first.hex);
    return a->has_id == b->has_id &&
           (a->has_id ? same_text(a->id.hex, b->id.hex) && (has_text || has_first)
                      : has_text && has_first);
}

static cJSON *history_of(const ModelCall *call) {
    return json_get(call->request, call->dialect->history);
}

/* A history that is one text stands for a list of one message. */
static void make_history_a_list(ModelCall *call) {
    const cJSON *history = history_of(call);
    if (!history || cJSON_IsArray(history))
        return;
    cJSON *list = cJSON_CreateArray();
    cJSON_AddItemToArray(list, cJSON_IsString(history)
                                   ? call->dialect->new_user_message(history->valuestring)
                                   : cJSON_Duplicate(history, true));
    json_set(call->request, call->dialect->history, list);
}

/* The message goes after the last of the user's and the tools' items. */
static void add_saying(ModelCall *call, const char *text) {
    Edits *edits = &call->connection->endpoint->edits;
    Saying saying = {.text = copy_text(text)};
    size_t place = 0;
    make_history_a_list(call);
    ItemMarks marks = mark_history(call->dialect, history_of(call));
    JSON_EACH (item, history_of(call)) {
        if (!is_instruction(item) && mark_item(call->dialect, item, &marks)) {
            saying.after = marks;
            saying.place = place;
        }
        place++;
    }
    *APPEND(edits->sayings, edits->count) = saying;
    strings_add(&call->said, text);
    connection_send_text(call->connection, "said", text);
}

void edits_learn(ModelCall *call, const cJSON *source) {
    if (call->recorded && !member_is(source, "model", call->model))
        edits_set_model(call->connection, json_text(source, "model", nullptr));
    JSON_EACH (text, json_get(source, "said"))
        add_saying(call, json_as_text(text));
}

static size_t distance(size_t a, size_t b) {
    return larger(a, b) - smaller(a, b);
}

/* How many items precede the message, or 0 if this is another conversation. */
static size_t find_place(const ModelCall *call, const Saying *saying) {
    size_t place = 0, found = 0;
    ItemMarks marks = mark_history(call->dialect, history_of(call));
    JSON_EACH (item, history_of(call)) {
        place++;
        if (mark_item(call->dialect, item, &marks) && is_same_item(&marks, &saying->after) &&
            (!found || distance(place, saying->place + 1) < distance(found, saying->place + 1)))
            found = place;
    }
    return found;
}

/* Where two messages of the user's may not follow each other, it becomes the last block of the one
 * before. `asked` lists the places of both kinds. */
static void append_saying(ModelCall *call, cJSON *history, const char *text) {
    AUTO_JSON *message = call->dialect->new_user_message(text);
    int length = cJSON_GetArraySize(history);
    cJSON *blocks = json_get(cJSON_GetArrayItem(history, length - 1), "content");
    bool joins = call->dialect->alternates && cJSON_IsArray(blocks);
    cJSON_AddItemToArray(json_list_at(call->asked, joins ? "joined" : "inserted"),
                         cJSON_CreateNumber(length - joins));
    cJSON_AddItemToArray(
        joins ? blocks : history,
        cJSON_Duplicate(joins ? json_first(json_get(message, "content")) : message, true));
}

static void insert_sayings(ModelCall *call) {
    const Edits *edits = &call->connection->endpoint->edits;
    cJSON *history = history_of(call);
    if (!edits->count || !cJSON_IsArray(history))
        return;
    AUTO_FREE size_t *places = allocate(edits->count, sizeof *places);
    for (size_t i = 0; i < edits->count; i++)
        places[i] = find_place(call, &edits->sayings[i]);
    AUTO_JSON *own = cJSON_DetachItemViaPointer(call->request, history);
    history = json_set(call->request, call->dialect->history, cJSON_CreateArray());
    for (size_t place = 1; own->child; place++) {
        cJSON_AddItemToArray(history, cJSON_DetachItemFromArray(own, 0));
        for (size_t i = 0; i < edits->count; i++)
            if (places[i] == place)
                append_saying(call, history, edits->sayings[i].text);
    }
}

static char *path_with_model(const ModelCall *call, const char *model) {
    const char *pattern = call->route->path, *star = strchr(pattern, '*');
    if (!star)
        return copy_text(call->path);
    /* Where the agent has not escaped the name, the rest of its path stays as it is. */
    AUTO_FREE char *end = format_text("/%s%s", call->model, star + 1);
    const char *found = strstr(call->path, end);
    return format_text("%.*s%s%s", (int)(found ? found + 1 - call->path : star - pattern),
                       found ? call->path : pattern, model, star + 1);
}

static void change_model(ModelCall *call) {
    const char *own = call->connection->endpoint->edits.own_model;
    const char *model = json_text(call->connection->config, "model", "");
    if (!own || !same_text(call->model, own))
        return;
    char *path = path_with_model(call, model);
    free(call->path);
    free(call->model);
    call->path = path;
    call->model = copy_text(model);
    if (json_get(call->request, "model"))
        json_set_text(call->request, "model", model);
}

static bool is_reasoning(const cJSON *node) {
    return is_one_of(json_text(node, "type", ""),
                     ARGV("thinking", "redacted_thinking", "reasoning", "thought")) ||
           json_get(node, "reasoningContent") ||
           (node->string && same_text(node->string, "reasoning_details"));
}

/* With `learns`, it becomes one of those. */
static bool is_refused(Map *refused, const cJSON *node, bool learns) {
    AUTO_BUFFER text = {};
    json_print(&text, node);
    Digest digest = digest_of(text.data, text.length);
    return (learns ? map_add(refused, digest.hex, sizeof digest.hex)
                   : map_find(refused, digest.hex, sizeof digest.hex)) != MAP_ABSENT;
}

static void drop_reasoning(Map *refused, cJSON *parent, bool learns) {
    bool follows_dropped = false;
    for (cJSON *node = parent ? parent->child : nullptr, *next; node; node = next) {
        const cJSON *signature = json_get(node, "thoughtSignature");
        next = node->next;
        /* With its id, an item of OpenAI's asks for the reasoning that came before it. */
        follows_dropped &= !type_ends_with(node, "_output");
        if (follows_dropped && !is_reasoning(node))
            cJSON_DeleteItemFromObjectCaseSensitive(node, "id");
        if (is_reasoning(node) && is_refused(refused, node, learns)) {
            follows_dropped = member_is(node, "type", "reasoning");
            cJSON_Delete(cJSON_DetachItemViaPointer(parent, node));
        } else if (signature && is_refused(refused, signature, learns)) {
            /* Gemini needs one beside each call, and takes this for a call that it did not make. */
            json_set_text(node, "thoughtSignature", "skip_thought_signature_validator");
        } else if (!node->string || is_one_of(node->string, ARGV("content", "parts"))) {
            drop_reasoning(refused, node, learns);
        }
    }
}

static void edit_history(ModelCall *call, bool learns) {
    Map *refused = &call->connection->endpoint->edits.refused_reasoning;
    if (learns || refused->count)
        drop_reasoning(refused, history_of(call), learns);
    insert_sayings(call);
    buffer_resize(&call->body, 0);
    json_print(&call->body, call->request);
}

void edits_apply(ModelCall *call) {
    const Edits *edits = &call->connection->endpoint->edits;
    if (call->client.fd < 0 || !call->request || (!edits->own_model && !edits->count))
        return;
    const cJSON *history = history_of(call);
    call->asked = cJSON_CreateObject();
    json_set_text(call->asked, "path", call->path);
    json_set_text(call->asked, "model", call->model);
    json_set_number(call->asked, "items", cJSON_GetArraySize(history));
    change_model(call);
    if (!member_is(call->asked, "model", call->model))
        call->own_history = cJSON_Duplicate(history, true);
    edit_history(call, false);
}

bool edits_withdraw_reasoning(ModelCall *call) {
    Edits *edits = &call->connection->endpoint->edits;
    if (!call->own_history || call->failure != FAILURE_BAD_REQUEST || !*call->error.text ||
        call->responded)
        return false;
    size_t before = edits->refused_reasoning.count;
    json_set(call->request, call->dialect->history, call->own_history);
    call->own_history = nullptr;
    cJSON_DeleteItemFromObjectCaseSensitive(call->asked, "inserted");
    cJSON_DeleteItemFromObjectCaseSensitive(call->asked, "joined");
    edit_history(call, true);
    if (edits->refused_reasoning.count == before)
        return false;
    connection_report_friction(call->connection,
                               "the branch's model refused the earlier model's reasoning, so that "
                               "was left out");
    return true;
}

void edits_free(Edits *edits) {
    for (size_t i = 0; i < edits->count; i++)
        free(edits->sayings[i].text);
    free(edits->sayings);
    free(edits->own_model);
    map_free(&edits->refused_reasoning);
}
