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

cJSON *format_1_read_task(FILE *file, const cJSON *task, Error *error) {
    const cJSON *place = json_get(task, "meta");
    uint64_t start = json_count(place, "start"), end = json_count(place, "end");
    if (end <= start)
        return cJSON_Duplicate(task, true);
    struct stat status;
    AUTO_BUFFER text = {};
    size_t length = end - start;
    if (fstat(fileno(file), &status) < 0 || end > (uint64_t)status.st_size ||
        pread(fileno(file), buffer_reserve(&text, length), length, (off_t)start) != (ssize_t)length)
        return fail_as(nullptr, error, "its meta can't be read");
    cJSON *meta = json_parse(text.data, length, error);
    cJSON *whole = meta ? cJSON_Duplicate(task, true) : nullptr;
    if (whole)
        json_set(whole, "meta", meta);
    return whole;
}
