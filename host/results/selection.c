#include "results/selection.h"

#include "base/text.h"

const char *const SELECTION_KEYS[BY_COUNT] = {"task",      "agent",  "model",
                                              "treatment", "status", "tag"};

static void add_known(Names *known, const cJSON *value) {
    if (value && cJSON_IsString(value))
        names_add(known, value->valuestring);
}

static void list_known(Names *known, const cJSON *plan, SelectionKey key) {
    for (Status status = 0; key == BY_STATUS && status < STATUS_COUNT; status++)
        names_add(known, STATUS_NAMES[status]);
    JSON_EACH (item, json_get(plan, key == BY_TASK || key == BY_TAG ? "tasks" : "arms")) {
        add_known(known, json_get(item, key == BY_TASK ? "id" : SELECTION_KEYS[key]));
        JSON_EACH (tag, key == BY_TAG ? json_get(item, "tags") : NULL)
            add_known(known, tag);
    }
}

static void find_tagged_tasks(Selection *selection, const cJSON *plan) {
    JSON_EACH (task, json_get(plan, "tasks"))
        JSON_EACH (tag, json_get(task, "tags"))
            if (cJSON_IsString(tag) &&
                names_find(&selection->wanted[BY_TAG], tag->valuestring) != NAME_ABSENT)
                add_known(&selection->tagged_tasks, json_get(task, "id"));
}

bool selection_add(Selection *selection, const cJSON *plan, SelectionKey key, const Strings *values,
                   Error *error) {
    AUTO_NAMES known = {0};
    if (!values->count)
        return true;
    list_known(&known, plan, key);
    for (size_t i = 0; i < values->count; i++) {
        Suggestion suggestion = {.word = values->items[i]};
        if (names_find(&known, suggestion.word) == NAME_ABSENT) {
            for (size_t j = 0; j < known.count; j++)
                suggestion_consider(&suggestion, names_text(&known, j));
            return fail(error, "the run has no %s \"%s\"%s", SELECTION_KEYS[key], suggestion.word,
                        suggestion_phrase(&suggestion).text);
        }
        names_add(&selection->wanted[key], suggestion.word);
    }
    if (key == BY_TAG)
        find_tagged_tasks(selection, plan);
    return true;
}

bool selection_keeps(const Selection *selection, const cJSON *row) {
    for (SelectionKey key = 0; key < BY_COUNT; key++) {
        if (!selection->wanted[key].count)
            continue;
        const Names *wanted = key == BY_TAG ? &selection->tagged_tasks : &selection->wanted[key];
        const char *value = json_text(row, SELECTION_KEYS[key == BY_TAG ? BY_TASK : key], NULL);
        if (!value || names_find(wanted, value) == NAME_ABSENT)
            return false;
    }
    return true;
}

void selection_free(Selection *selection) {
    for (SelectionKey key = 0; key < BY_COUNT; key++)
        names_free(&selection->wanted[key]);
    names_free(&selection->tagged_tasks);
}
