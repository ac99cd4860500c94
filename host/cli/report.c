/* `trialbox report` and `trialbox compare`: what a run's trials add up to. */
#include "results/report/report.h"
#include "cli/filters.h"
#include "results/report/page.h"
#include "units.h"

static bool print_report(const Arguments *arguments, const char *const *formats, Error *error) {
    const Strings *folders = &arguments->operands;
    const char *rate_text = option_text(arguments, "fail-under", NULL);
    const char *size_text = option_text(arguments, "detail", NULL);
    AUTO_DATASET dataset = {.selection = filters_read(arguments),
                            .cluster_key = option_text(arguments, "cluster", NULL)};
    ReportOptions options = {.baseline = option_text(arguments, "baseline", NULL),
                             .detail_size = PAGE_DETAIL_SIZE};
    int format = REPORT_TEXT;
    double rate = 0;
    if (size_text && !parse_size(size_text, &options.detail_size))
        return fail(error, "--detail: \"%s\" is not a size such as 200M", size_text);
    if (!option_choice(arguments, "format", formats, &format, error) ||
        (rate_text && !report_parse_rate(rate_text, &rate, error)) ||
        !dataset_load(&dataset, folders->items[0], folders->items[1], error))
        return false;
    options.format = format;
    if (!report_print(&dataset, &options, stdout, error))
        return false;
    fflush(stdout); /* so that a log has the report before the failure */
    return !rate_text || report_check_dataset(&dataset, rate, error);
}

static int run_report(const Arguments *arguments, Error *error) {
    static const char *const formats[] = {"text", "json", "markdown", "html", "junit", NULL};
    return print_report(arguments, formats, error) ? 0 : -1;
}

static int run_compare(const Arguments *arguments, Error *error) {
    static const char *const formats[] = {"text", "json", "markdown", NULL};
    return print_report(arguments, formats, error) ? 0 : -1;
}

#define CLUSTER_OPTION                                                                             \
    { "cluster", "KEY", "count tasks with the same repo, or other key, as one unit", 0 }

static const Command report = {
    .name = "report",
    .operands = "DIR",
    .summary = "Compare a run's arms: pass rates, differences, cost and friction",
    .details = "For a page to open in a browser: trialbox report DIR --format html >report.html",
    .group = GROUP_RESULTS,
    .operands_min = 1,
    .operands_max = 1,
    .options =
        (const Option[]){
            {"format", "FORMAT", "text (the default), json, markdown, html or junit", 0},
            {"baseline", "ARM", "the arm to compare the others with, if not the first", 0},
            CLUSTER_OPTION,
            {"fail-under", "RATE", "exit with 1 if an arm's pass rate is under 0.8, say", 0},
            {"detail", "SIZE", "how much of the trials' files a page holds (48M)", 0},
            FILTER_OPTIONS,
            {0},
        },
    .run = run_report,
};

static const Command compare = {
    .name = "compare",
    .operands = "A B",
    .summary = "List what differs between two runs, and compare their arms",
    .details = "Each arm of B is compared with the same arm of A, or else with A's first.",
    .group = GROUP_RESULTS,
    .operands_min = 2,
    .operands_max = 2,
    .options =
        (const Option[]){
            {"format", "FORMAT", "text (the default), json or markdown", 0},
            CLUSTER_OPTION,
            FILTER_OPTIONS,
            {0},
        },
    .run = run_compare,
};

REGISTER(report)
REGISTER(compare)
