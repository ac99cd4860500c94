#include "results/stats/stats.h"

#include <assert.h>

#define EXACT_UNITS_MAX 100
#define BISECTIONS 30
#define Z_95 1.959963984540054

void sample_free(Sample *sample) {
    free(sample->units);
    *sample = (Sample){};
}

double normal_quantile(double probability) {
    double low = -40, high = 40;
    while (high - low > 1e-12) {
        double middle = (low + high) / 2;
        *(erfc(-middle * M_SQRT1_2) / 2 < probability ? &low : &high) = middle;
    }
    return low;
}

/* Past the table, Fisher's expansion (Abramowitz and Stegun, 26.7.5). */
double student_quantile(size_t degrees) {
    static const double table[] = {NAN,      12.706205, 4.302653, 3.182446,
                                   2.776445, 2.570582,  2.446912};
    if (degrees < LENGTH(table))
        return table[degrees];
    double n = (double)degrees, s = Z_95 * Z_95;
    double first = (s + 1) / 4, second = ((5 * s + 16) * s + 3) / 96;
    double third = (((3 * s + 19) * s + 17) * s - 15) / 384;
    double fourth = ((((79 * s + 776) * s + 1482) * s - 1920) * s - 945) / 92160;
    return Z_95 * (1 + (first + (second + (third + fourth / n) / n) / n) / n);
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

Estimate estimate_mean(const Sample *sample, Range bounds) {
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
    if (isinf(bounds.low)) {
        double margin = student_quantile(sample->count - 1) * error;
        return (Estimate){mean, error, {mean - margin, mean + margin}};
    }
    Range interval = {bound_towards(sample, mean, bounds.low),
                      bound_towards(sample, mean, bounds.high)};
    return (Estimate){mean, error, interval};
}

/* Newcombe's way: square and add the distances to the ends of the two intervals. */
Estimate estimate_difference(Estimate before, Estimate after) {
    double mean = after.mean - before.mean;
    double down = hypot(after.mean - after.interval.low, before.interval.high - before.mean);
    double up = hypot(after.interval.high - after.mean, before.mean - before.interval.low);
    return (Estimate){
        mean, hypot(before.standard_error, after.standard_error), {mean - down, mean + up}};
}

/* Connor's formula, with a correction for continuity. */
double units_needed(Design design) {
    double level = ALPHA / (double)design.tests, difference = fabs(design.difference);
    double spread = normal_quantile(1 - level / 2) * sqrt(design.null_variance) +
                    normal_quantile(0.8) * sqrt(design.variance);
    return ceil(pow(spread / difference, 2) + 2 * design.step / difference);
}

void add_pass_at_k(size_t passed, size_t trials, size_t k_max, double *any, double *all) {
    assert(passed <= trials && k_max <= trials);
    double none = 1, every = 1;
    for (size_t drawn = 0; drawn < k_max; drawn++) {
        double left = (double)(trials - drawn);
        none *= fmax(left - (double)passed, 0) / left;
        every *= fmax((double)passed - (double)drawn, 0) / left;
        any[drawn] += 1 - none;
        all[drawn] += every;
    }
}
