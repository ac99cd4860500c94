#include "run/lock.h"

#include "results/format_1.h"
#include "store/text_layers.h"

bool lock_check(const cJSON *recorded, Error *error) {
    double format = json_number(json_get(recorded, "lock"), "format", 0);
    if (format > LOCK_FORMAT)
        return fail(error, "the run's lock has format %g, which needs a newer trialbox", format);
    return (format == LOCK_FORMAT && digest_parse(lock_id(recorded), &(Digest){})) ||
           fail(error, "the run's run.json has no sound lock");
}

bool lock_layers(const cJSON *recorded, Strings *layers, Error *error) {
    if (!lock_check(recorded, error))
        return false;
    JSON_EACH (layer, json_get(json_get(recorded, "lock"), "layers")) {
        if (!cJSON_IsString(layer) || !digest_parse(layer->valuestring, &(Digest){}))
            return fail(error, "the run's lock names a layer by something that is no digest");
        strings_add(layers, layer->valuestring);
    }
    return true;
}

const char *lock_id(const cJSON *recorded) {
    return json_text(json_get(recorded, "lock"), "id", "");
}

/* Each machine makes the layer of the system base from its own /etc. */
static cJSON *list_layers(const Plan *plan) {
    AUTO_STRINGS used = {};
    cJSON *layers = cJSON_CreateArray();
    store_list_used(&plan->store, &used);
    text_layers_list_kept(&plan->store, &used);
    strings_sort(&used);
    for (size_t i = 0; i < used.count; i++)
        if (!same_text(used.items[i], plan->system_layer.hex) &&
            (!i || !same_text(used.items[i], used.items[i - 1])))
            cJSON_AddItemToArray(layers, cJSON_CreateString(used.items[i]));
    return layers;
}

static cJSON *list_cache_entries(const Plan *plan) {
    cJSON *cache_keys = store_cache_entries(&plan->store);
    for (cJSON *cache_key = cache_keys->child, *next; cache_key; cache_key = next) {
        next = cache_key->next;
        if (same_text(cache_key->valuestring, plan->system_layer.hex))
            cJSON_Delete(cJSON_DetachItemViaPointer(cache_keys, cache_key));
    }
    return cache_keys;
}

void lock_write(const Plan *plan, cJSON *recorded) {
    cJSON *lock = json_get(recorded, "lock");
    lock = lock ? lock : json_set(recorded, "lock", cJSON_CreateObject());
    json_set_number(lock, "format", LOCK_FORMAT);
    json_set_text(lock, "id", plan->id.hex);
    json_set(lock, "layers", list_layers(plan));
    json_set(lock, "recipes", list_cache_entries(plan));
    cJSON *defaults = json_set(lock, "defaults", cJSON_CreateObject());
    for (Resource resource = MEMORY; resource < RESOURCE_COUNT; resource++)
        json_set_number(defaults, resource_names[resource], (double)plan->defaults.of[resource]);
    json_set(recorded, "pins", map_to_json(&plan->pins));
    cJSON_DeleteItemFromObjectCaseSensitive(recorded, OLD_PLAN_PIN);
    if (!plan->drift.count)
        return;
    cJSON *drift = json_list_at(lock, "drift"), *label = json_get(recorded, "label");
    for (size_t i = 0; i < plan->drift.count; i++)
        json_append_once(drift, plan->drift.items[i]);
    if (label)
        json_set_text(label, "reproducible", "it went on after drift");
}

bool lock_is_current(const Plan *plan, const cJSON *recorded) {
    AUTO_JSON *layers = list_layers(plan);
    return !plan->drift.count &&
           cJSON_Compare(layers, json_get(json_get(recorded, "lock"), "layers"), true);
}
