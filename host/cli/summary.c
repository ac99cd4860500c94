#include "cli/summary.h"

#include "gateway/spending.h"
#include "results/output/output.h"
#include "results/report/metrics.h"
#include "results/report/numbers.h"

#include <math.h>

static bool print_spending(const char *folder, Error *error) {
    AUTO_STRINGS entries = {0};
    if (!spending_read(folder, &entries, error))
        return false;
    Spent spent = spending_sum(&entries, NULL);
    if (!spent.calls)
        return true;
    printf("\nspent in all: %.0f calls, %.0f tokens", spent.calls, spent.tokens);
    if (isfinite(spent.cost))
        printf(", $%.*f", spent.cost < 1 ? 4 : 2, spent.cost);
    putchar('\n');
    return true;
}

bool summary_print(const char *folder, const char *unfinished, Error *error) {
    AUTO_DATASET dataset = {0};
    putchar('\n');
    if (!dataset_open(&dataset, folder, NULL, error) ||
        !output_print(&dataset, &(OutputRequest){.built_in = "brief"}, error) ||
        !print_spending(folder, error))
        return false;
    text_print(stdout, "\n%s: trialbox %s %s\n", unfinished ? "unfinished" : "results",
               unfinished ? unfinished : "report", folder);
    return true;
}

/* Reads "0.8" or "80%". */
static bool parse_rate(const char *text, double *rate, Error *error) {
    char *end;
    *rate = strtod(text, &end);
    bool percent = same_text(end, "%");
    *rate /= percent ? 100 : 1;
    return (end > text && (percent || !*end) && *rate >= 0 && *rate <= 1) ||
           fail(error, "--fail-under: \"%s\" is not a rate such as 0.8 or 80%%", text);
}

static bool check_arms(const Dataset *dataset, double rate, Error *error) {
    const Results *run = &dataset->runs[0];
    AUTO_BUFFER under = {0};
    if (run->finished < run->total)
        return fail(error, "--fail-under: only %s of %s have finished",
                    number_count((double)run->finished).text,
                    number_counted((double)run->total, "trial").text);
    for (size_t arm = 0; arm < dataset->arm_count; arm++) {
        double actual = metric_estimate(dataset, METRIC_PASS, arm).mean;
        if (!(actual >= rate - 1e-12))
            buffer_printf(&under, "%s%s has %s", under.length ? "; " : "", dataset->arms[arm].label,
                          isnan(actual) ? "no graded trial" : number_percent(actual).text);
    }
    return !under.length ||
           fail(error, "the pass rate is under %s: %s", number_percent(rate).text, under.data);
}

bool summary_check_dataset(const Arguments *arguments, const Dataset *dataset, Error *error) {
    const char *text = option_text(arguments, "fail-under", NULL);
    double rate;
    return !text ||
           (parse_rate(text, &rate, error) && (!dataset || check_arms(dataset, rate, error)));
}

bool summary_check_rate(const Arguments *arguments, const char *folder, Error *error) {
    AUTO_DATASET dataset = {0};
    if (!folder || !option_given(arguments, "fail-under"))
        return summary_check_dataset(arguments, NULL, error);
    return dataset_open(&dataset, folder, NULL, error) && dataset_load(&dataset, error) &&
           summary_check_dataset(arguments, &dataset, error);
}
