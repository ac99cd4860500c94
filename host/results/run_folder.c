#include "results/run_folder.h"

#include "results/format_1.h"
#include "results/shards.h"
#include "units.h"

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
    return nullptr;
}

cJSON *run_folder_read_plan(const char *folder, Error *error) {
    cJSON *plan = read_plan_as_stored(folder, error);
    if (json_number(plan, "format", 0) == 1)
        format_1_upgrade(plan);
    return plan;
}

static bool read_task_lines(const char *path, TaskVisitor visit, void *context, Error *error) {
    AUTO_TAIL tail = {.file = fopen(path, "re")};
    for (size_t number = 1; tail_next_line(&tail); number++) {
        AUTO_JSON *task = json_parse(tail.line, tail.length - 1, error);
        if (!task || !visit(task, context, error))
            return fail_within(error, "%s:%zu", path, number);
    }
    return (tail.file && !tail.failure) || fail_errno(error, "%s", path);
}

/* Without that file, run.json says all that is known of the tasks. */
bool run_folder_read_tasks(const char *folder, TaskVisitor visit, void *context, Error *error) {
    AUTO_FREE char *path = path_join(folder, TASKS_FILE);
    if (access(path, F_OK) == 0)
        return read_task_lines(path, visit, context, error);
    AUTO_JSON *plan = read_plan_as_stored(folder, error);
    JSON_EACH (task, json_get(plan, "tasks"))
        if (!visit(task, context, error))
            return false;
    return plan;
}

bool run_folder_write_tasks(const char *folder, FileWriter write, void *context, Error *error) {
    AUTO_FREE char *path = path_join(folder, TASKS_FILE);
    /* A new run does not wait for the disk here: `resume` writes again what a crash has lost. */
    AUTO_FCLOSE FILE *first = fopen(path, "wxe");
    if (!first)
        return file_replace_with(path, write, context, error);
    return write(first, context, error) &&
           ((fflush(first) == 0 && !ferror(first)) || fail_errno(error, "can't write %s", path));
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
    AUTO_BUFFER text = {};
    json_print_indented(&text, plan);
    if (text.length > PLAN_SIZE_MAX)
        return fail(error, "the run's ids, tags and pins would take more than 4 GiB");
    return (access(path, F_OK) < 0 || access(tasks, F_OK) == 0 ||
            file_replace_with(tasks, copy_tasks, (void *)folder, error)) &&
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
    return format_text("t%0*" PRIu64, snprintf(nullptr, 0, "%" PRIu64, first_total), index + 1);
}

char *run_folder_trial_path(const char *folder, const char *id, const char *name) {
    return format_text("%s/trials/%s/%s", folder, id, name);
}
