/* Seeded simulations of experiments whose truth is known: do intervals cover it, are they narrow,
 * and do tests keep their level? As a test it runs a quick form. With a number of experiments as
 * its argument, it prints the tables of docs/statistics.md. */
#include "results/stats/stats.h"

#include <setjmp.h>

#include <cmocka.h>

#define TASKS_MAX 500
#define RATES ((Range){0, 1})
#define CHANGES ((Range){-1, 1})

static int experiments = 300;
static bool is_full;

/* A share of them may miss this often: 5%, and three standard errors of the simulation. */
static double misses_max(void) {
    return ALPHA + 3 * sqrt(ALPHA * (1 - ALPHA) / experiments);
}

/* A task's chances to pass under two arms. */
typedef struct {
    double before, after;
} Task;

static double u_shaped(void) { /* Beta(0.3, 0.3), by Jöhnk's method */
    for (;;) {
        double x = pow(drand48(), 1 / 0.3), y = pow(drand48(), 1 / 0.3);
        if (x + y <= 1 && x + y > 0)
            return x / (x + y);
    }
}

static Task with_odds(double chance, double ratio) {
    return (Task){chance, chance * ratio / (1 - chance + chance * ratio)};
}

static Task middling(void) {
    return with_odds(0.2 + 0.6 * drand48(), 2);
}

static Task u_shaped_gain(void) {
    return with_odds(u_shaped(), 2);
}

static Task hard(void) {
    return with_odds(drand48() < 0.8 ? 0 : u_shaped(), 3);
}

static Task rare_large_gain(void) {
    return drand48() < 0.1 ? (Task){0, 0.95} : with_odds(u_shaped(), 1);
}

static Task all_or_nothing(void) {
    double kind = drand48();
    return (Task){kind < 0.4, kind > 0.03 && kind < 0.52};
}

static Task large_gain(void) {
    return (Task){0.2 * drand48(), 0.7 + 0.3 * drand48()};
}

static Task rare_large_loss(void) { /* the mean difference is 0 */
    return drand48() < 0.1 ? (Task){0.9, 0} : with_odds(0.4, 1.5);
}

typedef struct {
    const char *name;
    Task (*draw)(void);
    bool seldom_differs; /* so that Student's interval is no yardstick */
} Mix;

static const Mix MIXES[] = {
    {"Middling", middling, false},
    {"U-shaped", u_shaped_gain, false},
    {"Hard", hard, true},
    {"Large gain", large_gain, false},
    {"All or nothing", all_or_nothing, true},
    {"Rare large gains", rare_large_gain, false},
    {"Rare large losses", rare_large_loss, false},
};

static Task truth_of(const Mix *mix) {
    Task mean = {};
    for (int i = 0, draws = is_full ? 2000000 : 100000; i < draws; i++) {
        Task task = mix->draw();
        mean = (Task){mean.before + task.before / draws, mean.after + task.after / draws};
    }
    return mean;
}

static double pass_share(double chance, int repeats) {
    int passed = 0;
    for (int i = 0; i < repeats; i++)
        passed += drand48() < chance;
    return (double)passed / repeats;
}

typedef struct {
    size_t units;
    int repeats, largest; /* a cluster has from 1 to `largest` tasks, which are all alike */
} Size;

/* For an experiment with no effect, each task's two arms change places at random. */
static void simulate(const Mix *mix, Size size, bool no_effect, Unit *rates, Unit *changes) {
    for (size_t i = 0; i < size.units; i++) {
        Task task = mix->draw();
        int tasks = 1 + (int)(pow(drand48(), 3) * size.largest);
        rates[i] = changes[i] = (Unit){0, tasks};
        for (int j = 0; j < tasks; j++) {
            double before = pass_share(task.before, size.repeats);
            rates[i].sum += before;
            changes[i].sum += pass_share(task.after, size.repeats) - before;
        }
        changes[i].sum *= no_effect && drand48() < 0.5 ? -1 : 1;
    }
}

static bool covers(Range interval, double truth) {
    return interval.low <= truth && truth <= interval.high;
}

static Range interval_of(const Difference *difference) {
    return difference_interval(difference, 1, difference->p.value);
}

/* Shares of the experiments; and the mean width of the intervals, over that of Student's. */
typedef struct {
    double covered, t_covered, false_positives, width, rate_covered, rate_width;
} Outcome;

