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

/* Sets the lock and the pins to those of a pinned plan, and notes its drift. */
void lock_write(const Plan *plan, cJSON *recorded);
/* The same for a run that is resumed, if it has drifted or needs other layers. Returns whether so.
 */
bool lock_update(const Plan *plan, cJSON *recorded);
/* Adds the plan's drift, if it has any, to the lock, and drops the label `reproducible`. */
void lock_note_drift(const Plan *plan, cJSON *recorded);

/* Sets a pin. On a reopened plan, another value than the recorded one is drift. */
void plan_hold(Plan *plan, const char *name, const char *value);
/* Fills in the plan's drift, and fails with it unless drift is allowed. */
bool plan_check_drift(Plan *plan, Error *error);
