/* Opening a recorded run's plan again, and finding where it has drifted from the run's pins. */
#pragma once

#include "run/save.h"

/* Set in run.json while some rows have a new grade and others an old one. It holds what the label
 * will say of `reproducible` afterwards. Until then only `regrade` opens the run's plan. */
#define UNFINISHED_REGRADE "unfinished_regrade"

/* reopen.c. Loads the experiment from the run's own copies of its files, with the tasks, arms and
 * pins of `recorded`, which is its run.json. `prices` go over this machine's, and may be nullptr.
 */
bool plan_reopen(Plan *plan, const char *run_folder, const cJSON *recorded, const cJSON *prices,
                 Error *error);
/* Loads the experiment as it is now. With a filter, which it takes over, the plan grows by the
 * tasks, arms and repeats that this keeps. Without one it is for a regrade. */
bool plan_reopen_edited(Plan *plan, const cJSON *recorded, const char *file, cJSON *filter,
                        Error *error);
/* Makes sure that tasks.jsonl has what earlier trials are compared by. If it does not, that takes
 * the run's own experiment, which may have drifted. The caller holds the journal's lock. */
bool run_record_task_keys(const char *folder, cJSON *recorded, bool allow_drift, Error *error);
/* Leaves a copy of run.json with only the task of the trial at that place, so that plan_reopen pins
 * and builds no other. `planned` is that trial in the plan which it then gives. */
bool run_narrow_to_trial(cJSON *recorded, uint64_t index, PlannedTrial *planned, Error *error);
/* The first of the run's Lua and data files that is another now, or nullptr. */
const char *run_find_edited_source(const cJSON *recorded);

/* drift.c. Which pins a plan is held to. Each kind has those of the kinds before it. */
typedef enum {
    HELD_MACHINE, /* the system base and shared folders, which a trial's digest does not cover */
    HELD_PLUGINS, /* built-in plugins and providers */
    HELD_ALL
} HeldPins;

/* Adds to the plan's `drift` a line for each pin that differs. */
void drift_find_in_pins(Plan *plan, HeldPins held);
/* Adds a line for each key in which the plan's trials differ from those in the run's tasks.jsonl.
 * `pairs`, which may be nullptr, has a byte for each task and then each arm. Only those that are
 * set are compared, and they stay set only if they differ. If the plan has started early, this
 * waits for each task whose layers it must compare, so only tasks that the run never had stay late.
 */
bool drift_find_in_trials(Plan *plan, const char *folder, bool regrade, uint8_t *pairs,
                          Strings *lines, Error *error);
/* Fails with the lines below the heading, of which it shows the first few. */
bool drift_fail(const char *heading, const Strings *lines, Error *error);
/* For a pinned plan that was reopened as it was: fails if it has drifted, unless that is allowed.
 */
bool plan_check_drift(Plan *plan, Error *error);
/* Makes the plan's drift known, if it is allowed. */
bool plan_accept_drift(Plan *plan, Error *error);
/* After plan_check_drift: the same for the pins that late tasks have set since. */
bool plan_check_late_drift(Plan *plan, Error *error);
