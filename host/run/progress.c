#include "results/run_folder.h"
#include "run/run.h"

static bool note_row(const char *line, size_t length, uint64_t offset, void *context,
                     Error *error) {
    Progress *progress = context;
    AUTO_JSON *row = json_parse(line, length, error);
    uint64_t index;
    Status status = 0;
    if (!row)
        return false;
    while (status < STATUS_COUNT && !same_text(STATUS_NAMES[status], json_text(row, "status", "")))
        status++;
    if (status == STATUS_COUNT ||
        !trial_id_parse(json_text(row, "id", ""), progress->total, &index))
        return fail(error, "not a result of this run");
    progress->outcomes[index] =
        (struct Outcome){.recorded = true,
                         .agent_finished = json_text(row, "ended", NULL) &&
                                           cJSON_IsNumber(json_get(row, "changed_files")),
                         .status = status,
                         .friction = (uint32_t)cJSON_GetArraySize(json_get(row, "friction"))};
    progress->offsets[index] = offset;
    return true;
}

bool progress_read(const char *folder, uint64_t total, Progress *progress, Error *error) {
    *progress = (Progress){total, allocate(total, sizeof(struct Outcome)),
                           allocate(total, sizeof(uint64_t))};
    return run_folder_read_journal(folder, note_row, progress, error);
}

void progress_skip(const Progress *progress, Run *run,
                   bool (*again)(const Run *run, uint64_t index, const struct Outcome *outcome)) {
    run->skipped = allocate(progress->total, 1);
    for (uint64_t index = 0; index < progress->total; index++) {
        const struct Outcome *outcome = &progress->outcomes[index];
        if (!outcome->recorded || (again && again(run, index, outcome)))
            continue;
        run->skipped[index] = true;
        run->view.tally.of[outcome->status]++;
        run->view.tally.friction += outcome->friction;
    }
}

void progress_free(Progress *progress) {
    free(progress->outcomes);
    free(progress->offsets);
}
