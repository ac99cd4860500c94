/* Permutation tests: exact wherever that is quick, else sampled from a fixed seed, and for large
 * samples by the normal curve that they tend to. */
#include "results/stats/stats.h"

#define TINY 1e-9
#define DENOMINATOR_MAX 1000
#define LATTICE_WORK_MAX 4e6
#define ENUMERATED_MAX 20
#define SAMPLED_PAIRS_MAX 200
#define SAMPLED_TRIALS_MAX 200
#define DRAWS 19999

/* SplitMix64 */
static uint64_t next_random(uint64_t *state) {
    uint64_t mixed = *state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31;
}

static PValue sampled(size_t hits) {
    return (PValue){(double)(hits + 1) / (DRAWS + 1), "sampled"};
}

static PValue normal(double distance, double variance) {
    return (PValue){variance > 0 ? normal_tails(distance / sqrt(variance)) : 1, "normal"};
}

/* The sizes of the differences that are not 0, and how far from 0 their signed sum is. */
typedef struct {
    double *sizes, total, squares, observed;
    size_t count;
} Flips;

/* The least number that makes every size whole, or 0. */
static double common_denominator(const Flips *flips) {
    int denominator = 1;
    for (size_t i = 0; i < flips->count; i++) {
        int step = denominator;
        while (fabs(remainder(flips->sizes[i] * denominator, 1)) > TINY)
            if ((denominator += step) > DENOMINATOR_MAX)
                return 0;
    }
    return denominator;
}

/* The exact p-value when each size is a multiple of 1/denominator. Under random signs, it works out
 * the distribution of the sum of the positive sizes, one size at a time and only for the lower
 * tail. */
static PValue flip_on_lattice(const Flips *flips, double denominator) {
    long tail = lround((flips->total - flips->observed) * denominator / 2);
    AUTO_FREE double *chances = allocate(tail + 1, sizeof(double));
    double sum = 0;
    chances[0] = 1;
    for (size_t i = 0; i < flips->count; i++)
        for (long at = tail, size = lround(flips->sizes[i] * denominator); at >= 0; at--)
            chances[at] = (chances[at] + (at >= size ? chances[at - size] : 0)) / 2;
    for (long at = 0; at <= tail; at++)
        sum += chances[at];
    return (PValue){fmin(2 * sum, 1), "exact"};
}

/* Tries every assignment of signs, or else a random sample of them. For speed, each eight sizes
 * have a table of their sum under all 256 assignments. */
static PValue flip_one_by_one(const Flips *flips) {
    bool all = flips->count <= ENUMERATED_MAX;
    size_t tables = (flips->count + 7) / 8, hits = 0;
    size_t draws = all ? (size_t)1 << flips->count : DRAWS;
    AUTO_FREE double *sums = allocate(tables * 256 + 1, sizeof(double));
    for (size_t i = 0; i < flips->count; i++)
        for (size_t signs = 0; signs < 256; signs++)
            sums[i / 8 * 256 + signs] += signs >> i % 8 & 1 ? flips->sizes[i] : -flips->sizes[i];
    uint64_t state = 0;
    for (uint64_t draw = 0; draw < draws; draw++) {
        double sum = 0;
        for (uint64_t table = 0, signs = draw; table < tables; table++, signs >>= 8) {
            if (!all && table % 8 == 0)
                signs = next_random(&state);
            sum += sums[table * 256 + signs % 256];
        }
        hits += fabs(sum) >= flips->observed - TINY * flips->total;
    }
    if (all)
        return (PValue){(double)hits / (double)draws, "exact"};
    /* Hoeffding's bound goes below the least p-value that so many draws can show. */
    double bound = 2 * exp(-pow(flips->observed, 2) / flips->squares / 2);
    return (PValue){fmin(sampled(hits).value, bound), "sampled"};
}

PValue test_paired(const Sample *differences) {
    AUTO_FREE double *sizes = allocate(differences->count + 1, sizeof(double));
    Flips flips = {.sizes = sizes};
    for (size_t i = 0; i < differences->count; i++) {
        double difference = differences->units[i].sum;
        if (fabs(difference) < TINY * TINY)
            continue;
        flips.total += sizes[flips.count++] = fabs(difference);
        flips.squares += difference * difference;
        flips.observed += difference;
    }
    flips.observed = fabs(flips.observed);
    double denominator = flips.total > 1e3 * TINY ? common_denominator(&flips) : 0;
    if (denominator && flips.total * denominator * (double)flips.count <= LATTICE_WORK_MAX)
        return flip_on_lattice(&flips, denominator);
    return flips.count <= SAMPLED_PAIRS_MAX ? flip_one_by_one(&flips)
                                            : normal(flips.observed, flips.squares);
}

