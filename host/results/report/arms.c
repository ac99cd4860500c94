/* What a summary says of each arm by itself. */
#include "results/report/metrics.h"
#include "results/report/summary.h"

static void add_counts(cJSON *json, const Dataset *dataset, const Arm *arm) {
    static const char *const keys[STATUS_COUNT] = {"passed", "failed", "ungraded", "errors"};
    size_t statuses[STATUS_COUNT] = {0}, friction = 0;
    for (size_t i = 0; i < arm->count; i++) {
        statuses[dataset->trials[arm->trials[i]].status]++;
        friction += dataset->trials[arm->trials[i]].friction;
    }
    json_set_number(json, "trials", (double)arm->count);
    for (Status status = 0; status < STATUS_COUNT; status++)
        json_set_number(json, keys[status], (double)statuses[status]);
    json_set_number(json, "friction", (double)friction);
}

/* Each k is averaged over the tasks that have k graded trials. */
static void add_chances(cJSON *json, const Cells *cells) {
    double any[PASS_AT_K_MAX] = {0}, all[PASS_AT_K_MAX] = {0}, tasks[PASS_AT_K_MAX] = {0};
    int length = 0;
    for (size_t i = 0; i < cells->count; i++) {
        size_t k_max = smaller(cells->items[i].count, PASS_AT_K_MAX);
        add_pass_at_k((size_t)cells->items[i].sum, cells->items[i].count, k_max, any, all);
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

/* One unknown amount makes a sum unknown, unless it is the cost of no tokens or is an error's. */
static cJSON *describe_use(const Dataset *dataset, const Arm *arm, Use use) {
    double sums[STATUS_COUNT] = {0}, counts[STATUS_COUNT] = {0}, none = NAN;
    for (size_t i = 0; i < arm->count; i++) {
        const Trial *trial = &dataset->trials[arm->trials[i]];
        bool nothing =
            trial->status == STATUS_ERROR || (use == USE_COST && !trial->use[USE_TOKENS]);
        counts[trial->status]++;
        if (!isnan(trial->use[use]))
            none = 0;
        if (!isnan(trial->use[use]) || !nothing)
            sums[trial->status] += trial->use[use];
    }
    double graded = none + sums[STATUS_PASSED] + sums[STATUS_FAILED];
    double ok = graded + sums[STATUS_UNGRADED];
    cJSON *json = cJSON_CreateObject();
    json_set_number(json, "total", ok + sums[STATUS_ERROR]);
    json_set_number(json, "per_trial", ok / ((double)arm->count - counts[STATUS_ERROR]));
    json_set_number(json, "per_success", graded / counts[STATUS_PASSED]);
    return json;
}

static cJSON *describe_score(const Dataset *dataset, size_t measure, Estimate estimate) {
    cJSON *json = cJSON_CreateObject();
    json_set_estimate(json, "mean", estimate);
    json_set(json, "judged", cJSON_CreateBool(dataset->measures[measure].judged));
    return json;
}

static cJSON *describe_arm(const Dataset *dataset, size_t number) {
    static const char *const uses[USE_COUNT] = {"seconds", "tokens", "cost"};
    const Arm *arm = &dataset->arms[number];
    AUTO_CELLS cells = measure_cells(dataset, MEASURE_PASS, number);
    Estimate rate = measure_estimate(dataset, MEASURE_PASS, number);
    cJSON *json = cJSON_CreateObject();
    for (SelectionKey key = BY_AGENT; key <= BY_TREATMENT; key++)
        json_set_text(json, SELECTION_KEYS[key], json_text(arm->plan, SELECTION_KEYS[key], NULL));
    json_set_text(json, "label", arm->label);
    json_set_number(json, "run", (double)arm->run);
    add_counts(json, dataset, arm);
    json_set_number(json, "tasks", (double)cells.count);
    json_set_estimate(json, "pass_rate", rate);
    add_chances(json, &cells);
    Estimate score = dataset->scored ? measure_estimate(dataset, MEASURE_SCORE, number) : rate;
    json_set(json, "score", describe_score(dataset, MEASURE_SCORE, score));
    cJSON *scores = json_set(json, "scores", cJSON_CreateObject());
    for (size_t measure = MEASURE_NAMED; measure < dataset->measure_count; measure++)
        json_set(scores, dataset->measures[measure].name,
                 describe_score(dataset, measure, measure_estimate(dataset, measure, number)));
    for (Use use = 0; use < USE_COUNT; use++)
        json_set(json, uses[use], describe_use(dataset, arm, use));
    return json;
}

cJSON *summary_arms(const Dataset *dataset) {
    cJSON *arms = cJSON_CreateArray();
    for (size_t i = 0; i < dataset->arm_count; i++)
        cJSON_AddItemToArray(arms, describe_arm(dataset, i));
    return arms;
}
