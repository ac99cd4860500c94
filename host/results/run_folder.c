#include "results/run_folder.h"

#include "results/format_1.h"
#include "units.h"
#include "util/files.h"

#include <inttypes.h>

/* Format 1 kept every task's `meta` in run.json, so that may be as large as Lua's memory. */
#define PLAN_SIZE_MAX (4 * GIB)
#define TASKS_FILE "tasks.jsonl"

static cJSON *read_plan_as_stored(const char *folder, Error *error) {
    AUTO_FREE char *path = path_join(folder, "run.json");
    cJSON *plan = json_read_file(path, PLAN_SIZE_MAX, error);
    double format = json_number(plan, "format", 0);
    if (format == 1 || format == RUN_FORMAT)
        return plan;
    if (!plan)
        error_add_context(error, "%s is not a run's folder", folder);
    else if (format > RUN_FORMAT)
        error_set(error, "%s has format %g, which needs a newer trialbox", folder, format);
    else
        error_set(error, "%s is not a run's folder: its run.json has no format", folder);
    json_free(&plan);
    return NULL;
}

cJSON *run_folder_read_plan(const char *folder, Error *error) {
    cJSON *plan = read_plan_as_stored(folder, error);
    if (json_number(plan, "format", 0) == 1)
        format_1_upgrade(plan);
    return plan;
}

/* A last line with no newline was cut off, or is still being written. */
static bool read_lines(const char *path, JournalVisitor visit, void *context, Error *error) {
    AUTO_FCLOSE FILE *file = fopen(path, "re");
    AUTO_FREE char *line = NULL;
    if (!file)
        return fail_errno(error, "%s", path);
    size_t capacity = 0, number = 1;
    uint64_t offset = 0;
    for (ssize_t length; (length = getline(&line, &capacity, file)) > 0 && line[length - 1] == '\n';
         offset += (uint64_t)length, number++) {
        line[length - 1] = '\0';
        if (!visit(line, (size_t)length - 1, offset, context, error))
            return fail_within(error, "%s:%zu", path, number);
    }
    return !ferror(file) || fail_errno(error, "%s", path);
}

bool run_folder_read_journal(const char *folder, JournalVisitor visit, void *context,
                             Error *error) {
    AUTO_FREE char *path = path_join(folder, "journal.jsonl");
    return read_lines(path, visit, context, error);
}

typedef struct {
    TaskVisitor visit;
    void *context;
} TaskReading;

static bool visit_task(const char *line, size_t length, uint64_t offset, void *context,
                       Error *error) {
    (void)offset;
    const TaskReading *reading = context;
    AUTO_JSON *task = json_parse(line, length, error);
    return task && reading->visit(task, reading->context, error);
}

/* Without that file, run.json says all that is known of the tasks. */
bool run_folder_read_tasks(const char *folder, TaskVisitor visit, void *context, Error *error) {
    AUTO_FREE char *path = path_join(folder, TASKS_FILE);
    if (access(path, F_OK) == 0)
        return read_lines(path, visit_task, &(TaskReading){visit, context}, error);
    AUTO_JSON *plan = read_plan_as_stored(folder, error);
    JSON_EACH (task, json_get(plan, "tasks"))
        if (!visit(task, context, error))
            return false;
    return plan;
}

bool run_folder_write_tasks(const char *folder,
                            bool (*write)(FILE *out, void *context, Error *error), void *context,
                            Error *error) {
    AUTO_FREE char *path = path_join(folder, TASKS_FILE);
    AUTO_FREE char *staging = format_text("%s.new", path);
    AUTO_FCLOSE FILE *out = fopen(staging, "we");
    if (!out)
        return fail_errno(error, "can't write %s", path);
    if (write(out, context, error) &&
        ((fflush(out) == 0 && !ferror(out) && fdatasync(fileno(out)) == 0 &&
          rename(staging, path) == 0) ||
         fail_errno(error, "can't write %s", path)))
        return true;
    unlink(staging);
    return false;
}

static bool write_task(const cJSON *task, void *out, Error *error) {
    (void)error;
    json_write_line(out, task);
    return true;
}

static bool copy_tasks(FILE *out, void *folder, Error *error) {
    return run_folder_read_tasks(folder, write_task, out, error);
}

/* What only the earlier run.json says of the tasks goes to tasks.jsonl first. */
bool run_folder_write_plan(const char *folder, const cJSON *plan, Error *error) {
    AUTO_FREE char *path = path_join(folder, "run.json");
    AUTO_FREE char *tasks = path_join(folder, TASKS_FILE);
    AUTO_BUFFER text = {0};
    json_print_indented(&text, plan);
    if (text.length > PLAN_SIZE_MAX)
        return fail(error, "the run's ids, tags and pins would take more than 4 GiB");
    return (access(path, F_OK) < 0 || access(tasks, F_OK) == 0 ||
            run_folder_write_tasks(folder, copy_tasks, (void *)folder, error)) &&
           file_replace(path, text.data, text.length, error);
}

uint64_t run_first_total(const cJSON *plan) {
    const cJSON *first = json_first(json_get(plan, "earlier_sizes"));
    return first ? json_count(first, "tasks") * json_count(first, "arms") *
                       json_count(first, "repeats")
                 : json_count(plan, "total");
}

bool trial_id_parse(const char *id, uint64_t total, uint64_t *index) {
    return parse_count(id + (*id == 't'), index) && (*index)-- && *index < total;
}

char *trial_id_format(uint64_t index, uint64_t first_total) {
    return format_text("t%0*" PRIu64, snprintf(NULL, 0, "%" PRIu64, first_total), index + 1);
}

char *run_folder_trial_path(const char *folder, const char *id, const char *name) {
    return format_text("%s/trials/%s/%s", folder, id, name);
}
