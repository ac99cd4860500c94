/* What a reader should know before trusting a summary's figures. */
#include "results/report/numbers.h"
#include "results/report/summary.h"
#include "results/stats/stats.h"

#define UNEVEN_GAP 0.1

static void warn_of_unfinished(Strings *warnings, const Dataset *dataset) {
    for (const Results *run = dataset->runs; run < dataset->runs + dataset->run_count; run++)
        if (run->finished < run->total)
            strings_take(warnings,
                         format_text("%s has finished %s of %s. Verdicts hold only at the end.",
                                     dataset->run_count == 1 ? "The run" : run->folder,
                                     number_count((double)run->finished).text,
                                     number_counted((double)run->total, "trial").text));
}

static size_t count_of(const cJSON *arm, const char *key) {
    return (size_t)json_number(arm, key, 0);
}

static double error_share(const cJSON *arm) {
    return json_number(arm, "errors", 0) / json_number(arm, "trials", 0);
}

static void warn_of_errors(Strings *warnings, const cJSON *arms) {
    const cJSON *most = NULL, *least = NULL;
    double errors = 0, count = 0;
    JSON_EACH (arm, arms) {
        if (!count_of(arm, "trials"))
            continue;
        most = !most || error_share(arm) > error_share(most) ? arm : most;
        least = !least || error_share(arm) < error_share(least) ? arm : least;
        errors += json_number(arm, "errors", 0);
        count++;
    }
    if (!errors)
        return;
    strings_take(warnings, format_text("%s ended in an error. Errors count in no rate or score.",
                                       number_counted(errors, "trial").text));
    double p = test_proportions(count_of(most, "errors"), count_of(most, "trials"),
                                count_of(least, "errors"), count_of(least, "trials"));
    double gap = error_share(most) - error_share(least);
    if (gap > UNEVEN_GAP - 1e-9 || (gap > 0 && p * count * (count - 1) / 2 < ALPHA))
        strings_take(
            warnings,
            format_text("Errors fall unevenly on the arms, which may bias the comparison: "
                        "%s of the trials of %s, but %s of those of %s.",
                        number_percent(error_share(most)).text, json_text(most, "label", ""),
                        number_percent(error_share(least)).text, json_text(least, "label", "")));
}

static void warn_of_unshared_tasks(Strings *warnings, const Dataset *dataset, const cJSON *arms,
                                   const cJSON *comparisons) {
    AUTO_FREE size_t *tasks = allocate(dataset->arm_count, sizeof(size_t));
    size_t number = 0;
    JSON_EACH (arm, arms)
        tasks[number++] = count_of(arm, "tasks");
    JSON_EACH (comparison, comparisons) {
        if (tasks[count_of(comparison, "arm")] + tasks[count_of(comparison, "baseline")] >
            2 * count_of(comparison, "tasks")) {
            strings_add(warnings, "The arms were not all graded on the same tasks. A difference "
                                  "counts only the tasks that both of its arms have.");
            return;
        }
    }
}

static void warn_of_grades(Strings *warnings, const Dataset *dataset) {
    size_t regraded = 0, graded = 0, latest = 0;
    for (const DatasetTrial *trial = dataset->trials;
         trial < dataset->trials + dataset->trial_count; trial++) {
        graded += trial->status <= STATUS_FAILED;
        regraded += trial->status <= STATUS_FAILED && trial->grade > 1;
        latest = trial->grade > latest ? trial->grade : latest;
    }
    if (regraded)
        strings_take(
            warnings,
            format_text("Graded again: %s of %s, up to grade %zu. The latest grade counts.",
                        number_count((double)regraded).text,
                        number_counted((double)graded, "trial").text, latest));
}

cJSON *summary_warnings(const Dataset *dataset, const cJSON *arms, const cJSON *comparisons) {
    AUTO_STRINGS warnings = {0};
    warn_of_unfinished(&warnings, dataset);
    warn_of_errors(&warnings, arms);
    warn_of_unshared_tasks(&warnings, dataset, arms, comparisons);
    warn_of_grades(&warnings, dataset);
    if (dataset->metrics[METRIC_SCORE].judged)
        strings_add(&warnings,
                    "The score is model-judged, as is any pass or failure that rests on it.");
    if (dataset->too_many_scores)
        strings_take(&warnings, format_text("Only the first %d named scores are summed up here.",
                                            NAMED_SCORES_MAX));
    return json_new_strings(&warnings);
}
