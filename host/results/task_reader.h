/* Reads the records of a run's tasks, each with its `id` and its `meta`. Only one is in memory at a
 * time, since all of a benchmark's `meta` may be very large. */
#pragma once

#include "results/results.h"

#define AUTO_TASK_READER AUTO(task_reader_close) TaskReader

typedef struct {
    const cJSON *task; /* the present record, or nullptr after the last */

    char *path;
    Tail lines;        /* of tasks.jsonl. A run without that file has only run.json, */
    cJSON *plan;       /* which is here, without its `meta`, */
    const cJSON *next; /* and this is the next of its tasks */
    cJSON *record;     /* holds `task` */
    size_t number;     /* of the next task, from 0 */
    Map places;        /* for task_reader_find: where each task that it has met is */
} TaskReader;

/* `reader` starts as {}, and is to be closed after a failure too. */
bool task_reader_open(TaskReader *reader, const char *folder, Error *error);
void task_reader_close(TaskReader *reader);

/* Use only one of these two on a reader. Each sets `task`, to nullptr if there is none. The second
 * opens the reader itself, and may give only the `id` and the `meta`. */
bool task_reader_next(TaskReader *reader, Error *error);
bool task_reader_find(TaskReader *reader, const Results *run, const char *id, Error *error);
