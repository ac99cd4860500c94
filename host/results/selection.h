/* Choosing some of a run's rows. A row must match one value of each key that has any. */
#pragma once

#include "results/names.h"
#include "results/results.h"

typedef enum {
    BY_TASK,
    BY_AGENT,
    BY_MODEL,
    BY_TREATMENT,
    BY_STATUS,
    BY_TAG,
    BY_COUNT
} SelectionKey;

extern const char *const SELECTION_KEYS[BY_COUNT];

typedef struct {
    Names wanted[BY_COUNT];
    Names tagged_tasks;
} Selection;

/* Once for each key. A value that the plan does not know is an error. */
bool selection_add(Selection *selection, const cJSON *plan, SelectionKey key, const Strings *values,
                   Error *error);
bool selection_keeps(const Selection *selection, const cJSON *row);
void selection_free(Selection *selection);
