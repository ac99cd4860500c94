/* Checking, locking and deleting one run's folder. A RunFolder owns all of its fields. */
#pragma once

#include "util/json.h"

typedef struct {
    char *path;      /* absolute */
    cJSON *recorded; /* its run.json */
    int journal;     /* locked, or -1 */
} RunFolder;

#define AUTO_RUN_FOLDER AUTO(run_folder_release) RunFolder

/* Fails for what is not a run, or is another user's. */
bool run_folder_open(const char *path, RunFolder *folder, Error *error);
/* Fails if the run is going on. Else it can't be resumed until the folder is released. */
bool run_folder_lock(RunFolder *folder, Error *error);
/* When a trial last ended, in seconds since 1970. */
double run_folder_time(const RunFolder *folder);
bool run_folder_delete(RunFolder *folder, Error *error);
void run_folder_release(RunFolder *folder);
