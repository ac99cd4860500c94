#include "results/results.h"

#include "results/attempts.h"
#include "util/files.h"
#include "util/map.h"
#include "util/text.h"

#include <inttypes.h>

#define DAMAGED_LINES_NAMED 10

const char *const STATUS_NAMES[] = {"passed", "failed", "ungraded", "error", nullptr};

/* Our own rows start with their id, which saves parsing each twice. */
static bool read_leading_id(const char *line, uint64_t total, uint64_t *index) {
    static const char start[] = "{\"id\":\"";
    char id[24] = "";
    if (!starts_with(line, start))
        return false;
    size_t length = strcspn(line + strlen(start), "\"");
    if (length < sizeof id)
        memcpy(id, line + strlen(start), length);
    return trial_id_parse(id, total, index);
}

/* A command may open a run several times, and names each line once. */
static void tell_damage(const Error *damage) {
    static StringMap told;
    if (told.count > DAMAGED_LINES_NAMED ||
        map_set_once(&told, damage->text, strlen(damage->text), ""))
        return;
    text_print(stderr, "trialbox: %s\n",
               told.count > DAMAGED_LINES_NAMED ? "more lines are damaged" : damage->text);
}

bool results_drop_if_damaged(Results *results, uint64_t index, const Error *cause) {
    AUTO_FREE char *id = results_trial_id(results, index);
    Error damage = *cause;
    if (cause->code != EBADMSG)
        return false;
    error_add_context(&damage, "trial %s has no result until `trialbox resume` runs it again", id);
    tell_damage(&damage);
    results->places[index] = (RowPlace){};
    results->finished--;
    return true;
}

static bool fail_as_damaged(const Results *results, uint32_t line, Error *error) {
    error->code = EBADMSG;
    return fail_within(error, "%s/journal.jsonl:%" PRIu32 " is damaged", results->folder, line);
}

static cJSON *parse_line(const char *line, size_t length, Error *error) {
    return length <= ROW_SIZE_MAX
               ? json_parse(line, length, error)
               : fail_as(nullptr, error, "it is larger than the limit of %d bytes", ROW_SIZE_MAX);
}

/* A damaged line that still names its trial counts as that trial's row until it is read. So an
 * earlier row, which it had replaced, never counts in its place. */
static void note_place(Results *results, const char *line, size_t length) {
    uint64_t offset = results->journal_size, index;
    Error error;
    results->line_count++;
    results->journal_size = offset + length + 1;
    bool named = read_leading_id(line, results->total, &index);
    AUTO_JSON *row = !named || (results->redone && results->redone[index])
                         ? parse_line(line, length, &error)
                         : nullptr;
    if (!named && !trial_id_parse(json_text(row, "id", ""), results->total, &index)) {
        if (row)
            error_set(&error, "\"%s\" is not the id of a trial of this run",
                      json_text(row, "id", ""));
        fail_as_damaged(results, results->line_count, &error);
        error_add_context(&error, "a line is left out");
        tell_damage(&error);
        return;
    }
    if (row && results->redone && json_count(row, "extension") < results->redone[index])
        return;
    RowPlace *place = &results->places[index];
    results->finished += !place->length;
    if (!place->shard || (double)offset >= json_number(results->job_spec, "journal", 0))
        *place =
            (RowPlace){offset, (uint32_t)smaller(length, ROW_SIZE_MAX + 1), results->line_count, 0};
}

/* Before the run's own journal, so that a row which moves there meanwhile is seen in one of them.
 */
static bool read_shards(Results *results, Error *error) {
    if (!job_spec_read(results->folder, &results->job_spec, error) ||
        (results->job_spec &&
         !shards_list(results->folder, results->job_spec, &results->shards, error)))
        return false;
    if (!results->shards.count)
        return true;
    if (json_number(results->job_spec, "total", 0) != (double)results->total)
        return fail(error, "%s/" JOB_SPEC_FILE " belongs to another run", results->folder);
    FILE *copy = results->shard_rows = tmpfile();
    uint64_t offset = 0;
    for (uint32_t i = 0; copy && i < results->shards.count; i++) {
        AUTO_TAIL tail =
            tail_open_shard(results->folder, results->job_spec, results->shards.items[i], 0);
        for (uint32_t line = 1; tail_next(&tail); line++, offset += tail.length) {
            results->finished += !results->places[tail.index].length;
            results->places[tail.index] =
                (RowPlace){offset, (uint32_t)tail.length - 1, line, i + 1};
            fwrite(tail.line, tail.length, 1, copy);
        }
        if (!tail_check(&tail, error))
            return false;
    }
    return (copy && fflush(copy) == 0 && !ferror(copy)) ||
           fail_errno(error, "can't write a temporary file");
}