static Outcome measure(const Mix *mix, Task truth, Size size) {
    Unit units[2][TASKS_MAX];
    Sample rates = {units[0], size.units}, changes = {units[1], size.units};
    Outcome sum = {};
    double errors = 0, rate_errors = 0, t = student_critical(ALPHA, (double)size.units - 1);
    for (int i = 0; i < experiments; i++) {
        simulate(mix, size, false, rates.units, changes.units);
        AUTO_DIFFERENCE change = difference_paired(&changes, CHANGES);
        Range interval = interval_of(&change);
        Estimate rate = estimate_mean(&rates, RATES);
        sum.covered += covers(interval, truth.after - truth.before);
        sum.t_covered +=
            fabs(change.mean - truth.after + truth.before) <= t * change.standard_error;
        sum.width += interval.high - interval.low;
        errors += change.standard_error;
        sum.rate_covered += covers(rate.interval, truth.before);
        sum.rate_width += rate.interval.high - rate.interval.low;
        rate_errors += rate.standard_error;
        simulate(mix, size, true, rates.units, changes.units);
        AUTO_DIFFERENCE none = difference_paired(&changes, CHANGES);
        sum.false_positives += none.p.value < ALPHA;
    }
    return (Outcome){sum.covered / experiments,         sum.t_covered / experiments,
                     sum.false_positives / experiments, sum.width / (2 * t * errors),
                     sum.rate_covered / experiments,    sum.rate_width / (2 * t * rate_errors)};
}

static void intervals_cover_and_equal_arms_are_seldom_told_apart(void **state) {
    static const Size sizes[] = {{5, 1, 1},   {5, 5, 1},   {20, 1, 1},  {20, 5, 1},  {12, 2, 20},
                                 {100, 1, 1}, {10, 3, 1},  {10, 10, 1}, {20, 10, 1}, {50, 3, 1},
                                 {100, 5, 1}, {500, 1, 1}, {500, 10, 1}};
    (void)state;
    srand48(1);
    for (const Mix *mix = MIXES; mix < MIXES + LENGTH(MIXES); mix++) {
        Task truth = truth_of(mix);
        for (const Size *size = sizes; size < sizes + (is_full ? LENGTH(sizes) : 6); size++) {
            Outcome outcome = measure(mix, truth, *size);
            printf("# %s, %zu %s x %d: coverage %.1f%% (t: %.1f%%), width %.2f, false positives "
                   "%.1f%%; "
                   "of a rate: coverage %.1f%%, width %.2f\n",
                   mix->name, size->units, size->largest > 1 ? "clusters" : "tasks", size->repeats,
                   100 * outcome.covered, 100 * outcome.t_covered, outcome.width,
                   100 * outcome.false_positives, 100 * outcome.rate_covered, outcome.rate_width);
            /* A large effect on rare tasks can hide from a few precise ones; see the manual. */
            bool can_hide =
                size->units <= 20 && size->repeats == 10 && starts_with(mix->name, "Rare");
            assert_true(1 - outcome.covered <= (can_hide ? 0.13 : misses_max()));
            assert_true(1 - outcome.rate_covered <= misses_max());
            assert_true(outcome.false_positives <= misses_max());
            if (size->units == 20 && size->repeats == 5 && !mix->seldom_differs)
                assert_true(outcome.width <= 1.2);
        }
    }
}

/* The interval is told whether p is significant, which matters only to the permutation test and to
 * rounding. Otherwise it must end at 0 by itself, just at the level of the p-value. */
static void an_interval_reaches_0_at_the_level_of_its_p_value(void **state) {
    Unit units[2][TASKS_MAX];
    int checked = 0;
    (void)state;
    srand48(2);
    for (int i = 0; i < experiments; i++) {
        Size size = {20 + i % 50, 1 + i % 5, 1 + i % 3};
        simulate(&MIXES[i % LENGTH(MIXES)], size, false, units[0], units[1]);
        AUTO_DIFFERENCE change = difference_paired(&(Sample){units[1], size.units}, CHANGES);
        if (!same_text(change.p.method, "normal") || change.mean <= 0 || change.p.value > 0.5)
            continue;
        checked++;
        assert_true(difference_interval(&change, ALPHA / change.p.value / 1.02, 0).low > 1e-9);
        assert_true(difference_interval(&change, ALPHA / change.p.value * 1.02, 1).low < -1e-9);
    }
    assert_true(checked > experiments / 30);
}

/* The share of experiments with no effect that are significant at some look, where each extension
 * adds as many tasks as there were at first. */
