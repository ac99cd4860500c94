/* A run's lock (docs/pins.md): the keys `lock` and `pins` of its run.json, which is `recorded`
 * here. */
#pragma once

#include "plan/plan.h"

#define LOCK_FORMAT 1

/* Fails for a run with no lock, or with one of a format that we do not know. */
bool lock_check(const cJSON *recorded, Error *error);
/* The layers with which the run can be opened again in any store. */
bool lock_layers(const cJSON *recorded, Strings *layers, Error *error);
/* Tells the run from all others, wherever its folder is. "" if it has none. */
const char *lock_id(const cJSON *recorded);

/* Sets the lock and the pins to those of a pinned plan. If that has drifted, the lock lists how,
 * and the run loses the label `reproducible`. */
void lock_write(const Plan *plan, cJSON *recorded);
/* Whether a resumed plan has not drifted, and needs the layers that the lock lists. */
bool lock_is_current(const Plan *plan, const cJSON *recorded);
