#include "util/map.h"

#include <search.h>

typedef struct {
    char *name, *value;
} Pin;

static int compare_pins(const void *left, const void *right) {
    return strcmp(((const Pin *)left)->name, ((const Pin *)right)->name);
}

static Pin *find(const StringMap *pins, const char *name) {
    Pin **found = tfind(&(Pin){.name = (char *)name}, &pins->tree, compare_pins);
    return found ? *found : NULL;
}

const char *map_get(const StringMap *pins, const char *name) {
    const Pin *pin = find(pins, name);
    return pin ? pin->value : NULL;
}

void map_set(StringMap *pins, const char *name, const char *value) {
    Pin *pin = find(pins, name);
    if (!pin) {
        pin = allocate(1, sizeof *pin);
        pin->name = copy_text(name);
        tsearch(pin, &pins->tree, compare_pins);
    }
    AUTO_FREE char *earlier = pin->value;
    pin->value = copy_text(value);
}

void map_load(StringMap *pins, const cJSON *object, const char *prefix) {
    JSON_EACH (member, object)
        if (member->string && cJSON_IsString(member) && starts_with(member->string, prefix))
            map_set(pins, member->string, member->valuestring);
}

static void add_member(const void *node, VISIT visit, void *object) {
    const Pin *pin = *(Pin *const *)node;
    if (visit == postorder || visit == leaf)
        cJSON_AddStringToObject(object, pin->name, pin->value);
}

cJSON *map_to_json(const StringMap *pins) {
    cJSON *object = cJSON_CreateObject();
    twalk_r(pins->tree, add_member, object);
    return object;
}

static void free_pin(void *pin) {
    free(((Pin *)pin)->name);
    free(((Pin *)pin)->value);
    free(pin);
}

void map_free(StringMap *pins) {
    tdestroy(pins->tree, free_pin);
    pins->tree = NULL;
}
