/* The table that a run prints at its end, and the option --fail-under. */
#pragma once

#include "cli/command.h"
#include "results/report/dataset.h"

/* `unfinished` is the command that would finish the work, or nullptr. */
bool summary_print(const char *folder, const char *unfinished, Error *error);
/* If --fail-under was given, these fail unless the run has finished and each arm's pass rate is at
 * least that. With no folder, the first only checks how the rate is written. */
bool summary_check_rate(const Arguments *arguments, const char *folder, Error *error);
bool summary_check_dataset(const Arguments *arguments, Dataset *dataset, Error *error);
