#include "results/run_folder.h"

#include "units.h"
#include "util/files.h"

#include <inttypes.h>

cJSON *run_folder_read_plan(const char *folder, Error *error) {
    AUTO_FREE char *path = path_join(folder, "run.json");
    cJSON *plan = json_read_file(path, GIB, error);
    double format = json_number(plan, "format", 0);
    if (!plan)
        error_add_context(error, "%s is not a run's folder", folder);
    else if (format > RUN_FORMAT)
        error_set(error, "%s has format %g, which needs a newer trialbox", folder, format);
    else if (format != RUN_FORMAT)
        error_set(error, "%s is not a run's folder: its run.json has no format", folder);
    if (format != RUN_FORMAT)
        json_free(&plan);
    return plan;
}

bool run_folder_read_tasks(const char *folder, TaskVisitor visit, void *context, Error *error) {
    AUTO_JSON *plan = run_folder_read_plan(folder, error);
    JSON_EACH (task, json_get(plan, "tasks"))
        if (!visit(task, context, error))
            return false;
    return plan;
}

bool run_folder_read_journal(const char *folder, JournalVisitor visit, void *context,
                             Error *error) {
    AUTO_FREE char *path = path_join(folder, "journal.jsonl");
    AUTO_FCLOSE FILE *journal = fopen(path, "re");
    AUTO_FREE char *line = NULL;
    if (!journal)
        return fail_errno(error, "%s", path);
    size_t capacity = 0, number = 1;
    uint64_t offset = 0;
    for (ssize_t length;
         (length = getline(&line, &capacity, journal)) > 0 && line[length - 1] == '\n';
         offset += (uint64_t)length, number++) {
        line[length - 1] = '\0';
        if (!visit(line, (size_t)length - 1, offset, context, error))
            return fail_within(error, "%s:%zu", path, number);
    }
    return !ferror(journal) || fail_errno(error, "%s", path);
}

bool trial_id_parse(const char *id, uint64_t total, uint64_t *index) {
    return parse_count(id + (*id == 't'), index) && (*index)-- && *index < total;
}

char *trial_id_format(uint64_t index, uint64_t total) {
    return format_text("t%0*" PRIu64, snprintf(NULL, 0, "%" PRIu64, total), index + 1);
}

char *run_folder_trial_path(const char *folder, const char *id, const char *name) {
    return format_text("%s/trials/%s/%s", folder, id, name);
}
