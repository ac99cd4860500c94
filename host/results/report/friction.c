#include "results/report/friction.h"

#include "util/text.h"

#include <ctype.h>

#define TEXT_MAX 300

static size_t find_group(Study *study, const char *text) {
    char key[TEXT_MAX + 1];
    size_t length = 0, kept = utf8_whole_length(text, strnlen(text, TEXT_MAX));
    for (size_t i = 0; i < kept; i++) {
        int c = (unsigned char)text[i];
        c = isdigit(c) ? '0' : isspace(c) ? ' ' : tolower(c);
        if (!length || key[length - 1] != c || (c != '0' && c != ' '))
            key[length++] = (char)c;
    }
    size_t group = names_add_bytes(&study->friction_keys, key, length);
    if (group == study->friction_texts.count)
        strings_take(&study->friction_texts,
                     format_text("%.*s%s", (int)kept, text, text[kept] ? "…" : ""));
    return group;
}

static int compare_marks(const void *left, const void *right) {
    const Mark *a = left, *b = right;
    if (a->group != b->group)
        return a->group > b->group ? 1 : -1;
    return (a->step > b->step) - (a->step < b->step);
}

bool friction_add(Study *study, size_t trial, const cJSON *row) {
    const cJSON *step = json_first(json_get(row, "friction_steps"));
    size_t first = study->mark_count;
    JSON_EACH (text, json_get(row, "friction")) {
        size_t number = step && step->valueint > 0 ? (size_t)step->valueint : 0;
        if (cJSON_IsString(text))
            *APPEND(study->marks, study->mark_count) =
                (Mark){find_group(study, text->valuestring), trial, number};
        step = step ? step->next : NULL;
    }
    if (study->mark_count == first)
        return false;
    qsort(study->marks + first, study->mark_count - first, sizeof(Mark), compare_marks);
    size_t last = first;
    for (size_t i = first; i < study->mark_count; i++)
        if (study->marks[i].group != study->marks[last].group)
            study->marks[++last] = study->marks[i];
    study->mark_count = last + 1;
    return true;
}

static cJSON *describe_group(const Study *study, size_t group, size_t examples_max) {
    AUTO_FREE int *by_arm = allocate(study->arm_count, sizeof(int));
    cJSON *json = cJSON_CreateObject(), *examples = cJSON_CreateArray();
    size_t trials = 0, statuses[STATUS_COUNT] = {0};
    for (size_t i = 0; i < study->mark_count; i++) {
        if (study->marks[i].group != group)
            continue;
        const Trial *trial = &study->trials[study->marks[i].trial];
        by_arm[trial->arm]++;
        statuses[trial->status]++;
        if (trials++ >= examples_max)
            continue;
        AUTO_FREE char *id = study_trial_id(study, trial);
        cJSON *example = cJSON_CreateObject();
        json_set_text(example, "id", id);
        json_set_number(example, "arm", (double)trial->arm);
        json_set_number(example, "step", (double)study->marks[i].step);
        cJSON_AddItemToArray(examples, example);
    }
    json_set_text(json, "text", study->friction_texts.items[group]);
    json_set_number(json, "trials", (double)trials);
    json_set_number(json, "passed", (double)statuses[STATUS_PASSED]);
    json_set_number(json, "failed", (double)statuses[STATUS_FAILED]);
    json_set(json, "by_arm", cJSON_CreateIntArray(by_arm, (int)study->arm_count));
    json_set(json, "examples", examples);
    return json;
}

cJSON *friction_rank(const Study *study, size_t examples_max) {
    size_t groups = study->friction_texts.count;
    AUTO_FREE size_t *trials = allocate(groups + 1, sizeof(size_t));
    cJSON *list = cJSON_CreateArray();
    for (size_t i = 0; i < study->mark_count; i++)
        trials[study->marks[i].group]++;
    for (size_t rank = 0; rank < smaller(groups, FRICTION_GROUPS_LISTED); rank++) {
        size_t best = 0;
        for (size_t group = 1; group < groups; group++)
            best = trials[group] > trials[best] ? group : best;
        trials[best] = 0;
        cJSON_AddItemToArray(list, describe_group(study, best, examples_max));
    }
    return list;
}
