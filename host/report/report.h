/* What the rest of trialbox asks of reports. */
#pragma once

#include "base/error.h"

/* A short table with a line for each arm. */
bool report_print_arms(const char *folder, FILE *out, Error *error);
