/* What a run's inputs were when it began: names to commits and digests. A new run fills it in; a
 * resumed run starts from the recorded one, and so gets the same inputs. */
#pragma once

#include "util/json.h"

typedef struct {
    void *tree;
} StringMap;

const char *map_get(const StringMap *pins, const char *name);
void map_set(StringMap *pins, const char *name, const char *value);
/* Adds the members of an object whose names start with `prefix`. */
void map_load(StringMap *pins, const cJSON *object, const char *prefix);
cJSON *map_to_json(const StringMap *pins); /* sorted by name */
void map_free(StringMap *pins);
