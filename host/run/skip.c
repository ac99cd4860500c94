/* Taking up a run where its journal stands. */
#include "run/run.h"

bool run_skip_recorded(Run *run, const Results *results,
                       bool (*again)(const Run *run, const Row *row), Error *error) {
    AUTO(row_free) Row row = {0};
    if (results->total != plan_total(run->plan))
        return fail(error, "%s/run.json is damaged: its total is not that of its plan",
                    results->folder);
    run->skipped = allocate(results->total, 1);
    RESULTS_EACH(index, results) {
        if (!results_read(results, index, &row, error))
            return false;
        if ((run->skipped[index] = !again || !again(run, &row)))
            counts_add(&run->display.counts, row.json);
    }
    return true;
}
