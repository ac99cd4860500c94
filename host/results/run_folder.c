#include "results/run_folder.h"

#include "results/format_1.h"
#include "results/task_reader.h"
#include "units.h"

#include <inttypes.h>

#define PLAN_SIZE_MAX (4 * GIB)

static cJSON *parse_plan(const char *path, FILE **file, Error *error) {
    AUTO_BUFFER text = {};
    struct stat status;
    if (!(*file = fopen(path, "re")) || fstat(fileno(*file), &status) < 0) {
        error_set_errno(error, "%s", path);
        return nullptr;
    }
    if (!S_ISREG(status.st_mode) || (uint64_t)status.st_size > PLAN_SIZE_MAX)
        return fail_as(nullptr, error, "%s is not a plain file of up to 4 GiB", path);
    cJSON *plan = format_1_read_without_meta(*file, &text, error)
                      ? json_parse(buffer_text(&text), text.length, error)
                      : nullptr;
    if (!plan)
        error_add_context(error, "%s", path);
    return plan;
}

cJSON *run_folder_read_stored_plan(const char *folder, FILE **file, Error *error) {
    AUTO_FREE char *path = path_join(folder, "run.json");
    cJSON *plan = parse_plan(path, file, error);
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
    AUTO_FCLOSE FILE *file = nullptr;
    cJSON *plan = run_folder_read_stored_plan(folder, &file, error);
    if (json_number(plan, "format", 0) == 1)
        format_1_upgrade(plan);
    return plan;
}

bool run_folder_read_tasks(const char *folder, TaskVisitor visit, void *context, Error *error) {
    AUTO_TASK_READER reader = {};
    if (!task_reader_open(&reader, folder, error))
        return false;
    while (task_reader_next(&reader, error)) {
        if (!reader.task)
            return true;
        if (!visit(reader.task, context, error))
            return !reader.plan && fail_within(error, "%s:%zu", reader.path, reader.number);
    }
    return false;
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

static bool write_task(const cJSON *task, void *out, Error *) {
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
    int width = 1;
    while (first_total /= 10)
        width++;
    return format_text("t%0*" PRIu64, width, index + 1);
}

char *run_folder_trial_path(const char *folder, const char *id, const char *name) {
    return format_text("%s/trials/%s/%s", folder, id, name);
}
