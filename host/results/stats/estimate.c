#include "results/stats/stats.h"

#define EXACT_UNITS_MAX 100
#define BISECTIONS 30
#define POWER 0.8
#define Z_95 1.959963984540054

void sample_free(Sample *sample) {
    free(sample->units);
    *sample = (Sample){};
}

void stratum_free(Stratum *stratum) {
    sample_free(&stratum->before);
    sample_free(&stratum->after);
}

bool sample_is_binary(const Sample *sample) {
    for (size_t i = 0; i < sample->count; i++)
        if (sample->units[i].sum != 0 && sample->units[i].sum != 1)
            return false;
    return true;
}

/* The two functions below ask whether a sum of terms, each times an exponential variable of its
 * own, is negative with a chance of at least 97.5%. The first is exact, by Varsi's recurrence. */
static bool is_surely_negative(const double *terms, size_t count) {
    double positive[EXACT_UNITS_MAX + 1], chance[EXACT_UNITS_MAX + 2] = {1};
    size_t positives = 0;
    for (size_t i = 0; i < count; i++)
        if (terms[i] >= 0)
            positive[positives++] = terms[i];
    for (size_t i = 0; i < count; i++)
        for (size_t k = 0; terms[i] < 0 && k < positives; k++)
            chance[k + 1] += (chance[k] - chance[k + 1]) * (terms[i] / (terms[i] - positive[k]));
    return chance[positives] >= 1 - ALPHA / 2;
}

/* By the first three moments, as Wilson and Hilferty approximate a gamma distribution. */
static bool seems_surely_negative(const double *terms, size_t count) {
    double mean = 0, variance = 0, cubes = 0;
    for (size_t i = 0; i < count; i++) {
        mean += terms[i];
        variance += terms[i] * terms[i];
        cubes += terms[i] * terms[i] * terms[i];
    }
    double skew = 2 * cubes / pow(variance, 1.5), h = Z_95 / 6 - skew / 36;
    return mean + sqrt(variance) * 2 * h * (3 + skew * h * (3 + skew * h)) < 0;
}

/* Gaffke's bound: add one unit that lies at `limit`, weigh all units at random, and take the mean
 * that only 2.5% of weightings go beyond. */
static double bound_towards(const Sample *sample, double mean, double limit) {
    size_t count = sample->count + 1;
    AUTO_FREE double *terms = allocate(count, sizeof(double));
    double sizes = 0, squares = 0, sign = limit > mean ? 1 : -1, inside = mean, outside = limit;
    for (size_t i = 0; i < sample->count; i++) {
        sizes += sample->units[i].size;
        squares += sample->units[i].size * sample->units[i].size;
    }
    for (int round = 0; round < BISECTIONS; round++) {
        double middle = (inside + outside) / 2;
        for (size_t i = 0; i < sample->count; i++)
            terms[i] = sign * (sample->units[i].sum - sample->units[i].size * middle);
        terms[sample->count] = sign * (limit - middle) * squares / sizes;
        bool beyond = sample->count <= EXACT_UNITS_MAX ? is_surely_negative(terms, count)
                                                       : seems_surely_negative(terms, count);
        *(beyond ? &outside : &inside) = middle;
    }
    return outside;
}

Estimate sample_mean(const Sample *sample) {
    if (!sample->count)
        return (Estimate){NAN, NAN, {NAN, NAN}};
    double sum = 0, size = 0, squares = 0, count = (double)sample->count;
    for (size_t i = 0; i < sample->count; i++) {
        sum += sample->units[i].sum;
        size += sample->units[i].size;
    }
    double mean = sum / size;
    for (size_t i = 0; i < sample->count; i++)
        squares += pow(sample->units[i].sum - sample->units[i].size * mean, 2);
    double error = count > 1 ? sqrt(squares * count / (count - 1)) / size : NAN;
    return (Estimate){mean, error, {NAN, NAN}};
}

Estimate estimate_mean(const Sample *sample, Range bounds) {
    Estimate estimate = sample_mean(sample);
    double mean = estimate.mean;
    if (sample->count && !isinf(bounds.low)) {
        estimate.interval = (Range){bound_towards(sample, mean, bounds.low),
                                    bound_towards(sample, mean, bounds.high)};
    } else if (sample->count > 1) {
        double t = student_critical(ALPHA, (double)sample->count - 1);
        estimate.interval =
            (Range){mean - t * estimate.standard_error, mean + t * estimate.standard_error};
    }
    return estimate;
}

/* Connor's formula, with a correction for continuity. */
double units_needed(Design design) {
    double level = ALPHA / design.factor, difference = fabs(design.difference);
    double spread = normal_critical(level) * sqrt(design.null_variance) +
                    normal_critical(2 * (1 - POWER)) * sqrt(design.variance);
    return ceil(pow(spread / difference, 2) + 2 * design.step / difference);
}
