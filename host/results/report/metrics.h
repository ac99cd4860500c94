/* Estimates and comparisons of a dataset's metrics. This turns trials into the independent units
 * that stats.h wants: a task's repeats are averaged first, and then tasks are grouped by cluster.
 */
#pragma once

#include "results/report/dataset.h"
#include "results/stats/stats.h"

/* Pass rates that are surely closer than this count as the same. */
#define MARGIN 0.05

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

/* The caller frees the result. */
TaskTotals metric_by_task(const Dataset *dataset, size_t metric, size_t arm);
void task_totals_free(TaskTotals *totals);

Estimate metric_estimate(const Dataset *dataset, size_t metric, size_t arm);

/* How two arms differ on a metric. The last three fields are for estimating how many more units
 * would settle it. */
typedef struct {
    Estimate difference;
    PValue p;
    size_t tasks, units, wins, losses;
    double spread; /* the variance that one more unit brings */
    double pooled; /* if there is only one task, the mean of the two arms */
    double step;   /* the least by which a unit can differ */
} Contrast;

/* `after` less `before`, on the tasks that both have values for. */
Contrast metric_contrast(const Dataset *dataset, size_t metric, size_t before, size_t after);
/* About how many tasks, clusters or repeats in all would show a difference in pass rate, or MARGIN
 * if that is larger. `tests` is how many comparisons there are. */
double contrast_units_needed(const Dataset *dataset, const Contrast *contrast, size_t tests);
