#include "results/report/metrics.h"

/* Means that differ by less than this share are equal but for rounding. */
#define TIE 1e-12
#define RATES ((Range){0, 1})
#define UNKNOWN ((Difference){.mean = NAN, .standard_error = NAN, .p = {NAN, nullptr}})

/* The count and the sum of one arm's values on one task. */
typedef struct {
    size_t task, count;
    double sum;
} TaskTotal;

typedef struct {
    TaskTotal *items; /* by cluster, then by task; none is empty */
    size_t count;
} TaskTotals;

#define AUTO_TASK_TOTALS AUTO(task_totals_free) TaskTotals

static TaskTotals metric_by_task(const Dataset *dataset, size_t metric, size_t arm) {
    TaskTotals totals = {};
    for (size_t i = 0; i < dataset->arms[arm].count; i++) {
        size_t trial = dataset->arms[arm].trials[i], task = dataset->trials[trial].task;
        double value = dataset->metrics[metric].values[trial];
        if (isnan(value))
            continue;
        if (!totals.count || totals.items[totals.count - 1].task != task)
            APPEND(totals.items, totals.count)->task = task;
        totals.items[totals.count - 1].count++;
        totals.items[totals.count - 1].sum += value;
    }
    return totals;
}

static void task_totals_free(TaskTotals *totals) {
    free(totals->items);
}

static double mean_of(const TaskTotal *total) {
    return total->sum / (double)total->count;
}

static Sample by_cluster(const Dataset *dataset, const TaskTotals *totals) {
    Sample sample = {};
    for (size_t i = 0, last = 0; i < totals->count; i++) {
        size_t cluster = dataset->tasks[totals->items[i].task].cluster;
        Unit *unit = i && cluster == last ? &sample.units[sample.count - 1]
                                          : APPEND(sample.units, sample.count);
        unit->sum += mean_of(&totals->items[i]);
        unit->size++;
        last = cluster;
    }
    return sample;
}

static Sample by_trial(const Dataset *dataset, size_t metric, size_t arm) {
    Sample sample = {};
    for (size_t i = 0; i < dataset->arms[arm].count; i++) {
        double value = dataset->metrics[metric].values[dataset->arms[arm].trials[i]];
        if (!isnan(value))
            *APPEND(sample.units, sample.count) = (Unit){value, 1};
    }
    return sample;
}

static Range bounds_of(const Dataset *dataset, size_t metric, Range usual) {
    return dataset->metrics[metric].unbounded ? UNBOUNDED : usual;
}

Estimate metric_estimate(const Dataset *dataset, size_t metric, size_t arm) {
    AUTO_TASK_TOTALS totals = metric_by_task(dataset, metric, arm);
    AUTO_SAMPLE sample =
        dataset->task_count == 1 ? by_trial(dataset, metric, arm) : by_cluster(dataset, &totals);
    return estimate_mean(&sample, bounds_of(dataset, metric, RATES));
}

static bool has_interaction(const Pair *pairs, size_t count) {
    for (size_t i = 0; i < count; i++)
        if (pairs[i].against)
            return true;
    return false;
}

static void describe_strata(Contrast *contrast, const Stratum *strata, size_t count) {
    contrast->tasks = 1;
    contrast->units = SIZE_MAX;
    contrast->wins = contrast->difference.mean > TIE;
    contrast->losses = contrast->difference.mean < -TIE;
    contrast->step = 1.0 / (double)count;
    for (const Stratum *each = strata; each < strata + count; each++) {
        double a = sample_mean(&each->before).mean, b = sample_mean(&each->after).mean;
        contrast->units = smaller(contrast->units, smaller(each->before.count, each->after.count));
        contrast->spread += pow(each->weight, 2) * (a * (1 - a) + b * (1 - b));
        contrast->null_spread += pow(each->weight, 2) * (a + b) * (1 - (a + b) / 2);
    }
}

static Contrast contrast_trials(const Dataset *dataset, size_t metric, const Pair *pairs,
                                size_t count) {
    AUTO_FREE Stratum *strata = allocate(count + 1, sizeof(Stratum));
    Contrast contrast = {.difference = UNKNOWN};
    size_t kept = 0, by_side[2] = {};
    for (const Pair *pair = pairs; pair < pairs + count; pair++) {
        Stratum stratum = {by_trial(dataset, metric, pair->before),
                           by_trial(dataset, metric, pair->after), pair->against ? -1 : 1};
        if (stratum.before.count && stratum.after.count) {
            strata[kept++] = stratum;
            by_side[pair->against]++;
        } else {
            stratum_free(&stratum);
        }
    }
    for (size_t i = 0; i < kept; i++)
        strata[i].weight /= (double)by_side[strata[i].weight < 0];
    if (by_side[0] && (by_side[1] || !has_interaction(pairs, count))) {
        contrast.difference = difference_unpaired(strata, kept, bounds_of(dataset, metric, RATES));
        describe_strata(&contrast, strata, kept);
    }
    for (size_t i = 0; i < kept; i++)
        stratum_free(&strata[i]);
    return contrast;
}

