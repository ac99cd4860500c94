/* The one place that knows how a run of format 1 differs from today's (docs/run-folder.md).
 *
 * Such a run is changed in memory as it is read, so that a command which only reads it leaves its
 * folder alone. The folder becomes format 2 when its run.json is next written. */
#pragma once

#include "util/map.h"

/* Set in run.json for as long as its `plan` pin is a digest of format 1. */
#define OLD_PLAN_PIN "plan_pin_format"

/* Format 1 kept every task's `meta` in run.json. This reads the text of a run.json of any format,
 * with only the place in the file for each of those. */
bool format_1_read_without_meta(FILE *file, Buffer *text, Error *error);
/* A copy of one of that text's tasks, with its `meta` read from the file. nullptr is a failure. */
cJSON *format_1_read_task(FILE *file, const cJSON *task, Error *error);

/* Where each task's `meta` is in a run.json of format 1. It has no `file` if the run has
 * tasks.jsonl. */
typedef struct {
    FILE *file;
    Map places; /* by the task's id */
} OldMetas;

/* `plan` is the text above, as parsed from `metas->file`. */
void format_1_note_metas(OldMetas *metas, const cJSON *plan);
/* An object with the task's `id`, and its `meta` if it has any. nullptr is a failure. */
cJSON *format_1_find_task(const OldMetas *metas, const char *id, Error *error);

/* Makes a run.json of format 1 one of format 2. Its tasks lose their `meta`, which
 * run_folder_read_tasks still finds in the file. */
void format_1_upgrade(cJSON *plan);
/* An error row's `error_stage`. For a row that has none: an agent whose changes were collected had
 * finished, and one that has a time had begun. */
const char *format_1_error_stage(const cJSON *row);
