/* What a run says at its end. */
#pragma once

#include "cli/command.h"

/* `unfinished` is the command that would finish the work, or NULL. */
bool summary_print(const char *folder, const char *unfinished, Error *error);
/* Applies --fail-under, if it was given. With no folder it only checks how the rate is written. */
bool summary_check_rate(const Arguments *arguments, const char *folder, Error *error);
