/* `trialbox report` and `trialbox compare`: what a run's trials add up to. */
#include "cli/filters.h"
#include "cli/summary.h"
#include "results/output/output.h"
#include "units.h"

bool cli_report(const Arguments *arguments, Error *error) {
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
