#include "results/selection.h"

#include "util/text.h"

const char *const SELECTION_KEYS[BY_COUNT] = {"task",      "agent",  "model",
                                              "treatment", "status", "tag"};

static void add_known(StringMap *known, const cJSON *value) {
    if (value && cJSON_IsString(value))
        map_set(known, value->valuestring, "");
}

static void list_known(StringMap *known, const cJSON *plan, SelectionKey key) {
    for (Status status = 0; key == BY_STATUS && status < STATUS_COUNT; status++)
        map_set(known, STATUS_NAMES[status], "");
    JSON_EACH (item, json_get(plan, key == BY_TASK || key == BY_TAG ? "tasks" : "arms")) {
        add_known(known, json_get(item, key == BY_TASK ? "id" : SELECTION_KEYS[key]));
        JSON_EACH (tag, key == BY_TAG ? json_get(item, "tags") : nullptr)
            add_known(known, tag);
    }
}

static void find_tagged_tasks(Selection *selection, const cJSON *plan) {
    JSON_EACH (task, json_get(plan, "tasks"))
        JSON_EACH (tag, json_get(task, "tags"))
            if (cJSON_IsString(tag) && map_get(&selection->wanted[BY_TAG], tag->valuestring))
                add_known(&selection->tagged_tasks, json_get(task, "id"));
}

static bool prepare_key(Selection *selection, const cJSON *const plans[2], SelectionKey key,
                        Error *error) {
    const Strings *values = &selection->asked[key];
    AUTO_MAP known = {};
    if (!values->count)
        return true;
    selection->narrows = true;
    list_known(&known, plans[0], key);
    list_known(&known, plans[1], key);
    for (size_t i = 0; i < values->count; i++) {
        Suggestion suggestion = {.word = values->items[i]};
        if (!map_get(&known, suggestion.word)) {
            for (size_t j = 0; j < known.count; j++)
                suggestion_consider(&suggestion, map_key(&known, j));
            return fail(error, "the run has no %s \"%s\"%s", SELECTION_KEYS[key], suggestion.word,
                        suggestion_phrase(&suggestion).text);
        }
        map_set(&selection->wanted[key], suggestion.word, "");
    }
    for (size_t i = 0; key == BY_TAG && i < 2; i++)
        find_tagged_tasks(selection, plans[i]);
    return true;
}

bool selection_prepare(Selection *selection, const cJSON *const plans[2], Error *error) {
    for (SelectionKey key = 0; key < BY_COUNT; key++)
        if (!prepare_key(selection, plans, key, error))
            return false;
    return true;
}

static bool keeps_value(const Selection *selection, SelectionKey key, const char *value) {
    const StringMap *wanted = key == BY_TAG ? &selection->tagged_tasks : &selection->wanted[key];
    return !selection->wanted[key].count || (value && map_get(wanted, value));
}

bool selection_keeps_task(const Selection *selection, const char *id) {
    return keeps_value(selection, BY_TASK, id) && keeps_value(selection, BY_TAG, id);
}

bool selection_keeps_arm(const Selection *selection, const cJSON *arm) {
    for (SelectionKey key = BY_AGENT; key <= BY_TREATMENT; key++)
        if (!keeps_value(selection, key, json_text(arm, SELECTION_KEYS[key], nullptr)))
            return false;
    return true;
}

bool selection_keeps(const Selection *selection, const cJSON *row) {
    if (!selection->narrows)
        return true;
    return selection_keeps_task(selection, json_text(row, "task", nullptr)) &&
           selection_keeps_arm(selection, row) &&
           keeps_value(selection, BY_STATUS, json_text(row, "status", nullptr));
}

void selection_free(Selection *selection) {
    for (SelectionKey key = 0; key < BY_COUNT; key++)
        map_free(&selection->wanted[key]);
    map_free(&selection->tagged_tasks);
}
