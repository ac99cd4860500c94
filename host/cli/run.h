/* What the commands that run trials share. */
#pragma once

#include "cli/command.h"
#include "run/remote/remote.h"
#include "run/reopen.h"

/* run.c. The options that choose tasks and arms, as plan/choose.lua takes them; or nullptr. */
cJSON *read_filter(const Arguments *arguments, Error *error);
/* Opens and pins the file that is the first operand. */
bool open_experiment(const Arguments *arguments, Plan *plan, Error *error);
/* Pins the plan, holds it to its run if it has one, and tells what the user should know of it. */
bool pin_and_tell(Plan *plan, Error *error);
/* Checks the tasks (run_check_tasks), or leaves to a remote target what only that can find out.
 * They are proved if their trials will cost money. */
bool check_tasks(const Arguments *arguments, Run *run, Remote *remote, Error *error);

/* rerun.c. Only someone at a terminal who has not given --yes is asked. */
bool confirm(const Arguments *arguments, const char *question);
/* Makes a plan that was reopened from `folder` a new run in `out`, and returns its run.json. That
 * names the folder as its `parent`, and under `key` unless that is nullptr. */
cJSON *start_from_parent(Run *run, const char *folder, const char *out, const char *key,
                         Error *error);

/* dispatch.c. Applies --budget and --jobs. */
bool apply_budget(const Arguments *arguments, Run *run, const cJSON *recorded, Error *error);
/* Runs the trials on this machine, and sums nothing up. */
bool run_here(Run *run, Error *error);
/* For a plan that is not pinned yet: lets trials begin before all tasks are ready, if they run
 * here. */
bool start_early_if_here(const Arguments *arguments, Run *run, const cJSON *recorded, Error *error);
/* Applies those options and chooses the target, before anything is sent. `recorded` is
 * nullptr for a run with no folder yet. */
bool choose_target(const Arguments *arguments, Run *run, const cJSON *recorded, Remote *remote,
                   Error *error);
/* Runs the trials at that target, and prints the closing table and label. Returns the exit status,
 * or -1. */
int run_at_target(const Arguments *arguments, Run *run, const cJSON *recorded, Remote *remote,
                  Error *error);
/* Shows a run that goes on elsewhere until it ends, and then sums it up in the same way. */
int watch_and_sum_up(const Arguments *arguments, const char *folder, Remote *remote, Error *error);
/* Applies --clean. */
bool clean_if_asked(const Arguments *arguments, const char *folder, Error *error);
