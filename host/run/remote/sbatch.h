/* Running Slurm's commands. They get only a short list of our environment variables, since Slurm
 * may record a job's environment, and ours holds API keys. */
#pragma once

#include "util/json.h"

typedef struct {
    uint64_t cpus, memory, time; /* bytes and milliseconds */
} JobSize;

typedef struct {
    const cJSON *target, *excluded;
    const char *name, *folder;
    JobSize size;
    bool exact;               /* the user's options do not change the size */
    const char *const *own;   /* further options for sbatch */
    const char *const *words; /* for `trialbox worker` */
} Submission;

/* Returns the job's id, which the caller frees, or nullptr. */
char *slurm_submit(const Submission *submission, Error *error);
/* Whether that error is about how many jobs there may be. */
bool slurm_is_over_count(const Error *error);
/* `which` is a job's id, or --name=NAME. */
bool slurm_cancel(const char *which, Error *error);

typedef struct {
    uint64_t count, running;
    char reason[120]; /* why one is pending */
} Queue;

/* Our jobs of that name that have not ended. */
bool slurm_read_queue(const char *name, Queue *queue, Error *error);

/* Whether someone cancelled the last task of that array to end, as far as Slurm remembers. */
bool slurm_was_cancelled(const char *name, const char *array);

typedef struct {
    uint64_t array, time; /* the most tasks in an array, and the longest job in the partition */
} SlurmLimits;

bool slurm_read_limits(const cJSON *target, SlurmLimits *limits, Error *error);
/* Milliseconds until the time limit of the job that we run in, or NEVER. */
uint64_t slurm_time_left(void);