bool results_predates_round(const Results *results, uint64_t index) {
    const RowPlace *place = &results->places[index];
    return !place->shard && (double)place->offset < json_number(results->job_spec, "journal", 0);
}

static void find_redone(Results *results) {
    uint32_t number = 0;
    JSON_EACH (extension, json_get(results->plan, "extensions")) {
        number++;
        for (const cJSON *first = json_first(json_get(extension, "redo")); first && first->next;
             first = first->next->next) {
            if (!results->redone)
                results->redone = allocate(results->total + 1, sizeof *results->redone);
            uint64_t end = (uint64_t)(uint32_t)first->valueint + (uint32_t)first->next->valueint;
            for (uint64_t i = (uint32_t)first->valueint; i < smaller(end, results->total); i++)
                results->redone[i] = number;
        }
    }
}

bool results_open_unchecked(const char *folder, Results *results, Error *error) {
    AUTO_FREE char *path = path_join(folder, "journal.jsonl");
    results->folder = folder;
    if (!(results->plan = run_folder_read_stored_plan(folder, &results->old_metas.file, error)))
        return false;
    AUTO_FREE char *tasks = path_join(folder, TASKS_FILE);
    if (access(tasks, F_OK) < 0 && errno == ENOENT)
        format_1_note_metas(&results->old_metas, results->plan);
    else
        close_file(&results->old_metas.file);
    if (json_number(results->plan, "format", 0) == 1)
        format_1_upgrade(results->plan);
    double total = json_number(results->plan, "total", -1);
    if (total < 0 || total > RESULTS_TRIALS_MAX)
        return fail(error, "%s: run.json must have a total of up to %d trials", folder,
                    RESULTS_TRIALS_MAX);
    results->total = (uint64_t)total;
    results->places = allocate(results->total + 1, sizeof(RowPlace));
    find_redone(results);
    if (!(results->top = opendir(folder)))
        return fail_errno(error, "%s", folder);
    if (!(results->journal = fopen(path, "re")))
        return fail_errno(error, "%s", path);
    if (!read_shards(results, error))
        return false;
    AUTO_TAIL tail = {.file = fopen(path, "re")};
    while (tail_next_line(&tail))
        note_place(results, tail.line, tail.length - 1);
    return (tail.file && !tail.failure) || fail_errno(error, "%s", path);
}

bool results_open(const char *folder, Results *results, Error *error) {
    AUTO(row_free) Row row = {};
    if (!results_open_unchecked(folder, results, error))
        return false;
    RESULTS_EACH(index, results) {
        if (!results_read(results, index, &row, error) &&
            !results_drop_if_damaged(results, index, error))
            return false;
    }
    return true;
}

void results_close(Results *results) {
    json_free(&results->plan);
    close_file(&results->old_metas.file);
    map_free(&results->old_metas.places);
    if (results->top)
        closedir(results->top);
    free(results->places);
    free(results->redone);
    close_file(&results->journal);
    json_free(&results->job_spec);
    shards_free(&results->shards);
    close_file(&results->shard_rows);
    *results = (Results){};
}

bool results_find(const Results *results, const char *id, uint64_t *index, Error *error) {
    if (!trial_id_parse(id, results->total, index))
        return fail(error, "%s has no trial \"%s\": its trials are t1 to t%" PRIu64,
                    results->folder, id, results->total);
    return results->places[*index].length || fail(error, "trial %s has not finished", id);
}

char *results_trial_id(const Results *results, uint64_t index) {
    return trial_id_format(index, run_first_total(results->plan));
}

uint64_t results_next(const Results *results, uint64_t index) {
    while (index < results->total && !results->places[index].length)
        index++;
    return index;
}

static bool parse_row(Row *row, Error *error) {
    if (!(row->json = parse_line(row->line.data, row->line.length, error)))
        return false;
    const char *status = json_text(row->json, "status", "");
    for (row->status = 0; row->status < STATUS_COUNT; row->status++)
        if (same_text(status, STATUS_NAMES[row->status]))
            return true;
    return fail(error, "\"%s\" is not a status", status);
}

bool results_read(const Results *results, uint64_t index, Row *row, Error *error) {
    const RowPlace *place = &results->places[index];
    json_free(&row->json);
    row->index = index;
    buffer_resize(&row->line, 0);
    if (pread(fileno(place->shard ? results->shard_rows : results->journal),
              buffer_reserve(&row->line, place->length), place->length,
              (off_t)place->offset) != (ssize_t)place->length)
        return fail(error, "%s/journal.jsonl:%" PRIu32 " can no longer be read", results->folder,
                    place->line);
    buffer_resize(&row->line, place->length);
    return parse_row(row, error) || fail_as_damaged(results, place->line, error);
}

