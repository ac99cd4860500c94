/* Each arm against its baseline, and the verdict on that. */
#include "results/report/metrics.h"
#include "results/report/numbers.h"
#include "results/report/summary.h"

/* Pass rates that are surely closer than this count as the same. */
#define MARGIN 0.05

typedef struct {
    size_t before, after;
    cJSON *json;
    Contrast contrast;
} ArmPair;

/* About how many tasks, clusters or repeats in all would show the difference. */
static double needed_to_tell(const Dataset *dataset, const Contrast *contrast, size_t tests) {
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

/* `only_these_tasks` says that the test shows a difference although the interval includes 0. */
static char *word_evidence(const Dataset *dataset, const ArmPair *pair, size_t tests,
                           bool only_these_tasks) {
    const cJSON *json = pair->json;
    Phrase p = number_member(number_p, json, "p_holm");
    AUTO_BUFFER text = {0};
    buffer_printf(&text, "The pass rate differs by %s points on %s",
                  number_member(number_points, json, "difference").text,
                  dataset->task_count == 1
                      ? "this one task"
                      : number_counted((double)pair->contrast.tasks, "shared task").text);
    if (same_text(dataset_unit(dataset), "cluster"))
        buffer_printf(&text, " in %s",
                      number_counted((double)pair->contrast.units, "cluster").text);
    buffer_printf(&text, " (95%% interval %s; p %s%s%s).",
                  number_interval(number_points, json).text, *p.text == '<' ? "< " : "= ",
                  p.text + (*p.text == '<'), tests > 1 ? " after Holm's correction" : "");
    if (only_these_tasks && dataset->task_count > 1)
        buffer_add_text(&text, " The interval includes 0, so this may not hold on other tasks.");
    return buffer_take(&text);
}

static void add_verdict(const Dataset *dataset, const ArmPair *pair, size_t tests) {
    const Estimate *difference = &pair->contrast.difference;
    const char *after = dataset->arms[pair->after].label,
               *before = dataset->arms[pair->before].label;
    const char *outcome = "unclear",
               *unit = dataset->task_count == 1 ? "repeat" : dataset_unit(dataset);
    bool significant = json_number(pair->json, "p_holm", 1) < ALPHA;
    bool only_these_tasks =
        significant && difference->interval.low <= 0 && difference->interval.high >= 0;
    double needed = NAN;
    AUTO_BUFFER verdict = {0};
    if (!pair->contrast.tasks) {
        outcome = "unknown";
        buffer_printf(&verdict, "%s and %s have no graded task in common.", after, before);
    } else if (significant) {
        outcome = difference->mean > 0 ? "better" : "worse";
        buffer_printf(&verdict, "%s is %s than %s%s.", after, outcome, before,
                      dataset->task_count == 1 ? " on this task"
                      : only_these_tasks       ? " on these tasks"
                                               : "");
    } else if (difference->interval.low > -MARGIN && difference->interval.high < MARGIN) {
        outcome = "same";
        buffer_printf(&verdict, "%s is within %g points of %s.", after, MARGIN * 100, before);
    } else {
        needed = needed_to_tell(dataset, &pair->contrast, tests);
        buffer_printf(&verdict, "Too few %ss to tell %s from %s; about %s would", unit, after,
                      before, number_count(needed).text);
        buffer_printf(&verdict, fabs(difference->mean) < MARGIN ? " show a gap of %g points." : ".",
                      MARGIN * 100);
    }
    AUTO_FREE char *evidence = word_evidence(dataset, pair, tests, only_these_tasks);
    json_set_text(pair->json, "outcome", outcome);
    json_set_number(pair->json, "needed", needed);
    json_set_text(pair->json, "verdict", verdict.data);
    json_set_text(pair->json, "evidence", pair->contrast.tasks ? evidence : NULL);
}

static void describe_contrast(cJSON *json, const Contrast *contrast) {
    json_set_number(json, "tasks", (double)contrast->tasks);
    json_set_number(json, "wins", (double)contrast->wins);
    json_set_number(json, "losses", (double)contrast->losses);
    json_set_estimate(json, "difference", contrast->difference);
    json_set_number(json, "p_value", contrast->p.value);
    json_set_text(json, "p_method", contrast->p.method);
}

/* The object in which a comparison holds a metric's figures. */
static cJSON *place_of(const Dataset *dataset, cJSON *comparison, size_t metric) {
    if (metric == METRIC_PASS)
        return comparison;
    cJSON *parent = metric == METRIC_SCORE ? comparison : json_get(comparison, "scores");
    cJSON *place = json_get(parent, dataset->metrics[metric].name);
    return place ? place : json_set(parent, dataset->metrics[metric].name, cJSON_CreateObject());
}

/* Holm's correction is over all the comparisons on one metric. */
static void compare_on(const Dataset *dataset, size_t metric, ArmPair *pairs, size_t count) {
    AUTO_FREE double *p_values = allocate(count + 1, sizeof(double));
    size_t tests = 0;
    for (size_t i = 0; i < count; i++) {
        if (metric != METRIC_SCORE || dataset->scored)
            pairs[i].contrast = metric_contrast(dataset, metric, pairs[i].before, pairs[i].after);
        describe_contrast(place_of(dataset, pairs[i].json, metric), &pairs[i].contrast);
        p_values[i] = pairs[i].contrast.p.value;
        tests += !isnan(p_values[i]);
    }
    correct_holm(p_values, count);
    for (size_t i = 0; i < count; i++) {
        json_set_number(place_of(dataset, pairs[i].json, metric), "p_holm", p_values[i]);
        if (metric != METRIC_PASS)
            continue;
        add_verdict(dataset, &pairs[i], tests);
        json_set(pairs[i].json, "scores", cJSON_CreateObject());
    }
}

/* With two runs, an arm of the second is compared with the arm of the first that has the same
 * agent, model and treatment, if there is one. */
cJSON *summary_comparisons(const Dataset *dataset, size_t baseline) {
    AUTO_FREE ArmPair *pairs = allocate(dataset->arm_count, sizeof(ArmPair));
    cJSON *list = cJSON_CreateArray();
    size_t count = 0;
    for (size_t arm = 0; arm < dataset->arm_count; arm++) {
        if (arm == baseline || dataset->arms[arm].run + 1 < dataset->run_count)
            continue;
        size_t same_arm = dataset_find_arm(dataset, 0, dataset->arms[arm].plan);
        ArmPair *pair = &pairs[count++];
        pair->before = same_arm == arm || same_arm == MAP_ABSENT ? baseline : same_arm;
        pair->after = arm;
        pair->json = cJSON_CreateObject();
        json_set_number(pair->json, "arm", (double)arm);
        json_set_number(pair->json, "baseline", (double)pair->before);
        json_set_text(pair->json, "label", dataset->arms[arm].label);
        json_set_text(pair->json, "baseline_label", dataset->arms[pair->before].label);
        cJSON_AddItemToArray(list, pair->json);
    }
    for (size_t metric = 0; metric < dataset->metric_count; metric++)
        compare_on(dataset, metric, pairs, count);
    return list;
}
