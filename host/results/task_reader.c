#include "results/task_reader.h"

#include "results/format_1.h"
#include "results/run_folder.h"

typedef struct {
    size_t number;
    off_t offset;
} Place;

bool task_reader_open(TaskReader *reader, const char *folder, Error *error) {
    reader->path = path_join(folder, TASKS_FILE);
    if ((reader->lines.file = fopen(reader->path, "re")))
        return true;
    if (errno != ENOENT)
        return fail_errno(error, "%s", reader->path);
    free(reader->path);
    reader->path = path_join(folder, "run.json");
    reader->plan = run_folder_read_stored_plan(folder, &reader->lines.file, error);
    reader->next = json_first(json_get(reader->plan, "tasks"));
    return reader->plan;
}

void task_reader_close(TaskReader *reader) {
    free(reader->path);
    tail_close(&reader->lines);
    json_free(&reader->plan);
    json_free(&reader->record);
    map_free(&reader->places);
    *reader = (TaskReader){};
}

bool task_reader_next(TaskReader *reader, Error *error) {
    Tail *lines = &reader->lines;
    json_free(&reader->record);
    reader->task = nullptr;
    if (reader->plan ? !reader->next : !tail_next_line(lines))
        return !lines->failure ||
               fail_code(error, lines->failure, "%s: %s", reader->path, strerror(lines->failure));
    reader->number++;
    if (!reader->plan)
        return (reader->task = reader->record =
                    json_parse(lines->line, lines->length - 1, error)) ||
               fail_within(error, "%s:%zu", reader->path, reader->number);
    reader->task = reader->record = format_1_read_task(lines->file, reader->next, error);
    reader->next = reader->next->next;
    return reader->task || fail_within(error, "%s: task %zu", reader->path, reader->number);
}

static bool is_at(const TaskReader *reader, const char *id) {
    return reader->task && same_text(json_text(reader->task, "id", ""), id);
}

static void go_to(TaskReader *reader, const Place *place) {
    if (reader->number != place->number)
        fseeko(reader->lines.file, place->offset, SEEK_SET);
    reader->number = place->number;
}

/* Rows come mostly in the order of their tasks, so most records are parsed once. The place of the
 * first that has not been met is kept under a key that is no text. */
bool task_reader_find(TaskReader *reader, const Results *run, const char *id, Error *error) {
    static const char unmet[] = "\xff";
    if (is_at(reader, id))
        return true;
    if (run->old_metas.file) {
        json_free(&reader->record);
        return (reader->task = reader->record = format_1_find_task(&run->old_metas, id, error)) ||
               fail_within(error, "%s/run.json: task %s", run->folder, id);
    }
    if (!reader->path && !task_reader_open(reader, run->folder, error))
        return false;
    if (reader->plan)
        return fail(error, "%s/" TASKS_FILE " is gone", run->folder);
    const Place *place = map_lookup(&reader->places, id, strlen(id));
    if (place) {
        go_to(reader, place);
        return task_reader_next(reader, error);
    }
    if ((place = map_lookup(&reader->places, unmet, sizeof unmet)))
        go_to(reader, place);
    for (;;) {
        Place here = {reader->number, ftello(reader->lines.file)};
        map_put(&reader->places, unmet, sizeof unmet, &here, sizeof here);
        if (is_at(reader, id))
            return true;
        if (!task_reader_next(reader, error))
            return false;
        if (!reader->task)
            return true;
        const char *met = json_text(reader->task, "id", "");
        map_put(&reader->places, met, strlen(met), &here, sizeof here);
    }
}
