#include "run/display.h"

#include "units.h"
#include "util/console.h"
#include "util/fiber.h"
#include "util/progress.h"

#include <inttypes.h>
#include <sys/ioctl.h>

#define ERASE_BELOW "\033[J"
#define ERASE_TO_END "\033[K"

void counts_add(Counts *counts, const cJSON *row) {
    for (Status status = 0; status < STATUS_COUNT; status++)
        counts->of[status] += same_text(STATUS_NAMES[status], json_text(row, "status", ""));
    counts->friction += (uint64_t)cJSON_GetArraySize(json_get(row, "friction"));
}

uint64_t counts_done(const Counts *counts) {
    return counts->of[STATUS_PASSED] + counts->of[STATUS_FAILED] + counts->of[STATUS_UNGRADED] +
           counts->of[STATUS_ERROR];
}

void display_start(Display *display, size_t line_count, uint64_t total) {
    display->live = !display->quiet && terminal_redraws(STDOUT_FILENO);
    progress_hide(display->live);
    display->lines = allocate(line_count, sizeof(DisplayLine));
    display->line_count = line_count;
    display->total = total;
    display->done_at_start = counts_done(&display->counts);
    display->started = clock_now();
    progress_start(&display->progress, PROGRESS_ITEMS, less_by(total, display->done_at_start),
                   "running trials");
}

static void add_totals(const Display *display, Buffer *out) {
    const Counts *counts = &display->counts;
    uint64_t done = counts_done(counts);
    buffer_printf(out, "trials %" PRIu64 " / %" PRIu64 "   passed %" PRIu64 "   failed %" PRIu64,
                  done, display->total, counts->of[STATUS_PASSED], counts->of[STATUS_FAILED]);
    if (counts->of[STATUS_UNGRADED])
        buffer_printf(out, "   ungraded %" PRIu64, counts->of[STATUS_UNGRADED]);
    buffer_printf(out, "   errors %" PRIu64 "   friction %" PRIu64, counts->of[STATUS_ERROR],
                  counts->friction);
}

static void add_time_left(const Display *display, Buffer *out) {
    uint64_t done = counts_done(&display->counts);
    Phrase left = format_time_left(clock_now() - display->started,
                                   less_by(done, display->done_at_start), display->total - done);
    if (*left.text)
        buffer_printf(out, "   %s", left.text);
}

static void add_line_start(const Display *display, const DisplayLine *line, const char *state,
                           Buffer *out) {
    if (line->node)
        buffer_printf(out, "%-10s", line->node);
    else
        buffer_printf(out, "sandbox-%02zu", (size_t)(line - display->lines) + 1);
    buffer_printf(out, " · trial %-3" PRIu64 " %-9s %s", line->repeat, state, line->what);
}

void display_line_describe(DisplayLine *line, const cJSON *row) {
    const char *model = json_text(row, "model", nullptr);
    *line = (DisplayLine){.state = "starting", .repeat = (uint32_t)json_number(row, "trial", 0)};
    snprintf(line->what, sizeof line->what, "%s · %s%s%s · %s", json_text(row, "task", ""),
             json_text(row, "agent", ""), model ? " · " : "", model ? model : "",
             json_text(row, "treatment", ""));
    line->what[utf8_whole_length(line->what, strlen(line->what))] = '\0';
}

static void add_screen_line(Buffer *screen, Buffer *text, size_t columns, size_t *rows) {
    text_escape_line(screen, buffer_text(text), columns - 1);
    buffer_add_text(screen, ERASE_TO_END "\n");
    buffer_resize(text, 0);
    ++*rows;
}

/* The cursor is left at the display's top, so that whatever is printed next takes its place. */
void display_draw(const Display *display) {
    struct winsize window = {};
    if (!display->live || console_is_behind())
        return;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) < 0 || window.ws_row < 5 || window.ws_col < 10)
        window = (struct winsize){.ws_row = 24, .ws_col = 80};
    AUTO_BUFFER screen = {};
    AUTO_BUFFER text = {};
    size_t rows = 0, hidden = 0;
    bool waiting = display->held_up;
    for (const DisplayLine *line = display->lines; line < display->lines + display->line_count;
         line++) {
        waiting = waiting || (line->state && same_text(line->state, "waiting"));
        if (!line->state || (rows + 5 > window.ws_row && ++hidden))
            continue;
        add_line_start(display, line, line->state, &text);
        buffer_printf(&text, "   %s", line->step);
        add_screen_line(&screen, &text, window.ws_col, &rows);
    }
    if (hidden)
        buffer_printf(&text, "and %zu more sandboxes   ", hidden);
    if (display->unprepared)
        buffer_printf(&text, "tasks to prepare: %" PRIu64 "   ", display->unprepared);
    if (waiting)
        buffer_printf(&text, "waiting for %s", display->waiting);
    add_screen_line(&screen, &text, window.ws_col, &rows);
    add_totals(display, &text);
    add_time_left(display, &text);
    add_screen_line(&screen, &text, window.ws_col, &rows);
    printf("%s" ERASE_BELOW "\033[%zuA", screen.data, rows);
    fflush(stdout);
}

void display_erase(const Display *display) {
    progress_erase();
    if (display->live)
        fputs(ERASE_BELOW, stdout);
}

void display_note_waiting(Display *display, const char *reason) {
    if (!display->live && !same_text(display->waiting, reason)) {
        text_print(stdout, "waiting for %s\n", reason);
        fflush(stdout);
    }
    snprintf(display->waiting, sizeof display->waiting, "%s", reason);
}

/* On a terminal only an error stays on the screen. */
void display_note_row(Display *display, const DisplayLine *line, const cJSON *row) {
    progress_add(&display->progress, 1);
    const char *why = json_text(row, "error", nullptr);
    if (display->quiet || (display->live && !why))
        return;
    AUTO_BUFFER text = {};
    AUTO_BUFFER safe = {};
    add_line_start(display, line, json_text(row, "status", ""), &text);
    buffer_printf(&text, "   %s", json_text(row, "id", ""));
    JSON_EACH (limit, json_get(row, "limits_hit"))
        if (cJSON_IsString(limit))
            buffer_printf(&text, ", %s limit", limit->valuestring);
    JSON_EACH (reason, json_get(row, "suspect"))
        if (cJSON_IsString(reason))
            buffer_printf(&text, ", suspect: %s", reason->valuestring);
    if (why)
        buffer_printf(&text, ": %s", why);
    text_escape_line(&safe, text.data, 600);
    display_erase(display);
    if (display->live)
        puts(safe.data);
    else
        printf("trials %" PRIu64 " / %" PRIu64 "   %s\n", counts_done(&display->counts),
               display->total, safe.data);
    fflush(stdout);
}

void display_finish(Display *display) {
    AUTO_BUFFER totals = {};
    progress_end(&display->progress);
    add_totals(display, &totals);
    if (!display->quiet)
        printf("%s%s   in %s\n", display->live ? ERASE_BELOW : "\n", totals.data,
               format_duration(clock_now() - display->started).text);
    progress_hide(false);
    free(display->lines);
    display->lines = nullptr;
}

void display_print_label(const cJSON *label) {
    AUTO_BUFFER line = {};
    JSON_EACH (word, label) {
        buffer_add_text(&line, line.length ? " · " : "env: ");
        text_escape_line(&line, cJSON_IsString(word) ? word->valuestring : word->string, 200);
    }
    puts(buffer_text(&line));
}
