/* What a run says at its end. */
#pragma once

#include "cli/command.h"

bool summary_print(const char *folder, bool finished, Error *error);
/* Applies --fail-under, if it was given. With no folder it only checks how the rate is written. */
bool summary_check_rate(const Arguments *arguments, const char *folder, Error *error);
