/* Writing a run's folder (docs/run-folder.md). A row is in the journal as soon as its trial ends,
 * so no crash of ours loses it. A thread flushes to the disk in batches, within about a second. */
#pragma once

#include "base/json.h"

#include <pthread.h>

typedef struct {
    char *folder;
    int journal;
    pthread_t flusher;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    Strings unflushed;
    bool flushing, ending;
    int flush_errno;
} Record;

/* Makes a new folder, or takes an empty one. Its run.json is the caller's to write. */
bool record_create(Record *record, const char *folder, Error *error);
/* Opens a run to add to it, and drops a last line that a crash cut off. */
bool record_reopen(Record *record, const char *folder, Error *error);
bool record_write_plan(const Record *record, const cJSON *plan, Error *error);
/* `files` are those that the trial wrote. */
bool record_add_row(Record *record, const cJSON *row, const Strings *files, Error *error);
/* Flushes what is left. */
bool record_finish(Record *record, Error *error);
void record_close(Record *record);
