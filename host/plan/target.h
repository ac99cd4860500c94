/* Where a run goes, and where it may (docs/remote.md).
 *
 * A target is an object: `on`, and any of `partition`, `account`, `options`, `workers`, `program`
 * and `env`. A location is an object whose `any` lists patterns. */
#pragma once

#include "plan/reader.h"

typedef struct Plan Plan;

/* The target of each is a cJSON *, an object that is made if it is NULL. */
bool read_target(Reader *reader, void *target);
bool read_location(Reader *reader, void *location);

/* "local", "slurm" or "ssh://[USER@]HOST[:PORT][/PROGRAM]". */
bool target_check_place(const char *on, Error *error);
bool target_check_option(const char *option, Error *error); /* for sbatch */
/* Fails if a task or a treatment has a target of its own. */
bool plan_check_target(const Plan *plan, Error *error);

/* A list of lists of patterns: what the experiment, its tasks and its treatments require. */
cJSON *plan_locations(const Plan *plan);
/* `location` is a policy's, and `machine` is for the error. */
bool location_check(const cJSON *required, const char *location, const char *machine, Error *error);
bool plan_check_location_here(const Plan *plan, Error *error);
/* What Slurm calls this machine in a job, or else its host name. */
const char *node_name(void);
