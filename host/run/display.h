/* What a run shows while it goes: a display that is redrawn on a terminal, and plain lines anywhere
 * else or with --verbose. The run owns it, and each trial writes to one of its lines. */
#pragma once

#include "results/results.h"
#include "util/progress.h"

typedef struct {
    uint64_t of[STATUS_COUNT], friction;
} Counts;

/* One sandbox's line. */
typedef struct {
    const char *state; /* nullptr while it has no trial */
    uint64_t repeat;
    char what[120], step[240];
    const char *node; /* nullptr for this machine */
} DisplayLine;

typedef struct {
    bool live, quiet;
    DisplayLine *lines;
    size_t line_count;
    Counts counts;
    uint64_t total, done_at_start, started;
    uint64_t unprepared; /* tasks */
    Progress progress;   /* shown where the display is not live */
    char waiting[240];
    bool held_up; /* something other than a sandbox is waiting */
} Display;

void display_start(Display *display, size_t line_count, uint64_t total);
/* Starts a line with the trial of this row. */
void display_line_describe(DisplayLine *line, const cJSON *row);
void display_draw(const Display *display);
/* Makes room for a line that is to stay on the screen. */
void display_erase(const Display *display);
void display_note_waiting(Display *display, const char *reason);
void display_note_row(Display *display, const DisplayLine *line, const cJSON *row);
void display_finish(Display *display);

void counts_add(Counts *counts, const cJSON *row);
uint64_t counts_done(const Counts *counts);
/* "env: production-like · isolated · reproducible", with a reason in place of what is not so. */
void display_print_label(const cJSON *label);
