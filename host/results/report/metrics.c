#include "results/report/metrics.h"

/* Means that differ by less than this share are equal but for rounding. */
#define TIE 1e-12

TaskTotals metric_by_task(const Dataset *dataset, size_t metric, size_t arm) {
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

void task_totals_free(TaskTotals *totals) {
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

static Range bounds_of(const Dataset *dataset, size_t metric, double low) {
    return dataset->metrics[metric].unbounded ? UNBOUNDED : (Range){low, 1};
}

Estimate metric_estimate(const Dataset *dataset, size_t metric, size_t arm) {
    AUTO_TASK_TOTALS totals = metric_by_task(dataset, metric, arm);
    AUTO_SAMPLE sample =
        dataset->task_count == 1 ? by_trial(dataset, metric, arm) : by_cluster(dataset, &totals);
    return estimate_mean(&sample, bounds_of(dataset, metric, 0));
}

static Contrast contrast_trials(const Dataset *dataset, size_t metric, size_t before,
                                size_t after) {
    AUTO_SAMPLE a = by_trial(dataset, metric, before);
    AUTO_SAMPLE b = by_trial(dataset, metric, after);
    Estimate from = estimate_mean(&a, bounds_of(dataset, metric, 0));
    Estimate to = estimate_mean(&b, bounds_of(dataset, metric, 0));
    bool both = a.count && b.count;
    return (Contrast){
        .difference = estimate_difference(from, to),
        .p = both ? test_unpaired(&a, &b) : (PValue){NAN, nullptr},
        .tasks = both,
        .units = smaller(a.count, b.count),
        .wins = to.mean > from.mean,
        .losses = to.mean < from.mean,
        .spread = from.mean * (1 - from.mean) + to.mean * (1 - to.mean),
        .pooled = (from.mean + to.mean) / 2,
        .step = 1,
    };
}

static bool comes_before(const Dataset *dataset, size_t a, size_t b) {
    size_t a_cluster = dataset->tasks[a].cluster, b_cluster = dataset->tasks[b].cluster;
    return a_cluster != b_cluster ? a_cluster < b_cluster : a < b;
}

/* The difference of the means on each task that both have. It merges the two sorted lists. */
static TaskTotals subtract_totals(const Dataset *dataset, const TaskTotals *before,
                                  const TaskTotals *after) {
    TaskTotals differences = {};
    for (size_t i = 0, j = 0; i < before->count && j < after->count;) {
        const TaskTotal *a = &before->items[i], *b = &after->items[j];
        double difference = mean_of(b) - mean_of(a);
        if (a->task == b->task)
            *APPEND(differences.items, differences.count) =
                (TaskTotal){a->task, 1, fabs(difference) > TIE * fabs(mean_of(a)) ? difference : 0};
        i += !comes_before(dataset, b->task, a->task);
        j += !comes_before(dataset, a->task, b->task);
    }
    return differences;
}

Contrast metric_contrast(const Dataset *dataset, size_t metric, size_t before, size_t after) {
    if (dataset->task_count == 1)
        return contrast_trials(dataset, metric, before, after);
    AUTO_TASK_TOTALS a = metric_by_task(dataset, metric, before);
    AUTO_TASK_TOTALS b = metric_by_task(dataset, metric, after);
    AUTO_TASK_TOTALS differences = subtract_totals(dataset, &a, &b);
    AUTO_SAMPLE sample = by_cluster(dataset, &differences);
    Contrast contrast = {
        .difference = estimate_mean(&sample, bounds_of(dataset, metric, -1)),
        .p = sample.count ? test_paired(&sample) : (PValue){NAN, nullptr},
        .tasks = differences.count,
        .units = sample.count,
        .pooled = NAN,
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

double contrast_units_needed(const Dataset *dataset, const Contrast *contrast, size_t tests) {
    double difference = fmax(fabs(contrast->difference.mean), MARGIN);
    /* If the units seen so far hardly vary, their variance is too low a guess. The least that is
     * possible is that of a few units differing by one step and the rest not at all. */
    double least = difference * fmax(contrast->step - difference, 0);
    Design design = {difference, 0, fmax(contrast->spread, least), contrast->step, tests};
    if (dataset->task_count == 1) {
        design.null_variance = fmax(2 * contrast->pooled * (1 - contrast->pooled), least);
        return fmax(units_needed(design), (double)contrast->units + 1);
    }
    design.null_variance = design.variance + difference * difference;
    double fewest = ceil(log2(2 * (double)tests / ALPHA));
    return fmax(fmax(units_needed(design), fewest), (double)contrast->units + 1);
}
