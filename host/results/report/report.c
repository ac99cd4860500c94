#include "results/report/report.h"

#include "results/report/document.h"
#include "results/report/junit.h"
#include "results/report/metrics.h"
#include "results/report/numbers.h"
#include "results/report/page.h"
#include "results/report/summary.h"

bool report_print_arms(const char *folder, FILE *out, Error *error) {
    AUTO_DATASET dataset = {0};
    if (!dataset_load(&dataset, folder, NULL, error))
        return false;
    AUTO_JSON *summary = summary_make(&dataset, 0);
    AUTO_JSON *document = document_make_brief(summary);
    document_print_text(document, out);
    return true;
}

bool report_parse_rate(const char *text, double *rate, Error *error) {
    char *end;
    *rate = strtod(text, &end);
    bool percent = same_text(end, "%");
    *rate /= percent ? 100 : 1;
    return (end > text && (percent || !*end) && *rate >= 0 && *rate <= 1) ||
           fail(error, "--fail-under: \"%s\" is not a rate such as 0.8 or 80%%", text);
}

bool report_check_dataset(const Dataset *dataset, double rate, Error *error) {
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

bool report_check_rate(const char *folder, double rate, Error *error) {
    AUTO_DATASET dataset = {0};
    return dataset_load(&dataset, folder, NULL, error) &&
           report_check_dataset(&dataset, rate, error);
}

static bool find_baseline(const Dataset *dataset, const char *label, size_t *arm, Error *error) {
    AUTO_BUFFER known = {0};
    for (*arm = 0; label && *arm < dataset->arm_count; ++*arm) {
        if (same_text(dataset->arms[*arm].label, label))
            return true;
        buffer_printf(&known, "%s\"%s\"", *arm ? ", " : "", dataset->arms[*arm].label);
    }
    return !label || fail(error, "--baseline: \"%s\" is not one of %s", label, buffer_text(&known));
}

bool report_print(const Dataset *dataset, const ReportOptions *options, FILE *out, Error *error) {
    size_t baseline;
    if (!find_baseline(dataset, options->baseline, &baseline, error))
        return false;
    if (options->format == REPORT_JUNIT)
        return junit_print(dataset, out, error);
    AUTO_JSON *summary = summary_make(dataset, baseline);
    if (options->format == REPORT_JSON) {
        AUTO_BUFFER text = {0};
        json_print_indented(&text, summary);
        fputs(text.data, out);
        return true;
    }
    AUTO_JSON *document = document_make(summary);
    if (options->format == REPORT_HTML)
        return page_print(dataset, summary, document, options->detail_size, out, error);
    (options->format == REPORT_TEXT ? document_print_text : document_print_markdown)(document, out);
    return true;
}
