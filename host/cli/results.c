/* `trialbox results` and `trialbox show`: a run's trials, as they were recorded. */
#include "cli/filters.h"
#include "results/report/csv.h"
#include "results/show.h"

enum { FORMAT_JSONL, FORMAT_CSV };

/* A line of plain ASCII is safe as it stands, and copying it is quicker than printing it anew. */
static void print_jsonl(Row *row) {
    const char *c = row->line.data;
    while (*c >= ' ' && *c < 0x7f)
        c++;
    if (*c) {
        buffer_resize(&row->line, 0);
        json_print(&row->line, row->json);
    }
    puts(row->line.data);
}

static bool list_results(const Arguments *arguments, Error *error) {
    AUTO_RESULTS results = {0};
    AUTO(selection_free) Selection selection = filters_read(arguments);
    AUTO(csv_table_free) CsvTable table = csv_table_start();
    AUTO(row_free) Row row = {0};
    int format = FORMAT_JSONL;
    uint64_t room = UINT64_MAX;
    if (!option_choice(arguments, "format", (const char *[]){"jsonl", "csv", NULL}, &format,
                       error) ||
        !option_count(arguments, "limit", &room, error) ||
        !results_open(arguments->operands.items[0], &results, error) ||
        !selection_prepare(&selection, results.plan, error))
        return false;
    RESULTS_EACH(index, &results) {
        if (!results_read(&results, index, &row, error))
            return false;
        if (!selection_keeps(&selection, row.json))
            continue;
        if (format == FORMAT_JSONL)
            print_jsonl(&row);
        else if (!csv_table_add(&table, row.json, error))
            return false;
        if (!--room)
            break;
    }
    if (format == FORMAT_CSV)
        csv_table_print(&table, stdout);
    return true;
}

static int run_results(const Arguments *arguments, Error *error) {
    return list_results(arguments, error) ? 0 : -1;
}

static int run_show(const Arguments *arguments, Error *error) {
    AUTO_RESULTS results = {0};
    uint64_t index;
    if (!results_open(arguments->operands.items[0], &results, error) ||
        !results_find(&results, arguments->operands.items[1], &index, error))
        return -1;
    bool shown = option_given(arguments, "diff") ? show_diff(&results, index, stdout, stderr, error)
                                                 : show_trial(&results, index, stdout, error);
    return shown ? 0 : -1;
}

static const Command list = {
    .name = "results",
    .operands = "DIR",
    .summary = "Print a row for each finished trial",
    .details = "A filter that is given several times keeps the rows that match any of its values.",
    .group = GROUP_RESULTS,
    .operands_min = 1,
    .operands_max = 1,
    .options =
        (const Option[]){
            {"format", "FORMAT", "jsonl (the default) or csv", 0},
            FILTER_OPTIONS,
            {"status", "STATUS", "only passed, failed, ungraded or error", 0},
            {"limit", "N", "at most this many rows", 0},
            {0},
        },
    .run = run_results,
};

static const Command show = {
    .name = "show",
    .operands = "DIR TRIAL",
    .summary = "Print one trial's steps, output and diff",
    .details = "TRIAL is the id of a result row, such as t07, or its number.",
    .group = GROUP_RESULTS,
    .operands_min = 2,
    .operands_max = 2,
    .options = (const Option[]){{"diff", NULL, "only the diff, fit for `git apply`", 0}, {0}},
    .run = run_show,
};

REGISTER(list)
REGISTER(show)
