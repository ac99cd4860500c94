/* Adding trials to a run, after its experiment as that is now.
 *
 * The plan was opened with plan_reopen_edited and pinned, and the Run's writer holds the journal's
 * lock. `recorded` is its run.json. */
#pragma once

#include "run/reopen.h"
#include "run/run.h"

/* Fails if a finished trial would be another now. `*redone`, which the caller frees, says for
 * each earlier trial whether `redo` runs it again. Nothing is written. */
bool extend_check(Plan *plan, const char *folder, bool redo, uint8_t **redone, Error *error);
/* Saves the new plan, and leaves in `run->skipped` the trials that are not to run. */
bool extend_save(Run *run, cJSON *recorded, const uint8_t *redone, Error *error);
