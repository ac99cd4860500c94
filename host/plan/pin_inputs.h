/* Makes layers of repos and fixtures, and notes in the plan's pins what each was. */
#pragma once

#include "plan/plan.h"

/* Where a list of inputs goes. */
typedef struct {
    Plan *plan;
    Rootfs *rootfs;
    const char *anchor; /* where a relative `at` starts */
    const char *role;   /* "" for what a trial starts with; else a prefix for the pins' names */
    Layers *layers;     /* gets the new ones */
} InputPlace;

bool pin_inputs(const InputPlace *place, const cJSON *inputs, Error *error);
/* Only looks whether each fixture and each repo's commit can be found, and pins nothing. `seen`
 * lasts from one call to the next. */
bool survey_inputs(Plan *plan, const cJSON *inputs, StringMap *seen, Error *error);
