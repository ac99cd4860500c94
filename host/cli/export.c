/* `trialbox export`: a trial in a format that other tools read. */
#include "cli/command.h"
#include "results/report/atif.h"

static int run_export(const Arguments *arguments, Error *error) {
    AUTO_RESULTS results = {0};
    uint64_t index;
    if (!option_choice(arguments, "format", (const char *[]){"atif", NULL}, &(int){0}, error) ||
        !results_open(arguments->operands.items[0], &results, error) ||
        !results_find(&results, arguments->operands.items[1], &index, error))
        return -1;
    AUTO_JSON *document = atif_of_trial(&results, index, error);
    if (!document)
        return -1;
    AUTO_BUFFER text = {0};
    json_print_indented(&text, document);
    puts(text.data);
    return 0;
}

static const Command export = {
    .name = "export",
    .operands = "DIR TRIAL",
    .summary = "Print one trial's trajectory for other tools",
    .details = "The format is the Agent Trajectory Interchange Format, version 1.8.",
    .group = GROUP_RESULTS,
    .operands_min = 2,
    .operands_max = 2,
    .options = (const Option[]){{"format", "FORMAT", "atif (the default)", 0}, {0}},
    .run = run_export,
};

REGISTER(export)
