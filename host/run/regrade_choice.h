/* Which of a run's trials can be graded again from their record. That takes a record which is all
 * that was graded, and still is. The others are left alone, and named. */
#pragma once

#include "run/run.h"

/* As run_take_up, for a run that grades its finished trials again: all that it can, or only those
 * whose verifier broke. The plan learns which keep their grade, so that its pins can say so. */
bool regrade_take_up(Run *run, Results *results, bool only_errors, Error *error);
/* False if the files of a trial's record are not those of its row. `masked` tells whether a secret
 * may be masked in its changes, inputs or answer. */
bool record_check(const Plan *plan, const Results *results, const Row *row, bool *masked);
