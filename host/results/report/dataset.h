/* The trials of one run, or of two that are compared, reduced to what statistics need. Tasks, arms
 * and trials refer to each other by their index in the Dataset's arrays. The Dataset owns all of
 * it, and the open runs, into whose run.json each `plan` points. */
#pragma once

#include "results/selection.h"

#define NAMED_SCORES_MAX 100
#define AUTO_DATASET AUTO(dataset_free) Dataset

enum { USAGE_SECONDS, USAGE_TOKENS, USAGE_COST, USAGE_COUNT };

typedef struct {
    uint64_t index; /* in its run */
    size_t arm, task, repeat;
    Status status;
    bool suspect;
    uint16_t ending;           /* shared by trials that ended in the same way; 0 by none */
    double usage[USAGE_COUNT]; /* NaN if unknown */
} DatasetTrial;

/* A metric is a value that trials have and a report averages: whether a trial passed, its score, or
 * a named score. These are indexes into `metrics`; the named scores start at METRIC_NAMED. */
enum {
    METRIC_PASS,
    METRIC_WITH_ERRORS,      /* as METRIC_PASS, but an error is 0 and not left out */
    METRIC_WITHOUT_SUSPECTS, /* as METRIC_PASS, but a suspect pass is 0 */
    METRIC_SCORE,
    METRIC_NAMED
};

typedef struct {
    char *name;
    double *values; /* by trial; NaN where there is none */
    bool judged;    /* a model gave some of the values */
    bool unbounded; /* some value lies outside 0 to 1 */
} Metric;

typedef struct {
    const cJSON *plan; /* its entry in run.json */
    size_t run;
    size_t *trials, count; /* sorted by cluster, then by task, then by id */
    size_t by_status[STATUS_COUNT], with_friction, suspects; /* counts of those trials */
} DatasetArm;

typedef struct {
    const cJSON *plan;
    size_t cluster; /* without --cluster, each task has its own */
    unsigned runs;  /* bit N is set if run N has the task */
    bool passes_unchanged, solution_fails;
} DatasetTask;

/* A trial met friction of some group, first at that step. The step is 0 if unknown. */
typedef struct {
    size_t group, trial, step;
} FrictionEvent;

typedef struct {
    /* The caller may set these two. */
    Selection selection;
    const char *cluster_key;

    Results runs[2];
    size_t run_count;
    bool loaded;
    Map task_ids, arm_keys, clusters, endings, score_names;
    DatasetTask *tasks;
    DatasetArm *arms;
    DatasetTrial *trials; /* by run, then by id */
    size_t task_count, arm_count, trial_count;
    Metric metrics[METRIC_NAMED + NAMED_SCORES_MAX];
    size_t metric_count;
    bool scores_differ;   /* some score is other than 1 for a pass and 0 for a failure */
    bool too_many_scores; /* there are more names than NAMED_SCORES_MAX */

    Map friction_keys;              /* numbers the groups: see friction.h */
    Strings friction_texts;         /* by group: the first text that was seen */
    FrictionEvent *friction_events; /* sorted by trial */
    size_t friction_event_count;
} Dataset;

/* `dataset` starts as {}, and is to be freed after a failure too. Opening sets only `runs` and
 * `selection`, and reads no row. `second` may be nullptr. */
bool dataset_open(Dataset *dataset, const char *first, const char *second, Error *error);
/* Reads the rows, and fills in the rest. A second call does nothing. */
bool dataset_load(Dataset *dataset, Error *error);
void dataset_free(Dataset *dataset);
