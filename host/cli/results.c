/* `trialbox results`, `show` and `export`: a run's trials, as they were recorded. */
#include "cli/filters.h"
#include "cli/follow.h"
#include "results/output/output.h"

/* The first operand is the run, and the second, if there is one, a trial. */
static int print_rows(const Arguments *arguments, OutputRequest request, Error *error) {
    AUTO_DATASET dataset = {.selection = filters_read(arguments)};
    request.command = arguments->command->name;
    request.trial = arguments->operands.items[1];
    request.detail_size = PAGE_DETAIL_SIZE;
    bool ok = option_count(arguments, "limit", &request.limit, error) &&
              option_count(arguments, "repeat", &request.repeat, error) &&
              dataset_open(&dataset, arguments->operands.items[0], nullptr, error) &&
              output_print(&dataset, &request, error);
    return ok ? 0 : -1;
}

int cli_results(const Arguments *arguments, Error *error) {
    const char *format = option_text(arguments, "format", "jsonl");
    return print_rows(arguments, (OutputRequest){.format = format}, error);
}

int cli_show(const Arguments *arguments, Error *error) {
    bool follow = option_given(arguments, "follow"), diff = option_given(arguments, "diff");
    const char *format = follow ? "verdict" : diff ? "diff" : "text";
    if (follow && diff)
        return fail_as(-1, error, "give --follow or --diff, not both");
    if (follow && !follow_trial(arguments->operands.items[0], arguments->operands.items[1], error))
        return -1;
    return print_rows(arguments, (OutputRequest){.built_in = "show", .format = format}, error);
}

int cli_export(const Arguments *arguments, Error *error) {
    const char *format = option_text(arguments, "format", "atif");
    return print_rows(arguments, (OutputRequest){.format = format}, error);
}
