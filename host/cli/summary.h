/* What a run says at its end. */
#pragma once

#include "cli/command.h"

#define FAIL_UNDER_OPTION                                                                          \
    { "fail-under", "RATE", "exit with 1 if an arm's pass rate is lower, as in 80%", 0 }

/* `unfinished` is the command that would finish the work, or NULL. */
bool summary_print(const char *folder, const char *unfinished, Error *error);
/* Applies --fail-under, if it was given. With no folder it only checks how the rate is written. */
bool summary_check_rate(const Arguments *arguments, const char *folder, Error *error);