static double log_choose(size_t n, size_t k) {
    return lgamma((double)n + 1) - lgamma((double)k + 1) - lgamma((double)(n - k) + 1);
}

double test_proportions(size_t a, size_t a_total, size_t b, size_t b_total) {
    size_t hits = a + b;
    double observed = log_choose(a_total, a) + log_choose(b_total, b), sum = 0;
    double all = log_choose(a_total + b_total, hits);
    for (size_t k = hits - smaller(hits, b_total); k <= smaller(hits, a_total); k++) {
        double ways = log_choose(a_total, k) + log_choose(b_total, hits - k);
        sum += ways <= observed + 1e-7 ? exp(ways - all) : 0;
    }
    return fmin(sum, 1);
}

/* Writes the stratum's values, centred and scaled so that the sum of those of `before` is its part
 * of the difference. Gives the variance of that sum under shuffling. */
static double centre(const Stratum *stratum, double *values) {
    size_t chosen = stratum->before.count, count = chosen + stratum->after.count;
    double sum = 0, squares = 0, n = (double)count, product = (double)(chosen * (count - chosen));
    for (size_t i = 0; i < count; i++)
        sum += values[i] =
            i < chosen ? stratum->before.units[i].sum : stratum->after.units[i - chosen].sum;
    for (size_t i = 0; i < count; i++) {
        values[i] = (sum / n - values[i]) * stratum->weight * n / product;
        squares += values[i] * values[i];
    }
    return squares * product / n / (n - 1);
}

/* The sum of the values that fall to `before` in each stratum: by chance, if there is a `state`. */
static double deal(const Stratum *strata, size_t count, double *values, uint64_t *state) {
    double sum = 0;
    for (const Stratum *stratum = strata; stratum < strata + count; stratum++) {
        size_t size = stratum->before.count + stratum->after.count;
        for (size_t i = 0; i < stratum->before.count && i < size; i++) {
            size_t other = state ? i + next_random(state) % (size - i) : i;
            double value = values[other];
            values[other] = values[i];
            sum += values[i] = value;
        }
        values += size;
    }
    return sum;
}

static size_t count_ones(const Sample *binary) {
    return (size_t)lround(sample_mean(binary).mean * (double)binary->count);
}

PValue test_unpaired(const Stratum *strata, size_t count) {
    const Sample *a = &strata->before, *b = &strata->after;
    if (count == 1 && sample_is_binary(a) && sample_is_binary(b))
        return (PValue){test_proportions(count_ones(a), a->count, count_ones(b), b->count),
                        "exact"};
    AUTO_FREE double *values = nullptr;
    size_t trials = 0, hits = 0;
    double variance = 0;
    for (size_t i = 0; i < count; i++) {
        size_t size = strata[i].before.count + strata[i].after.count;
        values = reallocate(values, (trials + size) * sizeof(double));
        variance += centre(&strata[i], values + trials);
        trials += size;
    }
    double observed = fabs(deal(strata, count, values, nullptr));
    if (trials > SAMPLED_TRIALS_MAX)
        return normal(observed, variance);
    for (uint64_t draw = 0, state = 0; draw < DRAWS; draw++)
        hits += fabs(deal(strata, count, values, &state)) >= observed - TINY * sqrt(variance);
    return sampled(hits);
}

static int compare_targets(const void *left, const void *right) {
    double a = **(double *const *)left, b = **(double *const *)right;
    return (a > b) - (a < b);
}

void correct_holm(double *p_values, double *factors, size_t count) {
    AUTO_FREE double **order = allocate(count + 1, sizeof(double *));
    size_t tests = 0;
    for (size_t i = 0; i < count; i++)
        if (!isnan(p_values[i]))
            order[tests++] = &p_values[i];
    qsort(order, tests, sizeof *order, compare_targets);
    double highest = 0, factor = 0;
    for (size_t i = 0; i < tests; i++) {
        factor = highest < ALPHA ? (double)(tests - i) : factor;
        factors[order[i] - p_values] = factor;
        *order[i] = highest = fmin(fmax(highest, *order[i] * (double)(tests - i)), 1);
    }
}

/* The first look is tested at ALPHA. All later ones, however many there will be, share a fifth of
 * that: 1/2 of it goes to the second, 1/6 to the third, 1/12 to the fourth, and so on. */
double correct_looks(double looks) {
    return looks > 1 ? 5 * looks * (looks - 1) : 1;
}
