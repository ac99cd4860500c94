/* The statistics of a report, on plain numbers. docs/statistics.md explains the methods. Intervals
 * are two-sided at 95%, and what can't be known is NaN. */
#pragma once

#include "util/memory.h"

#include <math.h>

#define ALPHA 0.05

/* A task, a cluster of tasks or a trial: whatever is taken to be independent of the other units. It
 * has `size` values, which add up to `sum`. */
typedef struct {
    double sum, size;
} Unit;

typedef struct {
    Unit *units; /* its own */
    size_t count;
} Sample;

#define AUTO_SAMPLE AUTO(sample_free) Sample

void sample_free(Sample *sample);

typedef struct {
    double low, high;
} Range;

#define UNBOUNDED ((Range){-INFINITY, INFINITY})

typedef struct {
    double mean, standard_error;
    Range interval;
} Estimate;

/* The mean of all values, which can lie only within `bounds`. */
Estimate estimate_mean(const Sample *sample, Range bounds);
/* `after` less `before`, where the two are independent. */
Estimate estimate_difference(Estimate before, Estimate after);

double normal_quantile(double probability);
double student_quantile(size_t degrees); /* for a 95% interval */

typedef struct {
    double value;       /* two-sided */
    const char *method; /* "exact", "sampled" or "normal" */
} PValue;

/* Whether differences are as likely to have either sign. */
PValue test_paired(const Sample *differences);
/* Whether two samples of units of size 1 come from the same source. */
PValue test_unpaired(const Sample *before, const Sample *after);
/* Fisher's exact test of `a` hits in `a_total` against `b` in `b_total`. */
double test_proportions(size_t a, size_t a_total, size_t b, size_t b_total);
/* Holm's correction, in place. A NaN is no test. */
void correct_holm(double *p_values, size_t count);

/* What the size of an experiment is worked out from. */
typedef struct {
    double difference;
    double null_variance, variance; /* of one unit: without the difference, and with it */
    double step;                    /* the least by which one unit can differ */
    size_t tests;                   /* how many comparisons share ALPHA */
} Design;

/* How many units would show the difference four times in five. */
double units_needed(Design design);

/* Adds a task's chances that any, and that all, of k trials pass to `any[k - 1]` and `all[k - 1]`,
 * for each k up to `k_max`, which is at most `trials`. */
void add_pass_at_k(size_t passed, size_t trials, size_t k_max, double *any, double *all);