static bool comes_before(const Dataset *dataset, size_t a, size_t b) {
    size_t a_cluster = dataset->tasks[a].cluster, b_cluster = dataset->tasks[b].cluster;
    return a_cluster != b_cluster ? a_cluster < b_cluster : a < b;
}

static int compare_totals(const void *left, const void *right, void *dataset) {
    size_t a = ((const TaskTotal *)left)->task, b = ((const TaskTotal *)right)->task;
    return comes_before(dataset, b, a) - comes_before(dataset, a, b);
}

/* One task's differences: in the pairs that are not `against`, and in those that are. */
typedef struct {
    TaskTotal sides[2];
    double scale; /* of the values, to tell a tie from rounding */
} TaskChange;

/* Adds the pair's difference on each task that both arms have. It merges two sorted lists. */
static void add_pair(const Dataset *dataset, size_t metric, Pair pair, TaskChange *changes) {
    AUTO_TASK_TOTALS before = metric_by_task(dataset, metric, pair.before);
    AUTO_TASK_TOTALS after = metric_by_task(dataset, metric, pair.after);
    for (size_t i = 0, j = 0; i < before.count && j < after.count;) {
        const TaskTotal *a = &before.items[i], *b = &after.items[j];
        if (a->task == b->task) {
            TaskChange *change = &changes[a->task];
            change->sides[pair.against].sum += mean_of(b) - mean_of(a);
            change->sides[pair.against].count++;
            change->scale = fmax(change->scale, fabs(mean_of(a)) + fabs(mean_of(b)));
        }
        i += !comes_before(dataset, b->task, a->task);
        j += !comes_before(dataset, a->task, b->task);
    }
}

static TaskTotals differences_by_task(const Dataset *dataset, size_t metric, const Pair *pairs,
                                      size_t count) {
    AUTO_FREE TaskChange *changes = allocate(dataset->task_count, sizeof(TaskChange));
    TaskTotals differences = {};
    bool interaction = has_interaction(pairs, count);
    for (size_t i = 0; i < count; i++)
        add_pair(dataset, metric, pairs[i], changes);
    for (size_t task = 0; task < dataset->task_count; task++) {
        const TaskTotal *sides = changes[task].sides;
        if (!sides[0].count || (interaction && !sides[1].count))
            continue;
        double difference = mean_of(&sides[0]) - (interaction ? mean_of(&sides[1]) : 0);
        *APPEND(differences.items, differences.count) =
            (TaskTotal){task, 1, fabs(difference) > TIE * changes[task].scale ? difference : 0};
    }
    if (dataset->cluster_key && differences.count)
        qsort_r(differences.items, differences.count, sizeof(TaskTotal), compare_totals,
                (void *)dataset);
    return differences;
}

Contrast metric_contrast(const Dataset *dataset, size_t metric, const Pair *pairs, size_t count) {
    if (dataset->task_count == 1)
        return contrast_trials(dataset, metric, pairs, count);
    AUTO_TASK_TOTALS differences = differences_by_task(dataset, metric, pairs, count);
    AUTO_SAMPLE sample = by_cluster(dataset, &differences);
    double most = has_interaction(pairs, count) ? 2 : 1;
    Range bounds = bounds_of(dataset, metric, (Range){-most, most});
    Contrast contrast = {
        .difference = sample.count ? difference_paired(&sample, bounds) : UNKNOWN,
        .tasks = differences.count,
        .units = sample.count,
        .step = 1,
    };
    contrast.spread = pow(contrast.difference.standard_error, 2) * (double)sample.count;
    for (size_t i = 0; i < differences.count; i++) {
        contrast.wins += differences.items[i].sum > 0;
        contrast.losses += differences.items[i].sum < 0;
    }
    for (size_t i = 0; i < sample.count; i++)
        if (fabs(sample.units[i].sum) > TIE)
            contrast.step = fmin(contrast.step, fabs(sample.units[i].sum) / sample.units[i].size);
    return contrast;
}

double contrast_units_needed(const Dataset *dataset, const Contrast *contrast, double factor) {
    double difference = fmax(fabs(contrast->difference.mean), MARGIN);
    /* If the units seen so far hardly vary, their variance is too low a guess. The least that is
     * possible is that of a few units differing by one step and the rest not at all. */
    double least = difference * fmax(contrast->step - difference, 0);
    Design design = {difference, 0, fmax(contrast->spread, least), contrast->step, factor};
    if (dataset->task_count == 1) {
        design.null_variance = fmax(contrast->null_spread, least);
        return fmax(units_needed(design), (double)contrast->units + 1);
    }
    design.null_variance = design.variance + difference * difference;
    double fewest = ceil(log2(2 * factor / ALPHA));
    return fmax(fmax(units_needed(design), fewest), (double)contrast->units + 1);
}
