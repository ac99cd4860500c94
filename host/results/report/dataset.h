/* The trials of one run, or of two that are compared, reduced to what statistics need. */
#pragma once

#include "results/selection.h"

#define NAMED_SCORES_MAX 100
#define AUTO_DATASET AUTO(dataset_free) Dataset

typedef enum { USE_SECONDS, USE_TOKENS, USE_COST, USE_COUNT } Use;

typedef struct {
    uint64_t index; /* in its run */
    size_t arm, task, repeat, steps, grade;
    Status status;
    bool friction;
    double use[USE_COUNT]; /* NaN if unknown */
} Trial;

/* Something that is averaged: whether a trial passed, its score, or a named score. */
enum { MEASURE_PASS, MEASURE_SCORE, MEASURE_NAMED };

typedef struct {
    char *name;
    double *values; /* by trial; NaN where there is none */
    bool judged, unbounded;
} Measure;

typedef struct {
    const cJSON *plan; /* its entry in run.json */
    size_t run;
    char *label;
    size_t *trials, count; /* by cluster, then by task */
} Arm;

typedef struct {
    const cJSON *plan;
    size_t cluster;
    unsigned runs; /* a bit for each that has it */
} Task;

typedef struct {
    size_t group, trial, step;
} Mark;

typedef struct {
    /* The caller may set these two. */
    Selection selection;
    const char *cluster_key;

    Results runs[2];
    size_t run_count;
    Names task_ids, arm_keys, clusters, score_names;
    Task *tasks;
    Arm *arms;
    Trial *trials; /* by run, then by id */
    size_t task_count, arm_count, trial_count;
    Measure measures[MEASURE_NAMED + NAMED_SCORES_MAX];
    size_t measure_count;
    bool scored, too_many_scores; /* `scored`: some score says more than passed or failed */

    Names friction_keys;
    Strings friction_texts; /* the first of each group */
    Mark *marks;            /* by trial */
    size_t mark_count;
} Dataset;

/* `study` starts as {0}, and is to be freed after a failure too. `second` may be NULL. */
bool dataset_load(Dataset *dataset, const char *first, const char *second, Error *error);
void dataset_free(Dataset *dataset);

/* The arm of a run with the agent, model and treatment that `names` has, or NAME_ABSENT. */
size_t dataset_find_arm(const Dataset *dataset, size_t run, const cJSON *names);
/* What counts as independent: "task", "trial" if there is only one task, or "cluster". */
const char *dataset_unit(const Dataset *dataset);
/* The caller frees it. */
char *dataset_trial_id(const Dataset *dataset, const Trial *trial);
