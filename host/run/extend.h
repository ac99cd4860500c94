/* Changing a run that exists, to follow its experiment as that is now: `extend` and `regrade`.
 *
 * Each of these is given a Run whose plan was opened with plan_reopen_edited and pinned, and whose
 * writer holds the journal's lock. `recorded` is its run.json. Each saves the new plan in the
 * run's folder, and leaves in `run->skipped` the trials that are not to run. */
#pragma once

#include "run/reopen.h"
#include "run/run.h"

/* Fails if a finished trial would be another now. With `redo`, it adds to `*ranges` the ones to run
 * again, as pairs of a first index and a count. Nothing is written. */
bool extend_check(Plan *plan, const char *folder, bool redo, cJSON **ranges, Error *error);
bool extend_save(Run *run, cJSON *recorded, const cJSON *ranges, Error *error);

/* `results` is opened, for the caller to close once the trials have run. */
bool regrade_prepare(Run *run, cJSON *recorded, Results *results, Error *error);
/* Once every trial has its new grade. */
bool regrade_finish(const char *folder, Error *error);
