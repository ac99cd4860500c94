/* The trials of one run, or of two that are compared, reduced to what statistics need. */
#pragma once

#include "results/selection.h"

#define NAMED_SCORES_MAX 100
#define AUTO_DATASET AUTO(dataset_free) Dataset

typedef enum { USAGE_SECONDS, USAGE_TOKENS, USAGE_COST, USAGE_COUNT } UsageKind;

typedef struct {
    uint64_t index; /* in its run */
    size_t arm, task, repeat, grade;
    Status status;
    bool friction;
    double usage[USAGE_COUNT]; /* NaN if unknown */
} DatasetTrial;

/* Something that is averaged: whether a trial passed, its score, or a named score. */
enum { METRIC_PASS, METRIC_SCORE, METRIC_NAMED };

typedef struct {
    char *name;
    double *values; /* by trial; NaN where there is none */
    bool judged, unbounded;
} Metric;

typedef struct {
    const cJSON *plan; /* its entry in run.json */
    size_t run;
    char *label;
    size_t *trials, count; /* by cluster, then by task */
} DatasetArm;

typedef struct {
    const cJSON *plan;
    size_t cluster;
    unsigned runs; /* a bit for each that has it */
} DatasetTask;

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
    Names task_ids, arm_keys, clusters, score_names;
    DatasetTask *tasks;
    DatasetArm *arms;
    DatasetTrial *trials; /* by run, then by id */
    size_t task_count, arm_count, trial_count;
    Metric metrics[METRIC_NAMED + NAMED_SCORES_MAX];
    size_t metric_count;
    bool scored, too_many_scores; /* `scored`: some score says more than passed or failed */

    Names friction_keys;
    Strings friction_texts;         /* the first of each group */
    FrictionEvent *friction_events; /* by trial */
    size_t friction_event_count;
} Dataset;

/* `dataset` starts as {0}, and is to be freed after a failure too. Opening sets only `runs` and
 * `selection`, and reads no row. `second` may be NULL. */
bool dataset_open(Dataset *dataset, const char *first, const char *second, Error *error);
/* Reads the rows, and fills in the rest. A second call does nothing. */
bool dataset_load(Dataset *dataset, Error *error);
void dataset_free(Dataset *dataset);

/* The arm of a run with the agent, model and treatment that `names` has, or NAME_ABSENT. */
size_t dataset_find_arm(const Dataset *dataset, size_t run, const cJSON *names);
/* What counts as independent: "task", "trial" if there is only one task, or "cluster". */
const char *dataset_unit(const Dataset *dataset);
/* The caller frees it. */
char *dataset_trial_id(const Dataset *dataset, const DatasetTrial *trial);
