/* Seeded simulations of experiments whose truth is known: do intervals cover it, do tests keep
 * their level, and are as many tasks as we ask for enough? */
#include "results/stats/stats.h"

#include <setjmp.h>

#include <cmocka.h>

#define EXPERIMENTS 400
/* 95%, less three standard errors of that many experiments */
#define COVERAGE_MIN 0.917
#define UNITS_MAX 200

/* Tasks of two kinds, with a chance to pass on each of two arms. */
typedef struct {
    double share; /* of the first kind */
    double chances[2][2];
} World;

static const World WORLDS[] = {
    {1, {{0, 0}, {0, 0}}},        {1, {{1, 0}, {0, 0}}},
    {1, {{0.5, 0.5}, {0, 0}}},    {1, {{0.02, 0.97}, {0, 0}}},
    {0.5, {{0, 1}, {1, 0}}},      {0.9, {{1, 1}, {0, 0.5}}},
    {0.85, {{0.6, 0.8}, {1, 0}}}, {0.7, {{0.1, 0.3}, {0.8, 0.95}}},
};

static double pass_share(double chance, int repeats) {
    int passed = 0;
    for (int i = 0; i < repeats; i++)
        passed += drand48() < chance;
    return (double)passed / repeats;
}

/* All tasks of a cluster are of one kind. Clusters have from 1 to `largest` tasks. */
static void simulate(const World *world, int repeats, int largest, Sample *rates, Sample *changes) {
    for (size_t i = 0; i < rates->count; i++) {
        const double *chances = world->chances[drand48() >= world->share];
        int size = 1 + (int)(pow(drand48(), 3) * largest);
        rates->units[i] = changes->units[i] = (Unit){0, size};
        for (int task = 0; task < size; task++) {
            double before = pass_share(chances[0], repeats);
            rates->units[i].sum += before;
            changes->units[i].sum += pass_share(chances[1], repeats) - before;
        }
    }
}

static double truth_of(const World *world, int arm) {
    return world->share * world->chances[0][arm] + (1 - world->share) * world->chances[1][arm];
}

static bool covers(Estimate estimate, double truth) {
    return estimate.interval.low <= truth && truth <= estimate.interval.high;
}

static void check_coverage(size_t count, int repeats, int largest) {
    Unit units[2][UNITS_MAX];
    Sample rates = {units[0], count}, changes = {units[1], count};
    double lowest = 1;
    for (const World *world = WORLDS; world < WORLDS + LENGTH(WORLDS); world++) {
        double rates_covered = 0, changes_covered = 0, truth = truth_of(world, 0);
        for (int i = 0; i < EXPERIMENTS; i++) {
            simulate(world, repeats, largest, &rates, &changes);
            rates_covered += covers(estimate_mean(&rates, (Range){0, 1}), truth);
            changes_covered +=
                covers(estimate_mean(&changes, (Range){-1, 1}), truth_of(world, 1) - truth);
        }
        lowest = fmin(lowest, fmin(rates_covered, changes_covered) / EXPERIMENTS);
    }
    printf("# %zu units of up to %d tasks, %d repeats: lowest coverage %.3f\n", count, largest,
           repeats, lowest);
    assert_true(lowest >= COVERAGE_MIN);
}

static void intervals_cover_with_few_tasks_and_many(void **state) {
    (void)state;
    static const size_t counts[] = {1, 2, 3, 5, 10, 30, 120};
    srand48(1);
    for (size_t i = 0; i < LENGTH(counts); i++) {
        check_coverage(counts[i], 1, 1);
        check_coverage(counts[i], 5, 1);
    }
}

static void intervals_cover_with_uneven_clusters(void **state) {
    (void)state;
    srand48(2);
    check_coverage(4, 2, 20);
    check_coverage(12, 2, 20);
}

static Sample draw_trials(Unit *units, size_t count, double chance) {
    for (size_t i = 0; i < count; i++)
        units[i] = (Unit){pass_share(chance, 1), 1};
    return (Sample){units, count};
}

static void intervals_cover_on_one_task(void **state) {
    (void)state;
    static const double chances[][2] = {{0, 0}, {0.5, 0.5}, {0.05, 0.9}, {0.7, 1}};
    Unit units[2][UNITS_MAX];
    srand48(3);
    for (size_t count = 3; count <= 27; count *= 3) {
        for (size_t world = 0; world < LENGTH(chances); world++) {
            double covered = 0;
            for (int i = 0; i < EXPERIMENTS; i++) {
                Sample a = draw_trials(units[0], count, chances[world][0]);
                Sample b = draw_trials(units[1], count, chances[world][1]);
                covered += covers(estimate_difference(estimate_mean(&a, (Range){0, 1}),
                                                      estimate_mean(&b, (Range){0, 1})),
                                  chances[world][1] - chances[world][0]);
            }
            assert_true(covered / EXPERIMENTS >= COVERAGE_MIN);
        }
    }
}

static double share_significant(const World *world, size_t count, int repeats) {
    Unit units[2][UNITS_MAX];
    Sample rates = {units[0], count}, changes = {units[1], count};
    double significant = 0;
    assert_in_range(count, 1, UNITS_MAX);
    for (int i = 0; i < EXPERIMENTS; i++) {
        simulate(world, repeats, 1, &rates, &changes);
        significant += test_paired(&changes).value < ALPHA;
    }
    printf("# %zu tasks, %d repeats: significant in %.3f\n", count, repeats,
           significant / EXPERIMENTS);
    return significant / EXPERIMENTS;
}

static void equal_arms_are_seldom_told_apart(void **state) {
    (void)state;
    World equal = {0.6, {{0.3, 0.3}, {0.9, 0.9}}};
    srand48(4);
    for (size_t count = 6; count <= 150; count *= 5)
        assert_true(share_significant(&equal, count, 3) <= 1 - COVERAGE_MIN);
}

static void the_tasks_asked_for_show_a_difference_four_times_in_five(void **state) {
    (void)state;
    static const double chances[][2] = {{0.4, 0.6}, {0.3, 0.7}, {0.7, 0.9}};
    srand48(5);
    for (size_t i = 0; i < LENGTH(chances); i++) {
        for (int repeats = 1; repeats <= 3; repeats += 2) {
            double a = chances[i][0], b = chances[i][1];
            double variance = (a * (1 - a) + b * (1 - b)) / repeats;
            Design design = {b - a, variance + pow(b - a, 2), variance, 1.0 / repeats, 1};
            double power =
                share_significant(&(World){1, {{a, b}}}, (size_t)units_needed(design), repeats);
            assert_true(power > 0.72 && power < 0.92);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(intervals_cover_with_few_tasks_and_many),
        cmocka_unit_test(intervals_cover_with_uneven_clusters),
        cmocka_unit_test(intervals_cover_on_one_task),
        cmocka_unit_test(equal_arms_are_seldom_told_apart),
        cmocka_unit_test(the_tasks_asked_for_show_a_difference_four_times_in_five),
    };
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
