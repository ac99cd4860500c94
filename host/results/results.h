/* A run's result rows as they stood when it was opened: for each trial, the journal's last. Only
 * their places are held, so memory does not follow the size of the journal. Rows that are still in
 * workers' shards count too. */
#pragma once

#include "results/format_1.h"
#include "results/run_folder.h"
#include "results/shards.h"

#include <dirent.h>

#define RESULTS_TRIALS_MAX 100000000
#define AUTO_RESULTS AUTO(results_close) Results

typedef enum { STATUS_PASSED, STATUS_FAILED, STATUS_UNGRADED, STATUS_ERROR, STATUS_COUNT } Status;

extern const char *const STATUS_NAMES[]; /* ends with nullptr */

typedef struct {
    uint64_t offset;
    uint32_t length, line; /* no length for a trial that has not finished */
    uint32_t shard;        /* from 1, or 0 for the run's own journal */
} RowPlace;

typedef struct {
    const char *folder; /* the caller's */
    DIR *top;           /* that folder */
    cJSON *plan;
    OldMetas old_metas;
    uint64_t total, finished;
    RowPlace *places;
    /* For each trial, the last `extend --redo` that named it, before which its rows no longer
     * count. nullptr if there was none. */
    uint32_t *redone;
    uint32_t line_count;
    uint64_t journal_size;
    FILE *journal;
    cJSON *job_spec; /* nullptr unless it is under way elsewhere */
    Shards shards;
    FILE *shard_rows; /* a copy, since shards go when their round ends */
} Results;

typedef struct {
    uint64_t index; /* in the plan */
    Status status;
    cJSON *json;
    Buffer line;
} Row;

/* `results` starts as {}, and is to be closed after a failure too. A damaged line of the journal is
 * named on standard error, and its trial counts as not finished. */
bool results_open(const char *folder, Results *results, Error *error);
/* The same without reading each row, for a caller that will do so anyway. It passes each failure of
 * results_read to results_drop_if_damaged, which is false if the cause is another. */
bool results_open_unchecked(const char *folder, Results *results, Error *error);
bool results_drop_if_damaged(Results *results, uint64_t index, const Error *cause);
void results_close(Results *results);

/* Whether its row is from before the present round, which may yet replace it. */
bool results_predates_round(const Results *results, uint64_t index);

/* Finds a finished trial by what a user typed. */
bool results_find(const Results *results, const char *id, uint64_t *index, Error *error);
/* The id of the trial at that place in the plan. The caller frees it. */
char *results_trial_id(const Results *results, uint64_t index);
/* The first finished trial from `index` on, or `total`. */
uint64_t results_next(const Results *results, uint64_t index);
#define RESULTS_EACH(index, results)                                                               \
    for (uint64_t index = results_next(results, 0); (index) < (results)->total;                    \
         (index) = results_next(results, (index) + 1))

/* `row` starts as {} and may be read into again and again. */
bool results_read(const Results *results, uint64_t index, Row *row, Error *error);
void row_free(Row *row);

/* A run's folder may come from someone else, and a report may go to someone else. So no link is
 * followed on the way from the folder to a trial's file. */
typedef struct {
    char *path;
    int fd; /* -1 if the trial left no files */
} TrialFolder;

/* `folder` starts as {.fd = -1}, and is to be closed after a failure too. */
bool trial_folder_open(const Results *results, uint64_t index, TrialFolder *folder, Error *error);
/* Where the files of an attempt that has no row yet are, here or in a worker's shard. */
bool trial_folder_open_unfinished(const Results *results, uint64_t index, TrialFolder *folder,
                                  Error *error);
/* Whether a finished trial's files have made way for a new attempt. */
bool results_runs_again(const Results *results, uint64_t index);
/* A file that is not there leaves `*file` nullptr and `*size` 0, and is no error. */
bool trial_file_open(const TrialFolder *folder, const char *name, FILE **file, uint64_t *size,
                     Error *error);
/* trial_folder_open and trial_file_open in one, with fewer system calls, for a caller that wants
 * one file of every trial. */
bool results_open_trial_file(const Results *results, uint64_t index, const char *name, FILE **file,
                             Error *error);
void trial_folder_close(TrialFolder *folder);
/* "verifier" or "verifier.N", which the caller frees. */
char *verifier_file_name(double grade);
