/* Myers' search in linear space ("An O(ND) Difference Algorithm and Its Variations", 1986). */
#include "results/diff/line_diff.h"

#include "util/map.h"

#define CONTEXT 3
/* Bounds on the steps of the search. Once they are used up, all lines not yet matched are shown as
 * changed: the diff is then longer than it need be, but still correct. */
#define EFFORT_PER_LINE 1000
#define EFFORT_MAX 50000000

typedef struct {
    Bytes text;
    size_t number; /* the same for equal lines */
    bool changed;
} Line;

typedef struct {
    Line *lines;
    size_t count;
    Line **shared; /* the lines that the other file has too, somewhere */
    size_t shared_count;
} FileLines;

/* The part of both files that is still to be matched. */
typedef struct {
    Line **old, **now;
    long old_count, now_count;
} Span;

typedef struct {
    long *furthest[2]; /* by diagonal: the furthest x that is reached, forward and backward */
    long effort;       /* the steps that are left */
} Search;

Bytes bytes_take_line(Bytes *text) {
    const char *end = memchr(text->data, '\n', text->length);
    Bytes line = {text->data, end ? (size_t)(end - text->data) + 1 : text->length};
    *text = (Bytes){text->data + line.length, text->length - line.length};
    return line;
}

static FileLines split_lines(Bytes text) {
    FileLines file = {};
    while (text.length)
        *APPEND(file.lines, file.count) = (Line){.text = bytes_take_line(&text), .changed = true};
    return file;
}

static void number_lines(FileLines *file, Map *numbers) {
    for (Line *line = file->lines; line < file->lines + file->count; line++)
        line->number = map_add(numbers, line->text.data, line->text.length);
}

static void file_lines_free(FileLines *file) {
    free(file->lines);
    free(file->shared);
}

static void find_shared(FileLines *file, const FileLines *other, size_t numbers) {
    AUTO_FREE bool *present = allocate(numbers + 1, sizeof(bool));
    file->shared = allocate(file->count + 1, sizeof(Line *));
    for (size_t i = 0; i < other->count; i++)
        present[other->lines[i].number] = true;
    for (size_t i = 0; i < file->count; i++)
        if (present[file->lines[i].number])
            file->shared[file->shared_count++] = &file->lines[i];
}

static bool lines_match(const Span *span, long x, long y, bool backward) {
    if (x >= span->old_count || y >= span->now_count)
        return false;
    return span->old[backward ? span->old_count - 1 - x : x]->number ==
           span->now[backward ? span->now_count - 1 - y : y]->number;
}

/* Finds a point in the middle of a shortest path. The span's first and last lines differ. */
static bool find_middle(Search *search, const Span *span, long *old_cut, long *now_cut) {
    long n = span->old_count, m = span->now_count;
    search->furthest[0][1] = search->furthest[1][1] = 0;
    for (long round = 0; round <= n + m + 1 && search->effort > 0; round++) {
        long edits = round / 2, back = round % 2, other_edits = edits - !back;
        long *furthest = search->furthest[back];
        const long *other = search->furthest[!back];
        for (long k = -edits; k <= edits; k += 2, search->effort--) {
            bool down = k == -edits || (k != edits && furthest[k - 1] < furthest[k + 1]);
            long x = down ? furthest[k + 1] : furthest[k - 1] + 1, facing = n - m - k;
            for (; lines_match(span, x, x - k, back); search->effort--)
                x++;
            furthest[k] = x;
            if (labs(facing) <= other_edits && (facing + other_edits) % 2 == 0 && x <= n &&
                x - k <= m && x + other[facing] >= n) {
                *old_cut = back ? n - x : x;
                *now_cut = back ? m - (x - k) : x - k;
                return true;
            }
        }
    }
    return false;
}

static void match_lines(Search *search, Span span) {
    for (; lines_match(&span, 0, 0, false); span.old_count--, span.now_count--)
        (*span.old++)->changed = (*span.now++)->changed = false;
    while (lines_match(&span, 0, 0, true))
        span.old[--span.old_count]->changed = span.now[--span.now_count]->changed = false;
    long x, y;
    if (!span.old_count || !span.now_count || !find_middle(search, &span, &x, &y))
        return;
    match_lines(search, (Span){span.old, span.now, x, y});
    match_lines(search, (Span){span.old + x, span.now + y, span.old_count - x, span.now_count - y});
}

static void mark_changes(FileLines *old, FileLines *now) {
    AUTO_MAP numbers = {};
    number_lines(old, &numbers);
    number_lines(now, &numbers);
    find_shared(old, now, numbers.count);
    find_shared(now, old, numbers.count);
    long size = (long)(old->shared_count + now->shared_count) + 4;
    AUTO_FREE long *furthest = allocate(4 * size, sizeof(long));
    Search search = {{furthest + size, furthest + 3 * size},
                     (long)smaller(size * EFFORT_PER_LINE, EFFORT_MAX)};
    match_lines(&search,
                (Span){old->shared, now->shared, (long)old->shared_count, (long)now->shared_count});
}

static bool is_changed(const FileLines *file, size_t index) {
    return index < file->count && file->lines[index].changed;
}

/* How many lines in a row are the same from here. */
static size_t count_same(const FileLines *old, const FileLines *now, size_t x, size_t y) {
    size_t count = 0;
    while (x + count < old->count && !is_changed(old, x + count) && !is_changed(now, y + count))
        count++;
    return count;
}

static void add_range(Buffer *out, char sign, size_t start, size_t count) {
    buffer_printf(out, count == 1 ? " %c%zu" : " %c%zu,%zu", sign, start + (count > 0), count);
}

static void add_line(Buffer *out, char sign, Bytes line) {
    buffer_add_char(out, sign);
    buffer_add(out, line.data, line.length);
    if (line.data[line.length - 1] != '\n')
        buffer_add_text(out, "\n\\ No newline at end of file\n");
}

static void add_hunk(Buffer *out, const FileLines *old, const FileLines *now, size_t x, size_t y,
                     size_t x_end, size_t y_end) {
    buffer_add_text(out, "@@");
    add_range(out, '-', x, x_end - x);
    add_range(out, '+', y, y_end - y);
    buffer_add_text(out, " @@\n");
    while (x < x_end || y < y_end) {
        if (x < x_end && is_changed(old, x)) {
            add_line(out, '-', old->lines[x++].text);
        } else if (y < y_end) {
            x += !is_changed(now, y);
            add_line(out, is_changed(now, y) ? '+' : ' ', now->lines[y].text);
            y++;
        }
    }
}

void line_diff(Buffer *out, Bytes old_text, Bytes now_text) {
    AUTO(file_lines_free) FileLines old = split_lines(old_text);
    AUTO(file_lines_free) FileLines now = split_lines(now_text);
    if (old.count && now.count)
        mark_changes(&old, &now);
    size_t same = count_same(&old, &now, 0, 0), x = same, y = same;
    while (x < old.count || y < now.count) {
        size_t before = smaller(same, CONTEXT), x_start = x - before, y_start = y - before;
        do {
            while (is_changed(&old, x))
                x++;
            while (is_changed(&now, y))
                y++;
            same = count_same(&old, &now, x, y);
            x += same;
            y += same;
        } while (same <= 2 * CONTEXT && (x < old.count || y < now.count));
        size_t beyond = same - smaller(same, CONTEXT);
        add_hunk(out, &old, &now, x_start, y_start, x - beyond, y - beyond);
    }
}
