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
bool sample_is_binary(const Sample *sample); /* each sum is 0 or 1 */

typedef struct {
    double low, high;
} Range;

#define UNBOUNDED ((Range){-INFINITY, INFINITY})

typedef struct {
    double mean, standard_error;
    Range interval;
} Estimate;

/* The mean of all values, with no interval. */
Estimate sample_mean(const Sample *sample);
/* The same with an interval, given that values can lie only within `bounds`. */
Estimate estimate_mean(const Sample *sample, Range bounds);

/* The chance of lying further from 0 than this, either way; and the distance that has that chance.
 */
double normal_tails(double z);
double student_tails(double t, double degrees);
double normal_critical(double level);
double student_critical(double level, double degrees);

typedef struct {
    double value;       /* two-sided */
    const char *method; /* "exact", "sampled" or "normal" */
} PValue;

/* The trials of two arms on one task. `weight` is their part in a pooled difference. */
typedef struct {
    Sample before, after;
    double weight;
} Stratum;

void stratum_free(Stratum *stratum);

/* Whether differences are as likely to have either sign. */
PValue test_paired(const Sample *differences);
/* Whether the two samples of each stratum come from the same source. */
PValue test_unpaired(const Stratum *strata, size_t count);
/* Fisher's exact test of `a` hits in `a_total` against `b` in `b_total`. */
double test_proportions(size_t a, size_t a_total, size_t b, size_t b_total);
/* Holm's correction, in place. A NaN is no test. Each of `factors` is set to the number by which
 * that p-value was multiplied when it was decided, at its own step or at the step that failed. */
void correct_holm(double *p_values, double *factors, size_t count);
/* What a p-value is multiplied by if the results have been looked at so often, counting this look.
 */
double correct_looks(double looks);

/* A difference between arms, and the one test behind both its p-value and its interval. */
typedef struct Term Term;
typedef struct {
    double mean, standard_error;
    PValue p;
    Range bounds;
    Term *terms; /* its own */
    size_t count;
} Difference;

#define AUTO_DIFFERENCE AUTO(difference_free) Difference

/* These two sort the samples, of which none may be empty. `bounds` are those of a value in them. */
Difference difference_paired(Sample *differences, Range bounds);
Difference difference_unpaired(Stratum *strata, size_t count, Range bounds);
/* The interval at the level ALPHA / `factor`. `p` is the p-value after the same corrections, and
 * the interval leaves out 0 just if that is under ALPHA. */
Range difference_interval(const Difference *difference, double factor, double p);
void difference_free(Difference *difference);

/* What the size of an experiment is worked out from. */
typedef struct {
    double difference;
    double null_variance, variance; /* of one unit: without the difference, and with it */
    double step;                    /* the least by which one unit can differ */
    double factor;                  /* by which corrections will multiply the p-value */
} Design;

/* How many units would show the difference four times in five. */
double units_needed(Design design);
