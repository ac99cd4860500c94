#include "results/report/summary.h"

#include "results/report/friction.h"
#include "results/report/numbers.h"
#include "results/stats/stats.h"

#define FRICTION_EXAMPLES 20

/* The finding is the comparison of most weight: a significant one, and then the largest. */
static double weight_of(const cJSON *comparison) {
    bool significant = json_number(comparison, "p_holm", 1) < ALPHA;
    return 2 * significant + fabs(json_number(comparison, "difference", 0));
}

static void add_finding_of_arms(cJSON *summary, const Dataset *dataset) {
    const cJSON *best = NULL;
    JSON_EACH (arm, json_get(summary, "arms"))
        best = json_number(arm, "pass_rate", -1) > json_number(best, "pass_rate", -1) ? arm : best;
    if (!best) {
        json_set_text(summary, "finding",
                      dataset->trial_count ? "No trial was graded, so there is no pass rate."
                                           : "No trial has finished yet.");
        json_set_text(summary, "evidence", NULL);
        return;
    }
    double graded = json_number(best, "passed", 0) + json_number(best, "failed", 0);
    AUTO_FREE char *finding = format_text("%s has a pass rate of %s.", json_text(best, "label", ""),
                                          number_member(number_percent, best, "pass_rate").text);
    AUTO_FREE char *evidence = format_text(
        "The 95%% interval is %s, from %s on %s.", number_interval(number_percent, best).text,
        number_counted(graded, "graded trial").text,
        number_counted(json_number(best, "tasks", 0), "task").text);
    json_set_text(summary, "finding", finding);
    json_set_text(summary, "evidence", evidence);
}

static void add_finding(cJSON *summary, const Dataset *dataset) {
    const cJSON *best = NULL;
    JSON_EACH (comparison, json_get(summary, "comparisons"))
        if (json_number(comparison, "tasks", 0) &&
            (!best || weight_of(comparison) > weight_of(best)))
            best = comparison;
    if (!best) {
        add_finding_of_arms(summary, dataset);
        return;
    }
    json_set_text(summary, "finding", json_text(best, "verdict", NULL));
    json_set_text(summary, "evidence", json_text(best, "evidence", NULL));
}

cJSON *summary_make(const Dataset *dataset, size_t baseline) {
    cJSON *summary = cJSON_CreateObject();
    if (dataset->run_count > 1)
        json_set(summary, "differences", summary_differences(dataset));
    /* Keys print in the order in which they were first set. These three get their values below. */
    json_set_text(summary, "finding", NULL);
    json_set_text(summary, "evidence", NULL);
    json_set_text(summary, "warnings", NULL);
    json_set_text(summary, "unit", dataset_unit(dataset));
    json_set_text(summary, "cluster", dataset->cluster_key);
    json_set_number(summary, "tasks", (double)dataset->task_count);
    json_set_number(summary, "trials", (double)dataset->trial_count);
    const cJSON *arms = json_set(summary, "arms", summary_arms(dataset));
    const cJSON *comparisons =
        json_set(summary, "comparisons", summary_comparisons(dataset, baseline));
    json_set(summary, "warnings", summary_warnings(dataset, arms, comparisons));
    json_set_number(summary, "friction_groups", (double)dataset->friction_texts.count);
    json_set(summary, "friction", friction_rank(dataset, FRICTION_EXAMPLES));
    cJSON *runs = json_set(summary, "runs", cJSON_CreateArray());
    for (size_t run = 0; run < dataset->run_count; run++)
        cJSON_AddItemToArray(runs, summary_run(&dataset->runs[run]));
    add_finding(summary, dataset);
    return summary;
}
