/* Writing a pinned plan into a run's folder (docs/run-folder.md), so that it can be opened again.
 */
#pragma once

#include "run/lock.h"

/* The run.json of a new run, or nullptr. */
cJSON *run_describe(const Plan *plan, Error *error);
/* Brings a run.json up to a plan from the experiment as it is now, and adds an entry with the time
 * and the earlier pins to its list `history`. Returns that entry, or nullptr. */
cJSON *run_describe_again(const Plan *plan, cJSON *recorded, const char *history, Error *error);

/* `recorded` is nullptr for a new run. */
cJSON *run_label(const Plan *plan, const cJSON *recorded);
void run_describe_limits(const Plan *plan, cJSON *recorded); /* the experiment's own */

/* Has the store and the folder keep the plan's layers and sources. */
bool run_keep_inputs(Plan *plan, const char *folder, Error *error);
/* The same, and writes run.json and then tasks.jsonl. */
bool run_save(Plan *plan, const char *folder, const cJSON *recorded, Error *error);
bool run_save_tasks(const Plan *plan, const char *folder, Error *error);
/* Whether tasks.jsonl has the keys of every task, for these pins. It lacks some in a run of format
 * 1, and after a crash between the two files. */
bool run_has_task_keys(const char *folder, const cJSON *recorded);
/* Adds the tasks that have been pinned since, to a run that has started early. */
bool run_save_pinned(Plan *plan, const char *folder, Error *error);