static double extend_until_significant(const Mix *mix, Size first, size_t looks, bool corrected) {
    Unit units[2][TASKS_MAX];
    double found = 0;
    assert_in_range(first.units * looks, 1, TASKS_MAX);
    for (int i = 0; i < experiments; i++) {
        bool significant = false;
        for (size_t look = 1; look <= looks && !significant; look++) {
            simulate(mix, first, true, units[0], units[1] + (look - 1) * first.units);
            AUTO_DIFFERENCE none =
                difference_paired(&(Sample){units[1], look * first.units}, CHANGES);
            significant = none.p.value * (corrected ? correct_looks((double)look) : 1) < ALPHA;
        }
        found += significant;
    }
    return found / experiments;
}

static void extending_until_significant_seldom_succeeds(void **state) {
    static const Size sizes[] = {{20, 5, 1}, {20, 1, 1}, {10, 3, 1}, {50, 5, 1}};
    (void)state;
    srand48(3);
    for (const Size *size = sizes; size < sizes + (is_full ? LENGTH(sizes) : 1); size++) {
        for (const Mix *mix = MIXES; mix < MIXES + 2; mix++) {
            double share = extend_until_significant(mix, *size, 10, true);
            double uncorrected = extend_until_significant(mix, *size, 10, false);
            printf("# %s, %zu tasks x %d, 10 looks: false positives %.1f%%, uncorrected %.1f%%\n",
                   mix->name, size->units, size->repeats, 100 * share, 100 * uncorrected);
            assert_true(share <= misses_max() && uncorrected > share);
        }
    }
}

static Sample draw_trials(Unit *units, size_t count, double chance) {
    for (size_t i = 0; i < count; i++)
        units[i] = (Unit){pass_share(chance, 1), 1};
    return (Sample){units, count};
}

static void intervals_cover_on_one_task(void **state) {
    static const Task tasks[] = {{0, 0}, {0.5, 0.5}, {0.05, 0.9}, {0.7, 1}, {0.3, 0.6}};
    Unit units[2][TASKS_MAX];
    double lowest = 1;
    (void)state;
    srand48(4);
    for (size_t count = 3; count <= 27; count *= 3) {
        for (const Task *task = tasks; task < tasks + LENGTH(tasks); task++) {
            double covered = 0;
            for (int i = 0; i < experiments; i++) {
                Stratum stratum = {draw_trials(units[0], count, task->before),
                                   draw_trials(units[1], count, task->after), 1};
                AUTO_DIFFERENCE change = difference_unpaired(&stratum, 1, RATES);
                covered += covers(interval_of(&change), task->after - task->before);
            }
            lowest = fmin(lowest, covered / experiments);
        }
    }
    printf("# One task: lowest coverage %.1f%%\n", 100 * lowest);
    assert_true(1 - lowest <= misses_max());
}

static void the_tasks_asked_for_show_a_difference_four_times_in_five(void **state) {
    static const Task tasks[] = {{0.4, 0.6}, {0.3, 0.7}, {0.7, 0.9}};
    Unit units[TASKS_MAX];
    (void)state;
    srand48(5);
    for (const Task *task = tasks; task < tasks + LENGTH(tasks); task++) {
        for (int repeats = 1; repeats <= 3; repeats += 2) {
            double a = task->before, b = task->after, found = 0;
            double variance = (a * (1 - a) + b * (1 - b)) / repeats;
            Design design = {b - a, variance + pow(b - a, 2), variance, 1.0 / repeats,
                             correct_looks(2)};
            Sample changes = {units, (size_t)units_needed(design)};
            assert_in_range(changes.count, 1, TASKS_MAX);
            for (int i = 0; i < experiments; i++) {
                for (size_t j = 0; j < changes.count; j++)
                    units[j] = (Unit){pass_share(b, repeats) - pass_share(a, repeats), 1};
                AUTO_DIFFERENCE change = difference_paired(&changes, CHANGES);
                found += change.p.value * design.factor < ALPHA;
            }
            printf("# %zu tasks x %d: found in %.1f%%\n", changes.count, repeats,
                   100 * found / experiments);
            assert_true(found / experiments > 0.72 && found / experiments < 0.95);
        }
    }
}

int main(int count, char **arguments) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(intervals_cover_and_equal_arms_are_seldom_told_apart),
        cmocka_unit_test(an_interval_reaches_0_at_the_level_of_its_p_value),
        cmocka_unit_test(extending_until_significant_seldom_succeeds),
        cmocka_unit_test(intervals_cover_on_one_task),
        cmocka_unit_test(the_tasks_asked_for_show_a_difference_four_times_in_five),
    };
    int asked = count > 1 ? (int)strtol(arguments[1], nullptr, 10) : 0; /* 0 for an option */
    is_full = asked > 0;
    experiments = is_full ? asked : experiments;
    cmocka_set_message_output(CM_OUTPUT_TAP);
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
