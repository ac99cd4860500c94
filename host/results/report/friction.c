#include "results/report/friction.h"

#include "util/text.h"

#include <ctype.h>

#define TEXT_MAX 300
#define GROUPS_LISTED 50
#define EXAMPLES_LISTED 20

static size_t find_group(Dataset *dataset, const char *text) {
    char key[TEXT_MAX + 1];
    size_t length = 0, kept = utf8_whole_length(text, strnlen(text, TEXT_MAX));
    for (size_t i = 0; i < kept; i++) {
        int c = (unsigned char)text[i];
        c = isdigit(c) ? '0' : isspace(c) ? ' ' : tolower(c);
        if (!length || key[length - 1] != c || (c != '0' && c != ' '))
            key[length++] = (char)c;
    }
    size_t group = map_add(&dataset->friction_keys, key, length);
    if (group == dataset->friction_texts.count)
        strings_take(&dataset->friction_texts,
                     format_text("%.*s%s", (int)kept, text, text[kept] ? "…" : ""));
    return group;
}

static int compare_events(const void *left, const void *right) {
    const FrictionEvent *a = left, *b = right;
    if (a->group != b->group)
        return a->group > b->group ? 1 : -1;
    return (a->step > b->step) - (a->step < b->step);
}

bool friction_add(Dataset *dataset, size_t trial, const cJSON *row) {
    const cJSON *texts = json_get(row, "friction");
    const cJSON *step = json_first(texts) ? json_first(json_get(row, "friction_steps")) : nullptr;
    size_t first = dataset->friction_event_count;
    JSON_EACH (text, texts) {
        size_t number = step && step->valueint > 0 ? (size_t)step->valueint : 0;
        if (cJSON_IsString(text))
            *APPEND(dataset->friction_events, dataset->friction_event_count) =
                (FrictionEvent){find_group(dataset, text->valuestring), trial, number};
        step = step ? step->next : nullptr;
    }
    if (dataset->friction_event_count == first)
        return false;
    qsort(dataset->friction_events + first, dataset->friction_event_count - first,
          sizeof(FrictionEvent), compare_events);
    size_t last = first;
    for (size_t i = first; i < dataset->friction_event_count; i++)
        if (dataset->friction_events[i].group != dataset->friction_events[last].group)
            dataset->friction_events[++last] = dataset->friction_events[i];
    dataset->friction_event_count = last + 1;
    return true;
}

static cJSON *describe_group(const Dataset *dataset, size_t group) {
    AUTO_FREE int *by_arm = allocate(dataset->arm_count, sizeof(int));
    cJSON *json = cJSON_CreateObject(), *examples = cJSON_CreateArray();
    size_t trials = 0, statuses[STATUS_COUNT] = {};
    for (size_t i = 0; i < dataset->friction_event_count; i++) {
        if (dataset->friction_events[i].group != group)
            continue;
        const DatasetTrial *trial = &dataset->trials[dataset->friction_events[i].trial];
        by_arm[trial->arm]++;
        statuses[trial->status]++;
        if (trials++ >= EXAMPLES_LISTED)
            continue;
        AUTO_FREE char *id = dataset_trial_id(dataset, trial);
        cJSON *example = cJSON_CreateObject();
        json_set_text(example, "id", id);
        json_set_number(example, "arm", (double)trial->arm);
        json_set_number(example, "step", (double)dataset->friction_events[i].step);
        cJSON_AddItemToArray(examples, example);
    }
    json_set_text(json, "text", dataset->friction_texts.items[group]);
    json_set_number(json, "trials", (double)trials);
    json_set_number(json, "passed", (double)statuses[STATUS_PASSED]);
    json_set_number(json, "failed", (double)statuses[STATUS_FAILED]);
    json_set(json, "by_arm", cJSON_CreateIntArray(by_arm, (int)dataset->arm_count));
    json_set(json, "examples", examples);
    return json;
}

cJSON *friction_rank(const Dataset *dataset) {
    size_t groups = dataset->friction_texts.count;
    AUTO_FREE size_t *trials = allocate(groups + 1, sizeof(size_t));
    cJSON *list = cJSON_CreateArray();
    for (size_t i = 0; i < dataset->friction_event_count; i++)
        trials[dataset->friction_events[i].group]++;
    for (size_t rank = 0; rank < smaller(groups, GROUPS_LISTED); rank++) {
        size_t best = 0;
        for (size_t group = 1; group < groups; group++)
            best = trials[group] > trials[best] ? group : best;
        trials[best] = 0;
        cJSON_AddItemToArray(list, describe_group(dataset, best));
    }
    return list;
}
