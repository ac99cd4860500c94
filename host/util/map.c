#include "util/map.h"

#include <search.h>

typedef struct {
    char *name, *value;
} Pin;

static int compare_pins(const void *left, const void *right) {
    return strcmp(((const Pin *)left)->name, ((const Pin *)right)->name);
}

static Pin *find(const Pins *pins, const char *name) {
    Pin **found = tfind(&(Pin){.name = (char *)name}, &pins->tree, compare_pins);
    return found ? *found : NULL;
}

const char *pins_get(const Pins *pins, const char *name) {
    const Pin *pin = find(pins, name);
    return pin ? pin->value : NULL;
}

void pins_set(Pins *pins, const char *name, const char *value) {
    Pin *pin = find(pins, name);
    if (!pin) {
        pin = allocate(1, sizeof *pin);
        pin->name = copy_text(name);
        tsearch(pin, &pins->tree, compare_pins);
    }
    AUTO_FREE char *earlier = pin->value;
    pin->value = copy_text(value);
}

void pins_load(Pins *pins, const cJSON *object, const char *prefix) {
    JSON_EACH (member, object)
        if (member->string && cJSON_IsString(member) && starts_with(member->string, prefix))
            pins_set(pins, member->string, member->valuestring);
}

static void add_member(const void *node, VISIT visit, void *object) {
    const Pin *pin = *(Pin *const *)node;
    if (visit == postorder || visit == leaf)
        cJSON_AddStringToObject(object, pin->name, pin->value);
}

cJSON *pins_to_json(const Pins *pins) {
    cJSON *object = cJSON_CreateObject();
    twalk_r(pins->tree, add_member, object);
    return object;
}

static void free_pin(void *pin) {
    free(((Pin *)pin)->name);
    free(((Pin *)pin)->value);
    free(pin);
}

void pins_free(Pins *pins) {
    tdestroy(pins->tree, free_pin);
    pins->tree = NULL;
}
