/* `trialbox results`, `show` and `export`: a run's trials, as they were recorded. */
#include "cli/filters.h"
#include "cli/follow.h"
#include "results/output/output.h"
#include "results/report/page.h"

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

static int run_results(const Arguments *arguments, Error *error) {
    const char *format = option_text(arguments, "format", "jsonl");
    return print_rows(arguments, (OutputRequest){.format = format}, error);
}

static int run_show(const Arguments *arguments, Error *error) {
    bool follow = option_given(arguments, "follow"), diff = option_given(arguments, "diff");
    const char *format = follow ? "verdict" : diff ? "diff" : "text";
    if (follow && diff)
        return fail_as(-1, error, "give --follow or --diff, not both");
    if (follow && !follow_trial(arguments->operands.items[0], arguments->operands.items[1], error))
        return -1;
    return print_rows(arguments, (OutputRequest){.built_in = "show", .format = format}, error);
}

static int run_export(const Arguments *arguments, Error *error) {
    const char *format = option_text(arguments, "format", "atif");
    return print_rows(arguments, (OutputRequest){.format = format}, error);
}

COMMAND(list) = {
    .name = "results",
    .operands = "DIR",
    .summary = "Print a row for each finished trial",
    .details = "A filter that is given several times keeps the rows that match any of its values.",
    .group = GROUP_RESULTS,
    .options =
        (const Option[]){
            {"format", "FORMAT", "jsonl (the default), csv, records or your own", 0},
            FILTER_OPTIONS,
            {"status", "STATUS", "only passed, failed, ungraded or error", 0},
            {"limit", "N", "at most this many rows", 0},
            {},
        },
    .run = run_results,
};

COMMAND(show) = {
    .name = "show",
    .operands = "DIR TRIAL",
    .summary = "Print one trial's prompt, steps, output and diff",
    .details = "TRIAL is the id of a result row, such as t07, or its number.",
    .group = GROUP_RESULTS,
    .options = (const Option[]){{"diff", nullptr, "only the diff, fit for `git apply`", 0},
                                {"follow", nullptr,
                                 "print its steps as they come, and then its verdict", 'f'},
                                {}},
    .run = run_show,
};

COMMAND(export) = {
    .name = "export",
    .operands = "DIR [TRIAL]",
    .summary = "Print a trial or a run for other tools",
    .details = "atif is the Agent Trajectory Interchange Format, version 1.8, and needs a TRIAL.\n"
               "swebench is a predictions.jsonl for SWE-bench's harness, of one arm and repeat.",
    .group = GROUP_RESULTS,
    .options =
        (const Option[]){
            {"format", "FORMAT", "atif (the default), swebench or your own", 0},
            FILTER_OPTIONS,
            FILTER_OPTION("repeat", "N", "the Nth trial of each task and arm"),
            {},
        },
    .run = run_export,
};
