/* Taking up a run where its journal stands. */
#include "results/attempts.h"
#include "run/run.h"
#include "util/files.h"

cJSON *trials_as_ranges(const uint8_t *chosen, uint64_t total) {
    cJSON *ranges = cJSON_CreateArray();
    for (uint64_t first = 0, end; first < total; first = end + 1) {
        for (end = first; end < total && chosen[end];)
            end++;
        if (end == first)
            continue;
        cJSON_AddItemToArray(ranges, cJSON_CreateNumber((double)first));
        cJSON_AddItemToArray(ranges, cJSON_CreateNumber((double)(end - first)));
    }
    return ranges;
}

bool run_keep_attempt(const Results *results, uint64_t index, const cJSON *row, Error *error) {
    AUTO_FREE char *id = results_trial_id(results, index);
    AUTO_FREE char *files = format_text("%s/trials/%s", results->folder, id);
    return attempt_keep(results->folder, id, files, row, error);
}

/* Calls `visit` for each trial that has a folder in that folder of the run's. */
static bool visit_folders(const Results *results, const char *name,
                          bool (*visit)(const Results *, uint64_t, Error *), Error *error) {
    AUTO_FREE char *path = path_join(results->folder, name);
    AUTO_CLOSE int folder = open(path, FOLDER_FLAGS);
    AUTO_STRINGS ids = {};
    bool ok = folder < 0 || folder_list(folder, &ids, error);
    uint64_t index;
    for (size_t i = 0; ok && i < ids.count; i++)
        ok = !trial_id_parse(ids.items[i], results->total, &index) || visit(results, index, error);
    return ok;
}

/* A crash leaves the files of the trials that were under way, which have no row. */
static bool keep_if_cut_off(const Results *results, uint64_t index, Error *error) {
    return results->places[index].length || run_keep_attempt(results, index, nullptr, error);
}

static bool restore_if_moved(const Results *results, uint64_t index, Error *error) {
    AUTO(row_free) Row row = {};
    AUTO_FREE char *id = results_trial_id(results, index);
    return !results->places[index].length ||
           (results_read(results, index, &row, error) &&
            attempt_restore(results->folder, id, row.json, error));
}

bool run_restore_attempts(const char *folder, Error *error) {
    AUTO_RESULTS results = {};
    return results_open(folder, &results, error) &&
           visit_folders(&results, "attempts", restore_if_moved, error);
}

bool run_take_up(Run *run, Results *results, bool (*again)(void *context, const Row *row),
                 void *context, Error *error) {
    AUTO(row_free) Row row = {};
    if (!results_open(run->writer.folder, results, error) ||
        !visit_folders(results, "attempts", restore_if_moved, error))
        return false;
    if (results->total != plan_total(run->plan))
        return fail(error, "%s/run.json is damaged: its total is not that of its plan",
                    results->folder);
    run->extension = (size_t)cJSON_GetArraySize(json_get(results->plan, "extensions"));
    run->skipped = allocate(results->total, 1);
    RESULTS_EACH(index, results) {
        if (!results_read(results, index, &row, error))
            return false;
        if ((run->skipped[index] = !again || !again(context, &row)))
            counts_add(&run->display.counts, row.json);
        else if (!run->regraded && !run_keep_attempt(results, index, row.json, error))
            return false;
    }
    return visit_folders(results, "trials", keep_if_cut_off, error);
}
