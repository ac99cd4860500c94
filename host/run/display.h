/* What a run shows while it goes: a live view on a terminal, and plain lines anywhere else. */
#pragma once

#include "results/results.h"

typedef struct {
    uint64_t of[STATUS_COUNT], friction;
} Tally;

/* One sandbox's line. */
typedef struct {
    const char *state; /* NULL while it has no trial */
    uint64_t repeat;
    char what[120], step[240];
    const char *node; /* NULL for this machine */
} ViewLine;

typedef struct {
    bool live, quiet;
    ViewLine *lines;
    size_t line_count;
    Tally tally;
    uint64_t total, done_at_start, started;
    char waiting[240];
    bool held_up; /* something other than a sandbox is waiting */
} View;

void view_start(View *view, size_t line_count, uint64_t total);
/* Starts a line with the trial of this row. */
void view_line_describe(ViewLine *line, const cJSON *row);
void view_draw(const View *view);
void view_note_waiting(View *view, const char *reason);
void view_note_row(const View *view, const ViewLine *line, const cJSON *row);
void view_finish(View *view);

void tally_add(Tally *tally, const cJSON *row);
uint64_t tally_done(const Tally *tally);
/* "env: production-like · isolated · reproducible", with a reason in place of what is not so. */
void view_print_label(const cJSON *label);
