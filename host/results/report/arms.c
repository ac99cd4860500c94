/* What a summary says of each arm by itself. */
#include "results/report/metrics.h"
#include "results/report/summary.h"

static void add_counts(cJSON *json, const Dataset *dataset, const DatasetArm *arm) {
    static const char *const keys[STATUS_COUNT] = {"passed", "failed", "ungraded", "errors"};
    size_t statkeys[STATUS_COUNT] = {0}, friction = 0;
    for (size_t i = 0; i < arm->count; i++) {
        statkeys[dataset->trials[arm->trials[i]].status]++;
        friction += dataset->trials[arm->trials[i]].friction;
    }
    json_set_number(json, "trials", (double)arm->count);
    for (Status status = 0; status < STATUS_COUNT; status++)
        json_set_number(json, keys[status], (double)statkeys[status]);
    json_set_number(json, "friction", (double)friction);
}

/* Each k is averaged over the tasks that have k graded trials. */
static void add_pass_at_k_lists(cJSON *json, const TaskTotals *totals) {
    double any[PASS_AT_K_MAX] = {0}, all[PASS_AT_K_MAX] = {0}, tasks[PASS_AT_K_MAX] = {0};
    int length = 0;
    for (size_t i = 0; i < totals->count; i++) {
        size_t k_max = smaller(totals->items[i].count, PASS_AT_K_MAX);
        add_pass_at_k((size_t)totals->items[i].sum, totals->items[i].count, k_max, any, all);
        for (size_t k = 0; k < k_max; k++)
            tasks[k]++;
    }
    for (; length < PASS_AT_K_MAX && tasks[length]; length++) {
        any[length] /= tasks[length];
        all[length] /= tasks[length];
    }
    json_set(json, "pass_at_k", cJSON_CreateDoubleArray(any, length));
    json_set(json, "pass_all_k", cJSON_CreateDoubleArray(all, length));
    json_set(json, "tasks_at_k", cJSON_CreateDoubleArray(tasks, length));
}

/* If a trial's amount is unknown (NaN), so is each sum that it is in. There are two exceptions,
 * which count as 0: a trial that ended in an error, and the cost of a trial that used no tokens.
 * `none` stays NaN if no trial has an amount at all. */
static cJSON *describe_usage(const Dataset *dataset, const DatasetArm *arm, UsageKind kind) {
    double sums[STATUS_COUNT] = {0}, counts[STATUS_COUNT] = {0}, none = NAN;
    for (size_t i = 0; i < arm->count; i++) {
        const DatasetTrial *trial = &dataset->trials[arm->trials[i]];
        bool nothing =
            trial->status == STATUS_ERROR || (kind == USAGE_COST && !trial->usage[USAGE_TOKENS]);
        counts[trial->status]++;
        if (!isnan(trial->usage[kind]))
            none = 0;
        if (!isnan(trial->usage[kind]) || !nothing)
            sums[trial->status] += trial->usage[kind];
    }
    double graded = none + sums[STATUS_PASSED] + sums[STATUS_FAILED];
    double ok = graded + sums[STATUS_UNGRADED];
    cJSON *json = cJSON_CreateObject();
    json_set_number(json, "total", ok + sums[STATUS_ERROR]);
    json_set_number(json, "per_trial", ok / ((double)arm->count - counts[STATUS_ERROR]));
    json_set_number(json, "per_success", graded / counts[STATUS_PASSED]);
    return json;
}

static cJSON *describe_score(const Dataset *dataset, size_t metric, Estimate estimate) {
    cJSON *json = cJSON_CreateObject();
    json_set_estimate(json, "mean", estimate);
    json_set(json, "judged", cJSON_CreateBool(dataset->metrics[metric].judged));
    return json;
}

static cJSON *describe_arm(const Dataset *dataset, size_t number) {
    static const char *const keys[USAGE_COUNT] = {"seconds", "tokens", "cost"};
    const DatasetArm *arm = &dataset->arms[number];
    AUTO_TASK_TOTALS totals = metric_by_task(dataset, METRIC_PASS, number);
    Estimate rate = metric_estimate(dataset, METRIC_PASS, number);
    cJSON *json = cJSON_CreateObject();
    for (SelectionKey key = BY_AGENT; key <= BY_TREATMENT; key++)
        json_set_text(json, SELECTION_KEYS[key], json_text(arm->plan, SELECTION_KEYS[key], NULL));
    json_set_text(json, "label", arm->label);
    json_set_number(json, "run", (double)arm->run);
    add_counts(json, dataset, arm);
    json_set_number(json, "tasks", (double)totals.count);
    json_set_estimate(json, "pass_rate", rate);
    add_pass_at_k_lists(json, &totals);
    Estimate score = dataset->scored ? metric_estimate(dataset, METRIC_SCORE, number) : rate;
    json_set(json, "score", describe_score(dataset, METRIC_SCORE, score));
    cJSON *scores = json_set(json, "scores", cJSON_CreateObject());
    for (size_t metric = METRIC_NAMED; metric < dataset->metric_count; metric++)
        json_set(scores, dataset->metrics[metric].name,
                 describe_score(dataset, metric, metric_estimate(dataset, metric, number)));
    for (UsageKind kind = 0; kind < USAGE_COUNT; kind++)
        json_set(json, keys[kind], describe_usage(dataset, arm, kind));
    return json;
}

cJSON *summary_arms(const Dataset *dataset) {
    cJSON *arms = cJSON_CreateArray();
    for (size_t i = 0; i < dataset->arm_count; i++)
        cJSON_AddItemToArray(arms, describe_arm(dataset, i));
    return arms;
}
