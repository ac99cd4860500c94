/* `trialbox report` and `trialbox compare`: what a run's trials add up to. */
#include "cli/filters.h"
#include "cli/summary.h"
#include "results/output/output.h"
#include "results/report/page.h"
#include "units.h"

static bool print_report(const Arguments *arguments, Error *error) {
    const Strings *folders = &arguments->operands;
    const char *size = option_text(arguments, "detail", nullptr);
    AUTO_DATASET dataset = {.selection = filters_read(arguments),
                            .cluster_key = option_text(arguments, "cluster", nullptr)};
    const char *label = option_text(arguments, "baseline", nullptr);
    AUTO_JSON *baseline = label ? cJSON_CreateString(label) : nullptr;
    OutputRequest request = {.command = arguments->command->name,
                             .format = option_text(arguments, "format", "text"),
                             .input = baseline,
                             .detail_size = PAGE_DETAIL_SIZE,
                             .with_pins = option_given(arguments, "pins")};
    if (size && !parse_size(size, &request.detail_size))
        return fail(error, "--detail: \"%s\" is not a size such as 200M", size);
    if (!summary_check_rate(arguments, nullptr, error) ||
        !dataset_open(&dataset, folders->items[0], folders->items[1], error) ||
        !dataset_load(&dataset, error) || !output_print(&dataset, &request, error))
        return false;
    fflush(stdout); /* so that a log has the report before the failure */
    return summary_check_dataset(arguments, &dataset, error);
}

static int run_report(const Arguments *arguments, Error *error) {
    return print_report(arguments, error) ? 0 : -1;
}

#define CLUSTER_OPTION                                                                             \
    {"cluster", "KEY", "count tasks with the same repo, or other key, as one unit", 0}
#define PINS_OPTION {"pins", nullptr, "show the digests and versions of what was used", 0}

COMMAND(report) = {
    .name = "report",
    .operands = "DIR",
    .summary = "Compare a run's arms: pass rates, differences, failures and cost",
    .details = "For a page to open in a browser: trialbox report DIR --format html >report.html",
    .group = GROUP_RESULTS,
    .options =
        (const Option[]){
            {"format", "FORMAT", "text (the default), json, markdown, html, junit or your own", 0},
            {"baseline", "ARM", "the arm to compare the others with, if not the first", 0},
            CLUSTER_OPTION,
            PINS_OPTION,
            {"fail-under", "RATE", "exit with 1 if an arm's pass rate is under 0.8, say", 0},
            {"detail", "SIZE", "the room in a page for the trials' files, compressed (128M)", 0},
            FILTER_OPTIONS,
            {},
        },
    .run = run_report,
};

COMMAND(compare) = {
    .name = "compare",
    .operands = "A B",
    .summary = "List what differs between two runs, and compare their arms",
    .details = "Each arm of B is compared with the same arm of A, or else with A's first.",
    .group = GROUP_RESULTS,
    .options =
        (const Option[]){
            {"format", "FORMAT", "text (the default), json, markdown or your own", 0},
            CLUSTER_OPTION,
            PINS_OPTION,
            FILTER_OPTIONS,
            {},
        },
    .run = run_report,
};
