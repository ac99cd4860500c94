/* Where a run goes, and where it may (docs/remote.md).
 *
 * A target is an object with the keys of `environment.target`. The locations that a run requires
 * are a list of lists of patterns: a machine must match one pattern of each list. */
#pragma once

#include "util/json.h"

/* "local", "slurm" or "ssh://[USER@]HOST[:PORT][/PROGRAM]". */
bool target_check_place(const char *on, Error *error);
bool target_check_option(const char *option, Error *error); /* for sbatch */

/* `location` is a policy's, and `machine` is for the error. */
bool location_check(const cJSON *required, const char *location, const char *machine, Error *error);
/* What Slurm calls this machine in a job, or else its host name. */
const char *node_name(void);
