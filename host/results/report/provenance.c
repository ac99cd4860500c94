/* Where a run's figures came from, and how two runs differ in that. */
#include "results/report/summary.h"

cJSON *summary_run(const Results *run) {
    static const char *const keys[] = {"name",    "file",   "created", "trialbox",
                                       "repeats", "limits", "label",   "pins"};
    cJSON *json = cJSON_CreateObject();
    json_set_number(json, "finished", (double)run->finished);
    json_set_number(json, "total", (double)run->total);
    for (size_t i = 0; i < LENGTH(keys); i++) {
        const cJSON *value = json_get(run->plan, keys[i]);
        json_set(json, keys[i], value ? cJSON_Duplicate(value, true) : cJSON_CreateNull());
    }
    return json;
}

typedef struct {
    const cJSON *values[2];
} RunProperty;

typedef struct {
    Map names;
    RunProperty *items;
    size_t count;
} RunProperties;

static void add_property(RunProperties *properties, size_t run, const char *prefix,
                         const cJSON *value) {
    if (!value || !value->string)
        return;
    AUTO_FREE char *name = format_text("%s%s", prefix, value->string);
    size_t number = map_add(&properties->names, name, strlen(name));
    RunProperty *property = number < properties->count
                                ? &properties->items[number]
                                : APPEND(properties->items, properties->count);
    property->values[run] = value;
}

static void add_difference(cJSON *list, const char *name, const cJSON *a, const cJSON *b) {
    cJSON *json = cJSON_CreateObject();
    json_set_text(json, "name", name);
    json_set(json, "a", a ? cJSON_Duplicate(a, true) : cJSON_CreateNull());
    json_set(json, "b", b ? cJSON_Duplicate(b, true) : cJSON_CreateNull());
    cJSON_AddItemToArray(list, json);
}

static void add_unshared_tasks(cJSON *list, const Dataset *dataset) {
    double by_runs[4] = {0};
    for (size_t i = 0; i < dataset->task_count; i++)
        by_runs[dataset->tasks[i].runs]++;
    AUTO_JSON *a = cJSON_CreateNumber(by_runs[1]);
    AUTO_JSON *b = cJSON_CreateNumber(by_runs[2]);
    if (by_runs[1] || by_runs[2])
        add_difference(list, "tasks that the other lacks", a, b);
}

cJSON *summary_differences(const Dataset *dataset) {
    RunProperties properties = {0};
    cJSON *list = cJSON_CreateArray();
    for (size_t run = 0; run < dataset->run_count; run++) {
        const cJSON *plan = dataset->runs[run].plan;
        JSON_EACH (pin, json_get(plan, "pins"))
            add_property(&properties, run, "", pin);
        JSON_EACH (limit, json_get(plan, "limits"))
            add_property(&properties, run, "limits.", limit);
        add_property(&properties, run, "", json_get(plan, "trialbox"));
        add_property(&properties, run, "", json_get(plan, "repeats"));
    }
    for (size_t i = 0; i < properties.count; i++) {
        const cJSON *const *values = properties.items[i].values;
        if (!cJSON_Compare(values[0], values[1], true))
            add_difference(list, map_key(&properties.names, i), values[0], values[1]);
    }
    add_unshared_tasks(list, dataset);
    map_free(&properties.names);
    free(properties.items);
    return list;
}
