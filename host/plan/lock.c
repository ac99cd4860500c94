#include "plan/lock.h"

#define DRIFT_SHOWN 12

bool lock_check(const cJSON *recorded, Error *error) {
    double format = json_number(json_get(recorded, "lock"), "format", 0);
    if (format > LOCK_FORMAT)
        return fail(error, "the run's lock has format %g, which needs a newer trialbox", format);
    return (format == LOCK_FORMAT && digest_parse(lock_id(recorded), &(Digest){0})) ||
           fail(error, "the run's run.json has no sound lock");
}

bool lock_layers(const cJSON *recorded, Strings *layers, Error *error) {
    if (!lock_check(recorded, error))
        return false;
    JSON_EACH (layer, json_get(json_get(recorded, "lock"), "layers")) {
        if (!cJSON_IsString(layer) || !digest_parse(layer->valuestring, &(Digest){0}))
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
    AUTO_STRINGS used = {0};
    cJSON *layers = cJSON_CreateArray();
    store_list_used(&plan->store, &used);
    for (size_t i = 0; i < used.count; i++)
        if (!same_text(used.items[i], plan->system_layer.hex))
            cJSON_AddItemToArray(layers, cJSON_CreateString(used.items[i]));
    return layers;
}

static cJSON *list_recipes(const Plan *plan) {
    cJSON *recipes = store_recipes(&plan->store);
    for (cJSON *recipe = recipes->child, *next; recipe; recipe = next) {
        next = recipe->next;
        if (same_text(recipe->valuestring, plan->system_layer.hex))
            cJSON_Delete(cJSON_DetachItemViaPointer(recipes, recipe));
    }
    return recipes;
}

void lock_write(const Plan *plan, cJSON *recorded) {
    cJSON *lock = json_get(recorded, "lock");
    lock = lock ? lock : json_set(recorded, "lock", cJSON_CreateObject());
    json_set_number(lock, "format", LOCK_FORMAT);
    json_set_text(lock, "id", plan->id.hex);
    json_set(lock, "layers", list_layers(plan));
    json_set(lock, "recipes", list_recipes(plan));
    cJSON *defaults = json_set(lock, "defaults", cJSON_CreateObject());
    for (Resource resource = MEMORY; resource < RESOURCE_COUNT; resource++)
        json_set_number(defaults, resource_names[resource], (double)plan->defaults.of[resource]);
    json_set(recorded, "pins", map_to_json(&plan->pins));
    lock_note_drift(plan, recorded);
}

bool lock_update(const Plan *plan, cJSON *recorded) {
    AUTO_JSON *layers = list_layers(plan);
    if (!plan->drift.count &&
        cJSON_Compare(layers, json_get(json_get(recorded, "lock"), "layers"), true))
        return false;
    lock_write(plan, recorded);
    return true;
}

void lock_note_drift(const Plan *plan, cJSON *recorded) {
    cJSON *lock = json_get(recorded, "lock"), *label = json_get(recorded, "label");
    if (!plan->drift.count || !lock)
        return;
    cJSON *drift = json_get(lock, "drift");
    drift = cJSON_IsArray(drift) ? drift : json_set(lock, "drift", cJSON_CreateArray());
    for (size_t i = 0; i < plan->drift.count; i++)
        cJSON_AddItemToArray(drift, cJSON_CreateString(plan->drift.items[i]));
    if (label)
        json_set_text(label, "reproducible", "it went on after drift");
}

void plan_hold(Plan *plan, const char *name, const char *value) {
    map_set(&plan->pins, name, value);
}

/* What follows the prefix in a pin's name goes into the words. One with no words is only recorded.
 * The last are digests of the others, and say something only when none of those has moved. */
static const struct {
    const char *prefix, *words;
    bool derived;
} kinds[] = {
    {"kernel", NULL, false},
    {"policy", NULL, false},
    {"location", NULL, false},
    {"start", NULL, false},
    {"system", "the server's own software, which is the `system` base, has changed%s", false},
    {"shared:", "the shared folder %s has changed", false},
    {"plugin:", "the built-in plugin %s has changed", false},
    {"limit:", "the %s limit has changed", false},
    {"source:", "%s has changed, and the run's copy of it is lost", false},
    {"plan",
     "the experiment now gives other trials%s; does it depend on the time, a variable, or a "
     "file that it opens itself?",
     true},
    {"", "%s has changed, and your store no longer has the old one", false},
};

/* A fixture's pin is named "fixture:PATH at PLACE #DIGEST". */
static char *shown_name(const char *name) {
    const char *end = strstr(name, " #");
    char *shown = format_text("%.*s", (int)(end ? end - name : (ptrdiff_t)strlen(name)), name);
    char *colon = strchr(shown, ':');
    if (colon)
        *colon = ' ';
    return shown;
}

static void find_drift(Plan *plan, bool derived) {
    JSON_EACH (pin, plan->recorded_pins) {
        const char *now = map_get(&plan->pins, pin->string);
        size_t i = 0;
        while (!starts_with(pin->string, kinds[i].prefix))
            i++;
        if (!kinds[i].words || kinds[i].derived != derived || !now ||
            same_text(now, pin->valuestring))
            continue;
        AUTO_FREE char *name = *kinds[i].prefix ? copy_text(pin->string + strlen(kinds[i].prefix))
                                                : shown_name(pin->string);
        AUTO_FREE char *words = format_text(kinds[i].words, name);
        int shown = digest_parse(now, &(Digest){0}) ? 12 : 80;
        strings_take(&plan->drift, format_text("%s (was %.*s, is %.*s)", words, shown,
                                               pin->valuestring, shown, now));
    }
}

bool plan_check_drift(Plan *plan, Error *error) {
    find_drift(plan, false);
    if (!plan->drift.count)
        find_drift(plan, true);
    for (size_t i = 0; plan->allow_drift && i < plan->drift.count; i++)
        strings_take(&plan->notices, format_text("going on after drift: %s", plan->drift.items[i]));
    if (!plan->drift.count || plan->allow_drift)
        return true;
    AUTO_BUFFER list = {0};
    for (size_t i = 0; i < smaller(plan->drift.count, DRIFT_SHOWN); i++)
        buffer_printf(&list, "\n  %s", plan->drift.items[i]);
    if (plan->drift.count > DRIFT_SHOWN)
        buffer_printf(&list, "\n  and %zu more", plan->drift.count - DRIFT_SHOWN);
    return fail(error,
                "this has drifted since the run began (--allow-drift goes on, and drops "
                "the label):%s",
                list.data);
}
