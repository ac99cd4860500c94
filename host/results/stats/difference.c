/* One test says whether a value is ruled out as the true difference. The interval is the values
 * that it leaves, and the p-value is the lowest level at which it rules out 0. A value is ruled out
 * only if all of these agree, since each fails where another holds:
 *
 * - Student's t, which allows for a variance that is estimated from few units.
 * - A score test, which takes the variance that the units would have if the value were true. That
 *   matters if they are skewed or all alike. For single trials it is Tango's test, or Wilson's.
 * - For 0, a permutation test, which is exact however few units differ. */
#include "results/stats/stats.h"

#define BISECTIONS 32
#define Z_MAX 38 /* beyond it, a p-value is too small for a double */
#define TINY 1e-12

/* So many units are equal. Pass rates take few values, so this makes the searches below quick. */
typedef struct {
    Unit unit;
    double count;
} Bin;

/* One sample, whose mean times `weight` is a term of the difference. */
struct Term {
    Bin *bins;
    size_t count;
    double weight, mean, standard_error;
    double degrees; /* of freedom; infinite if the mean fixes the variance, so that t is not used */
    double half_step; /* if so, a correction for continuity */
    double size;      /* of a unit that the sample missed */
    Range possible;   /* the means that such a unit may have */
};

static int compare_units(const void *left, const void *right) {
    const Unit *a = left, *b = right;
    return a->size != b->size ? (a->size > b->size) - (a->size < b->size)
                              : (a->sum > b->sum) - (a->sum < b->sum);
}

static Term *add_term(Difference *difference, Sample *sample, double weight) {
    Term *term = APPEND(difference->terms, difference->count);
    Estimate estimate = sample_mean(sample);
    double sizes = 0, squares = 0;
    qsort(sample->units, sample->count, sizeof(Unit), compare_units);
    for (size_t i = 0; i < sample->count; i++) {
        if (!i || compare_units(&sample->units[i - 1], &sample->units[i]))
            APPEND(term->bins, term->count)->unit = sample->units[i];
        term->bins[term->count - 1].count++;
        sizes += sample->units[i].size;
        squares += pow(sample->units[i].size, 2);
    }
    term->weight = weight;
    term->mean = estimate.mean;
    term->standard_error = estimate.standard_error;
    term->size = squares / sizes;
    term->degrees = sizes / term->size - 1; /* by Kish's effective sample size */
    difference->mean += weight * term->mean;
    difference->standard_error = hypot(difference->standard_error, weight * term->standard_error);
    return term;
}

/* To allow that a missed unit may be anywhere within the bounds makes the interval of 20 tasks 1.7
 * times as wide as t's. So it may go beyond those seen by one step, the least by which any of them
 * differs from 0. The more of them are ties, the less that says, and the further it may go. */
static Range guess_possible(const Term *term, Range bounds) {
    double low = INFINITY, high = -INFINITY, step = 0, ties = 0, units = 0;
    for (const Bin *bin = term->bins; bin < term->bins + term->count; bin++) {
        double mean = bin->unit.sum / bin->unit.size;
        low = fmin(low, mean);
        high = fmax(high, mean);
        units += bin->count;
        if (fabs(mean) < TINY * TINY)
            ties += bin->count;
        else if (!step || fabs(mean) < step)
            step = fabs(mean);
    }
    if (isinf(bounds.low))
        return high - low > TINY * step ? (Range){low, high} : (Range){low - step, high + step};
    double reach = pow(ties / units, 2);
    return (Range){fmax(fmin(low - step, -reach), bounds.low),
                   fmin(fmax(high + step, reach), bounds.high)};
}

/* Whether the score test puts `value` more than `z` standard errors from the mean.
 *
 * Let x be a unit's distance from `value`. The likeliest distribution whose mean is `value` weighs
 * each unit by 1 / (1 + λx), and gives any weight that is left to a missed unit (Owen's empirical
 * likelihood). With its variance, the squared statistic comes to λ Σx. So this asks whether the λ
 * that would make it z² is too small to bring the mean to `value`. */
static bool score_rules_out(const Term *term, double value, double z) {
    double sign = term->mean > value ? 1 : -1, total = 0, weighted = 0;
    double missed = sign * ((sign > 0 ? term->possible.low : term->possible.high) - value);
    const Bin *end = term->bins + term->count;
    for (const Bin *bin = term->bins; bin < end; bin++)
        total += bin->count * sign * (bin->unit.sum - bin->unit.size * value);
    double lambda = z * z / total;
    if (total <= 0 || 1 + lambda * missed * term->size <= 0)
        return false;
    for (const Bin *bin = term->bins; bin < end; bin++) {
        double x = sign * (bin->unit.sum - bin->unit.size * value);
        if (1 + lambda * x <= 0)
            return false;
        weighted += bin->count * x / (1 + lambda * x);
    }
    return weighted > 0;
}

