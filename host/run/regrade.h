/* Grading a run's trials again from their record. That takes a record which is all that was graded,
 * and still is. The other trials are left alone, and named. */
#pragma once

#include "run/run.h"

/* Chooses the trials, for a plan from plan_reopen_edited. `results` is opened, for the caller to
 * close once the trials have run. */
bool regrade_prepare(Run *run, Results *results, Error *error);
/* Makes that plan the run's. `recorded` is its run.json. */
bool regrade_save(Run *run, cJSON *recorded, Error *error);
/* Once every trial has its new grade. */
bool regrade_finish(const char *folder, Error *error);

/* As run_take_up, for a run that grades its finished trials again: all that it can, or only those
 * whose verifier broke. The plan learns which keep their grade, so that its pins can say so. */
bool regrade_take_up(Run *run, Results *results, bool only_errors, Error *error);
/* False if the files of a trial's record are not those of its row. `masked` tells whether a secret
 * may be masked in its changes, inputs or answer. */
bool record_check(const Plan *plan, const Results *results, const Row *row, bool *masked);
