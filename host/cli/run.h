/* What the commands that carry out trials share. */
#pragma once

#include "cli/command.h"
#include "run/remote/remote.h"

#define JOBS_OPTION                                                                                \
    { "jobs", "N", "trials at once (default: as many as there are CPUs for)", 'j' }
#define BUDGET_OPTION                                                                              \
    { "budget", "KEY=N", "change the run's budget of calls, tokens or cost; may be repeated", 0 }
#define CLEAN_OPTION                                                                               \
    { "clean", NULL, "afterwards remove what other machines hold of the run", 0 }
/* For the commands whose trials can go elsewhere. */
#define TARGET_OPTIONS                                                                             \
    {"on", "TARGET", "where the trials run: local, slurm or ssh://HOST", 0},                       \
        {"partition", "NAME", "Slurm's partition", 0}, {"account", "NAME", "Slurm's account", 0},  \
        {"sbatch", "OPTION", "passed on to sbatch, as in --sbatch=--qos=low; may be repeated", 0}, \
        {"workers", "N", "at most N Slurm jobs, each with -j trials at once (default: 1000)", 0},  \
        {"detach", NULL, "return once the run has been sent off", 0}, CLEAN_OPTION

/* StringMap the plan, and tells the user what they should know of its inputs. */
bool pin_and_tell(Plan *plan, Error *error);

/* dispatch.c. Applies --budget and chooses the target, before anything is sent. `recorded` is
 * NULL for a run with no folder yet. */
bool choose_target(const Arguments *arguments, Run *run, const cJSON *recorded, Remote *remote,
                   Error *error);
/* Runs the trials at that target, and prints the closing table and label. With `prove`, a remote
 * target proves the tasks first. Returns the exit status, or -1. */
int run_at_target(const Arguments *arguments, Run *run, const cJSON *recorded, Remote *remote,
                  bool prove, Error *error);
/* Both, for a run whose record is open. */
int run_and_sum_up(const Arguments *arguments, Run *run, const cJSON *recorded, Error *error);
/* Shows a run that others carry out until it ends, and then sums it up in the same way. */
int watch_and_sum_up(const Arguments *arguments, const char *folder, Remote *remote, Error *error);
/* Applies --clean. */
bool clean_if_asked(const Arguments *arguments, const char *folder, Error *error);
