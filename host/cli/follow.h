/* `show --follow`: a trial's steps as they are recorded. It only reads the run's folder, so it
 * works whichever command runs the trial. */
#pragma once

#include "util/error.h"

/* Prints the prompt and steps of each attempt. True once the trial has its row; it fails if the run
 * stops before that. */
bool follow_trial(const char *folder, const char *id, Error *error);
