#include "run/display.h"

#include "units.h"
#include "util/fiber.h"
#include "util/text.h"

#include <inttypes.h>
#include <sys/ioctl.h>

#define ERASE_BELOW "\033[J"
#define ERASE_TO_END "\033[K"

void tally_add(Tally *tally, const cJSON *row) {
    for (Status status = 0; status < STATUS_COUNT; status++)
        tally->of[status] += same_text(STATUS_NAMES[status], json_text(row, "status", ""));
    tally->friction += (uint64_t)cJSON_GetArraySize(json_get(row, "friction"));
}

uint64_t tally_done(const Tally *tally) {
    return tally->of[STATUS_PASSED] + tally->of[STATUS_FAILED] + tally->of[STATUS_UNGRADED] +
           tally->of[STATUS_ERROR];
}

void view_start(View *view, size_t line_count, uint64_t total) {
    const char *terminal = getenv("TERM");
    view->live =
        !view->quiet && isatty(STDOUT_FILENO) && !(terminal && same_text(terminal, "dumb"));
    view->lines = allocate(line_count, sizeof(ViewLine));
    view->line_count = line_count;
    view->total = total;
    view->done_at_start = tally_done(&view->tally);
    view->started = clock_now();
}

static void add_totals(const View *view, Buffer *out) {
    const Tally *tally = &view->tally;
    uint64_t done = tally_done(tally);
    buffer_printf(out, "trials %" PRIu64 " / %" PRIu64 "   passed %" PRIu64 "   failed %" PRIu64,
                  done, view->total, tally->of[STATUS_PASSED], tally->of[STATUS_FAILED]);
    if (tally->of[STATUS_UNGRADED])
        buffer_printf(out, "   ungraded %" PRIu64, tally->of[STATUS_UNGRADED]);
    buffer_printf(out, "   errors %" PRIu64 "   friction %" PRIu64, tally->of[STATUS_ERROR],
                  tally->friction);
}

static void add_time_left(const View *view, Buffer *out) {
    uint64_t done = tally_done(&view->tally);
    if (done <= view->done_at_start)
        return;
    uint64_t left =
        (clock_now() - view->started) * (view->total - done) / (done - view->done_at_start);
    buffer_printf(out, "   %s left", format_duration((left / SECOND + 1) * SECOND).text);
}

static void add_line_start(const View *view, const ViewLine *line, const char *state, Buffer *out) {
    if (line->node)
        buffer_printf(out, "%-10s", line->node);
    else
        buffer_printf(out, "sandbox-%02zu", (size_t)(line - view->lines) + 1);
    buffer_printf(out, " · trial %-3" PRIu64 " %-9s %s", line->repeat, state, line->what);
}

void view_line_describe(ViewLine *line, const cJSON *row) {
    const char *model = json_text(row, "model", NULL);
    *line = (ViewLine){.state = "starting", .repeat = (uint32_t)json_number(row, "trial", 0)};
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

/* The cursor is left at the view's top, so that whatever is printed next takes its place. */
void view_draw(const View *view) {
    struct winsize window = {0};
    if (!view->live)
        return;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) < 0 || window.ws_row < 5 || window.ws_col < 10)
        window = (struct winsize){.ws_row = 24, .ws_col = 80};
    AUTO_BUFFER screen = {0};
    AUTO_BUFFER text = {0};
    size_t rows = 0, hidden = 0;
    bool waiting = view->held_up;
    for (const ViewLine *line = view->lines; line < view->lines + view->line_count; line++) {
        waiting = waiting || (line->state && same_text(line->state, "waiting"));
        if (!line->state || (rows + 5 > window.ws_row && ++hidden))
            continue;
        add_line_start(view, line, line->state, &text);
        buffer_printf(&text, "   %s", line->step);
        add_screen_line(&screen, &text, window.ws_col, &rows);
    }
    if (hidden)
        buffer_printf(&text, "and %zu more sandboxes   ", hidden);
    if (waiting)
        buffer_printf(&text, "waiting for %s", view->waiting);
    add_screen_line(&screen, &text, window.ws_col, &rows);
    add_totals(view, &text);
    add_time_left(view, &text);
    add_screen_line(&screen, &text, window.ws_col, &rows);
    printf("%s" ERASE_BELOW "\033[%zuA", screen.data, rows);
    fflush(stdout);
}

void view_note_waiting(View *view, const char *reason) {
    if (!view->live && !same_text(view->waiting, reason)) {
        text_print(stdout, "waiting for %s\n", reason);
        fflush(stdout);
    }
    snprintf(view->waiting, sizeof view->waiting, "%s", reason);
}

/* On a terminal only an error stays on the screen. */
void view_note_row(const View *view, const ViewLine *line, const cJSON *row) {
    const char *why = json_text(row, "error", NULL);
    if (view->quiet || (view->live && !why))
        return;
    AUTO_BUFFER text = {0};
    AUTO_BUFFER safe = {0};
    add_line_start(view, line, json_text(row, "status", ""), &text);
    buffer_printf(&text, "   %s", json_text(row, "id", ""));
    JSON_EACH (limit, json_get(row, "limits_hit"))
        if (cJSON_IsString(limit))
            buffer_printf(&text, ", %s limit", limit->valuestring);
    if (why)
        buffer_printf(&text, ": %s", why);
    text_escape_line(&safe, text.data, 600);
    if (view->live)
        printf(ERASE_BELOW "%s\n", safe.data);
    else
        printf("trials %" PRIu64 " / %" PRIu64 "   %s\n", tally_done(&view->tally), view->total,
               safe.data);
    fflush(stdout);
}

void view_finish(View *view) {
    AUTO_BUFFER totals = {0};
    add_totals(view, &totals);
    if (!view->quiet)
        printf("%s%s   in %s\n", view->live ? ERASE_BELOW : "\n", totals.data,
               format_duration(clock_now() - view->started).text);
    free(view->lines);
    view->lines = NULL;
}

void view_print_label(const cJSON *label) {
    AUTO_BUFFER line = {0};
    JSON_EACH (word, label) {
        buffer_add_text(&line, line.length ? " · " : "env: ");
        text_escape_line(&line, cJSON_IsString(word) ? word->valuestring : word->string, 200);
    }
    puts(buffer_text(&line));
}
