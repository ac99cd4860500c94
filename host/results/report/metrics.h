/* Estimates and comparisons of a dataset's metrics. This turns trials into the independent units
 * that stats.h wants: a task's repeats are averaged first, and then tasks are grouped by cluster.
 */
#pragma once

#include "results/report/dataset.h"
#include "results/stats/stats.h"

/* Pass rates that are surely closer than this count as the same. */
#define MARGIN 0.05

Estimate metric_estimate(const Dataset *dataset, size_t metric, size_t arm);

/* Two arms that are compared, `after` less `before`. */
typedef struct {
    size_t before, after;
    bool against; /* see metric_contrast */
} Pair;

/* How arms differ on a metric. The last three fields are for estimating how many more units would
 * settle it. */
typedef struct {
    Difference difference; /* its own; NaN if there is no task */
    size_t tasks, units, wins, losses;
    double spread;      /* the variance that one more unit brings */
    double null_spread; /* the same if the arms were equal */
    double step;        /* the least by which a unit can differ */
} Contrast;

/* A task's difference is the mean over the pairs that have values for it in both arms. If some
 * pairs are marked `against`, their mean is subtracted from that of the rest: an interaction. */
Contrast metric_contrast(const Dataset *dataset, size_t metric, const Pair *pairs, size_t count);
/* About how many tasks, clusters or repeats in all would show a difference in pass rate, or MARGIN
 * if that is larger, when corrections multiply the p-value by `factor`. */
double contrast_units_needed(const Dataset *dataset, const Contrast *contrast, double factor);
