/* Finds each task's `meta` in a run.json without parsing it, which would take five times its size
 * in memory. The file is read in pieces that each end at a double quote, so that a piece lies
 * either within a string or outside all strings. The parser checks the rest, and each `meta` when
 * it is needed. */
#include "results/format_1.h"

#include "util/files.h"

#include <inttypes.h>
#include <stdio_ext.h>

/* How many brackets are open at a member of the plan, and at a member of one of its tasks. */
enum { PLAN_DEPTH = 1, TASK_DEPTH = 3 };

typedef struct {
    Buffer *text;
    uint64_t offset, meta_start; /* of the present piece; of the `meta` that it is in, or 0 */
    int64_t depth;
    bool in_string, in_tasks, after_meta_key;
} Scan;

static void scan_string(Scan *scan, const char *piece, size_t length) {
    size_t backslashes = 0;
    while (backslashes + 2 <= length && piece[length - 2 - backslashes] == '\\')
        backslashes++;
    scan->in_string = backslashes % 2;
    if (scan->meta_start)
        return;
    buffer_add(scan->text, piece, length);
    if (scan->depth == PLAN_DEPTH)
        scan->in_tasks = same_text(piece, "tasks\"");
    scan->after_meta_key =
        scan->in_tasks && scan->depth == TASK_DEPTH && same_text(piece, "meta\"");
}

static void scan_structure(Scan *scan, const char *piece, size_t length) {
    size_t copied = 0;
    for (size_t i = 0; i < length; i++) {
        char c = piece[i];
        if (c == '{' && scan->after_meta_key && scan->depth == TASK_DEPTH) {
            buffer_add(scan->text, piece + copied, i - copied);
            scan->meta_start = scan->offset + i;
        }
        scan->depth += (c == '{' || c == '[') - (c == '}' || c == ']');
        scan->after_meta_key &= scan->depth == TASK_DEPTH;
        if (scan->meta_start && scan->depth == TASK_DEPTH) {
            copied = i + 1;
            if (scan->offset + i == scan->meta_start + 1)
                buffer_add_text(scan->text, "{}");
            else
                buffer_printf(scan->text, "{\"start\":%" PRIu64 ",\"end\":%" PRIu64 "}",
                              scan->meta_start, scan->offset + copied);
            scan->meta_start = 0;
        }
    }
    if (!scan->meta_start)
        buffer_add(scan->text, piece + copied, length - copied);
    scan->in_string = true;
}

bool format_1_read_without_meta(FILE *file, Buffer *text, Error *error) {
    AUTO_FREE char *piece = nullptr;
    Scan scan = {.text = text};
    size_t capacity = 0;
    __fsetlocking(file, FSETLOCKING_BYCALLER); /* pieces are short, and a lock for each shows */
    for (ssize_t length; (length = getdelim(&piece, &capacity, '"', file)) > 0;) {
        (scan.in_string ? scan_string : scan_structure)(&scan, piece, (size_t)length);
        scan.offset += (uint64_t)length;
    }
    return feof(file) || fail_errno(error, "can't read it");
}

typedef struct {
    uint64_t start, end;
} MetaPlace;

static MetaPlace place_of(const cJSON *task) {
    const cJSON *meta = json_get(task, "meta");
    return (MetaPlace){json_count(meta, "start"), json_count(meta, "end")};
}

/* Takes over `task`, and returns it with the `meta` that is at the place, if that is not empty. */
static cJSON *add_meta(cJSON *task, FILE *file, MetaPlace place, Error *error) {
    if (place.end <= place.start)
        return task;
    struct stat status;
    AUTO_BUFFER text = {};
    size_t length = place.end - place.start;
    bool is_read = fstat(fileno(file), &status) == 0 && place.end <= (uint64_t)status.st_size &&
                   pread(fileno(file), buffer_reserve(&text, length), length, (off_t)place.start) ==
                       (ssize_t)length;
    cJSON *meta = is_read ? json_parse(text.data, length, error)
                          : fail_as(nullptr, error, "its meta can't be read");
    if (meta)
        json_set(task, "meta", meta);
    else
        json_free(&task);
    return task;
}

cJSON *format_1_read_task(FILE *file, const cJSON *task, Error *error) {
    return add_meta(cJSON_Duplicate(task, true), file, place_of(task), error);
}

void format_1_note_metas(OldMetas *metas, const cJSON *plan) {
    JSON_EACH (task, json_get(plan, "tasks")) {
        const char *id = json_text(task, "id", "");
        MetaPlace place = place_of(task);
        if (place.end)
            map_put(&metas->places, id, strlen(id), &place, sizeof place);
    }
}

cJSON *format_1_find_task(const OldMetas *metas, const char *id, Error *error) {
    const MetaPlace *place = map_lookup(&metas->places, id, strlen(id));
    cJSON *task = cJSON_CreateObject();
    json_set_text(task, "id", id);
    return place ? add_meta(task, metas->file, *place, error) : task;
}
