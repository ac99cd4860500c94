/* The files of a run's folder (docs/run-folder.md), which may still be growing. Only the holder of
 * the journal's lock writes them. A folder of an earlier format reads as one of this. */
#pragma once

#include "util/files.h"
#include "util/json.h"

#define RUN_FORMAT 2
#define TASKS_FILE "tasks.jsonl"
#define ROW_SIZE_MAX (4 << 20)

/* Returns run.json, or nullptr if this is not a run that we can read. */
cJSON *run_folder_read_plan(const char *folder, Error *error);
/* The same with no upgrade, for format_1_read_task. The caller closes `*file`, also after a
 * failure.
 */
cJSON *run_folder_read_stored_plan(const char *folder, FILE **file, Error *error);

/* Shows each task's line of tasks.jsonl, with its `id` and its `meta`. One is in memory at a time.
 */
typedef bool (*TaskVisitor)(const cJSON *task, void *context, Error *error);
bool run_folder_read_tasks(const char *folder, TaskVisitor visit, void *context, Error *error);

/* Readers see the old file or the new one, also after a crash. */
bool run_folder_write_plan(const char *folder, const cJSON *plan, Error *error);
bool run_folder_write_tasks(const char *folder, FileWriter write, void *context, Error *error);

/* A trial's place in the plan, from 0, for "t007" or "7". False if it is not one of `total`. */
bool trial_id_parse(const char *id, uint64_t total, uint64_t *index);
/* How many trials the run had before any `extend`. Ids are padded to the length of that number. */
uint64_t run_first_total(const cJSON *plan);
/* The caller frees these two. */
char *trial_id_format(uint64_t index, uint64_t first_total);
char *run_folder_trial_path(const char *folder, const char *id, const char *name);