void row_free(Row *row) {
    json_free(&row->json);
    buffer_free(&row->line);
}

static bool open_trial_folder(const Results *results, const char *relative, TrialFolder *folder,
                              Error *error) {
    free(folder->path);
    folder->path = path_join(results->folder, relative);
    folder->fd = open_beneath(dirfd(results->top), relative, FOLDER_FLAGS);
    return folder->fd >= 0 || errno == ENOENT || fail_errno(error, "%s", folder->path);
}

/* While a trial is run again, the attempt whose row still counts is among the earlier ones. */
static char *find_moved(const Results *results, uint64_t index, const char *id) {
    AUTO_FREE char *attempts = path_join("attempts", id);
    AUTO(row_free) Row row = {};
    return faccessat(dirfd(results->top), attempts, F_OK, 0) == 0 &&
                   results_read(results, index, &row, IGNORED)
               ? attempt_find(results->folder, id, row.json)
               : nullptr;
}

bool trial_folder_open(const Results *results, uint64_t index, TrialFolder *folder, Error *error) {
    AUTO_FREE char *id = results_trial_id(results, index);
    AUTO_FREE char *moved = find_moved(results, index, id);
    AUTO_FREE char *settled = moved ? copy_text(moved) : path_join("trials", id);
    uint32_t shard = results->places[index].shard;
    AUTO_FREE char *unsettled =
        shard ? shard_path(".", results->job_spec, results->shards.items[shard - 1], settled)
              : nullptr;
    return (!shard || open_trial_folder(results, unsettled, folder, error)) &&
           (folder->fd >= 0 || open_trial_folder(results, settled, folder, error));
}

bool results_runs_again(const Results *results, uint64_t index) {
    AUTO_FREE char *id = results_trial_id(results, index);
    AUTO_FREE char *moved = results->places[index].shard ? nullptr : find_moved(results, index, id);
    return moved;
}

bool trial_folder_open_unfinished(const Results *results, uint64_t index, TrialFolder *folder,
                                  Error *error) {
    AUTO_FREE char *id = results_trial_id(results, index);
    AUTO_FREE char *own = path_join("trials", id);
    for (size_t i = results->shards.count; i-- > 0 && folder->fd < 0;) {
        AUTO_FREE char *path = shard_path(".", results->job_spec, results->shards.items[i], own);
        if (!open_trial_folder(results, path, folder, error))
            return false;
    }
    return folder->fd >= 0 || open_trial_folder(results, own, folder, error);
}

bool trial_file_open(const TrialFolder *folder, const char *name, FILE **file, uint64_t *size,
                     Error *error) {
    *file = nullptr;
    *size = 0;
    if (folder->fd < 0)
        return true;
    int fd = open_beneath(folder->fd, name, O_RDONLY | O_NONBLOCK);
    struct stat status;
    if (fd < 0 || !(*file = fdopen(fd, "r")))
        return errno == ENOENT || fail_errno(error, "%s/%s", folder->path, name);
    if (fstat(fd, &status) < 0 || !S_ISREG(status.st_mode))
        return fail(error, "%s/%s is not a plain file", folder->path, name);
    *size = (uint64_t)status.st_size;
    return true;
}

bool results_open_trial_file(const Results *results, uint64_t index, const char *name, FILE **file,
                             Error *error) {
    AUTO_FREE char *id = results_trial_id(results, index);
    AUTO_FREE char *moved = find_moved(results, index, id);
    if (moved || results->places[index].shard) {
        AUTO(trial_folder_close) TrialFolder folder = {.fd = -1};
        return trial_folder_open(results, index, &folder, error) &&
               trial_file_open(&folder, name, file, &(uint64_t){}, error);
    }
    AUTO_FREE char *own = path_join("trials", id);
    AUTO_FREE char *path = path_join(own, name);
    TrialFolder whole_run = {.path = (char *)results->folder, .fd = dirfd(results->top)};
    return trial_file_open(&whole_run, path, file, &(uint64_t){}, error);
}

void trial_folder_close(TrialFolder *folder) {
    free(folder->path);
    close_descriptor(&folder->fd);
}

char *verifier_file_name(double grade) {
    return grade > 1 ? format_text("verifier.%.0f", grade) : copy_text("verifier");
}
