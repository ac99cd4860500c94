/* What the commands that carry out trials share. */
#pragma once

#include "cli/command.h"
#include "run/run.h"

#define JOBS_OPTION                                                                                \
    { "jobs", "N", "trials at once (default: as many as there are CPUs for)", 'j' }

/* Pins the plan, and tells the user what they should know of its inputs. */
bool pin_and_tell(Plan *plan, Error *error);
/* Runs the trials and prints the closing table and label. Returns the exit status, or -1. */
int run_and_sum_up(const Arguments *arguments, Run *run, const cJSON *recorded, Error *error);