/* How far above the term's mean, or below it, the true mean may be. */
static double term_margin(const Term *term, double z, bool above) {
    double end = above ? term->possible.high : term->possible.low;
    double inside = term->mean, outside = end;
    if (term->degrees < TINY)
        return INFINITY;
    for (int round = 0; round < BISECTIONS; round++) {
        double middle = (inside + outside) / 2;
        *(score_rules_out(term, middle, z) ? &outside : &inside) = middle;
    }
    if (isinf(term->degrees))
        return fmin(fabs(outside - term->mean) + term->half_step, fabs(end - term->mean));
    double t = student_critical(normal_tails(z), term->degrees);
    return fmax(fabs(outside - term->mean), t * term->standard_error);
}

/* Newcombe's way to combine independent terms: square their margins, and add them. */
static double margin(const Difference *difference, double z, bool above) {
    double sum = 0;
    for (const Term *term = difference->terms; term < difference->terms + difference->count; term++)
        sum = hypot(sum, term->weight * term_margin(term, z, above == (term->weight > 0)));
    return sum;
}

/* The lowest level at which the margin stops short of 0. One term needs no search for that. */
static double level_of_margin(const Difference *difference) {
    const Term *only = difference->count == 1 ? difference->terms : nullptr;
    double low = 0, high = Z_MAX, distance = fabs(difference->mean);
    if (distance == 0 || (only && only->degrees < TINY))
        return 1;
    for (int round = 0; round < BISECTIONS; round++) {
        double z = (low + high) / 2;
        bool ruled_out = only ? score_rules_out(only, 0, z)
                              : margin(difference, z, difference->mean < 0) < distance;
        *(ruled_out ? &low : &high) = z;
    }
    return fmax(normal_tails(low),
                only ? student_tails(distance / only->standard_error, only->degrees) : 0);
}

static void set_p_value(Difference *difference, PValue permuted) {
    double level = level_of_margin(difference);
    difference->p = permuted.value >= level ? permuted : (PValue){level, "normal"};
}

Difference difference_paired(Sample *differences, Range bounds) {
    Difference difference = {.bounds = bounds};
    Term *term = add_term(&difference, differences, 1);
    term->possible = guess_possible(term, bounds);
    set_p_value(&difference, test_paired(differences));
    return difference;
}

static void add_trials(Difference *difference, Sample *trials, double weight, Range bounds) {
    Term *term = add_term(difference, trials, weight);
    term->possible = isinf(bounds.low) ? guess_possible(term, bounds) : bounds;
    if (!isinf(bounds.low) && (sample_is_binary(trials) || trials->count == 1))
        term->degrees = INFINITY;
    term->half_step = 0.5 / (double)trials->count;
    difference->bounds.high += fabs(weight) * (bounds.high - bounds.low) / 2;
    difference->bounds.low = -difference->bounds.high;
}

Difference difference_unpaired(Stratum *strata, size_t count, Range bounds) {
    Difference difference = {};
    for (size_t i = 0; i < count; i++) {
        add_trials(&difference, &strata[i].before, -strata[i].weight, bounds);
        add_trials(&difference, &strata[i].after, strata[i].weight, bounds);
    }
    set_p_value(&difference, test_unpaired(strata, count));
    return difference;
}

/* The last two branches bring in the permutation test, and keep rounding from undoing a verdict. */
Range difference_interval(const Difference *difference, double factor, double p) {
    double z = normal_critical(ALPHA / factor), mean = difference->mean;
    Range ends = {fmax(mean - margin(difference, z, false), difference->bounds.low),
                  fmin(mean + margin(difference, z, true), difference->bounds.high)};
    if (p >= ALPHA)
        return (Range){fmin(ends.low, 0), fmax(ends.high, 0)};
    return mean > 0 ? (Range){fmax(ends.low, TINY * mean), ends.high}
                    : (Range){ends.low, fmin(ends.high, TINY * mean)};
}

void difference_free(Difference *difference) {
    for (size_t i = 0; i < difference->count; i++)
        free(difference->terms[i].bins);
    free(difference->terms);
}
