/* Writing a run's folder (docs/run-folder.md). A row is in the journal as soon as its trial ends,
 * so no crash of ours loses it. A thread flushes to the disk in batches, within about a second. */
#pragma once

#include "util/json.h"

#include <pthread.h>

typedef struct {
    char *folder; /* a path that leads to it; see writer_follow_folder */
    char *name;   /* the path by which it was opened */
    int held, journal;
    pthread_t flusher;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    Strings unflushed;
    bool flushing, ending, is_shard;
    int flush_errno;
} RunWriter;

/* Makes a new folder, or takes an empty one. Its run.json is the caller's to write. */
bool writer_create(RunWriter *writer, const char *folder, Error *error);
/* In a worker's own folder. There each row has a trial's folder, if only an empty one. */
bool writer_create_shard(RunWriter *writer, const char *folder, Error *error);
/* Opens a run that no machine is working on, to add to it, and drops a last line that a crash cut
 * off. */
bool writer_reopen(RunWriter *writer, const char *folder, Error *error);
/* The same, also for a run that is under way elsewhere. If another process has it, it sets `*busy`,
 * which is no error, and leaves the record closed. */
bool writer_join(RunWriter *writer, const char *folder, bool *busy, Error *error);
/* From here on `folder` leads to the run's folder even if that is renamed, also in our other
 * programs. It is then a path in /proc, and is changed in place, so that pointers to it follow. */
void writer_follow_folder(RunWriter *writer);
/* Makes `folder` the folder's present name again, and puts that into the text of `error`, which may
 * be nullptr. Returns whether the folder has been renamed. */
bool writer_name_folder(RunWriter *writer, Error *error);
bool writer_is_open(const char *folder); /* in any process */
/* `files` are those that the trial wrote. */
bool writer_add_row(RunWriter *writer, const cJSON *row, const Strings *files, Error *error);
/* Flushes what is left. */
bool writer_finish(RunWriter *writer, Error *error);
void writer_close(RunWriter *writer);
