/* What a run's inputs were when it began: names to commits and digests. A new run fills it in; a
 * resumed run starts from the recorded one, and so gets the same inputs. */
#pragma once

#include "util/json.h"

typedef struct {
    void *tree;
} Pins;

const char *pins_get(const Pins *pins, const char *name);
void pins_set(Pins *pins, const char *name, const char *value);
/* Adds the members of an object whose names start with `prefix`. */
void pins_load(Pins *pins, const cJSON *object, const char *prefix);
cJSON *pins_to_json(const Pins *pins); /* sorted by name */
void pins_free(Pins *pins);
