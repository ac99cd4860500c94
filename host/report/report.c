#include "report/report.h"

#include "base/text.h"
#include "results/names.h"
#include "results/results.h"

typedef struct {
    size_t counts[STATUS_COUNT], trials, friction;
} Tally;

bool report_print_arms(const char *folder, FILE *out, Error *error) {
    AUTO_RESULTS results = {0};
    AUTO_NAMES arms = {0};
    AUTO(row_free) Row row = {0};
    AUTO_FREE Tally *tallies = NULL;
    size_t count = 0;
    if (!results_open(folder, &results, error))
        return false;
    RESULTS_EACH(index, &results) {
        if (!results_read(&results, index, &row, error))
            return false;
        AUTO_FREE char *name =
            format_text("%s %s %s", json_text(row.json, "agent", ""),
                        json_text(row.json, "model", "-"), json_text(row.json, "treatment", ""));
        size_t arm = names_add(&arms, name);
        Tally *tally = arm < count ? &tallies[arm] : APPEND(tallies, count);
        tally->trials++;
        tally->counts[row.status]++;
        tally->friction += json_first(json_get(row.json, "friction")) != NULL;
    }
    fprintf(out, "%-40s Trials  Passed  Failed  Errors  Friction\n", "Arm");
    for (size_t i = 0; i < count; i++) {
        const size_t *counts = tallies[i].counts;
        AUTO_BUFFER name = {0};
        text_add_cell(&name, names_text(&arms, i), 40);
        fprintf(out, "%s %6zu  %6zu  %6zu  %6zu  %8zu\n", name.data, tallies[i].trials,
                counts[STATUS_PASSED], counts[STATUS_FAILED], counts[STATUS_ERROR],
                tallies[i].friction);
    }
    return true;
}
