/* Progress of long work, on standard error: one line that is redrawn on a terminal, and a line now
 * and then in a log. Work that ends within seconds shows nothing.
 *
 *     AUTO_PROGRESS progress = {};
 *     progress_start(&progress, PROGRESS_ITEMS, count, "removing layers");
 *     for (...)
 *         progress_add(&progress, 1);
 *
 * A thread prints it, so it also shows while the work waits for a disk or another program. Work may
 * nest, and the line then has the outermost and the innermost, which may be a forked child's. Any
 * thread may call these. */
#pragma once

#include "util/text.h"

typedef enum { PROGRESS_ITEMS, PROGRESS_BYTES } ProgressUnit;

typedef struct Progress {
    _Atomic uint64_t done;
    _Atomic uint64_t total; /* 0 while it is not known, and there is then no estimate */
    ProgressUnit unit;
    uint64_t began; /* 0 unless it is under way */
    char what[160];
    struct Progress *outer;
} Progress;

#define AUTO_PROGRESS AUTO(progress_end) Progress

PRINTF(4)
void progress_start(Progress *progress, ProgressUnit unit, uint64_t total, const char *format, ...);
void progress_add(Progress *progress, uint64_t amount); /* `progress` may be nullptr */
void progress_end(Progress *progress);

/* Call it before printing a line while work is under way. */
void progress_erase(void);
/* While something else draws on the terminal. Returns what it was before. */
bool progress_hide(bool hidden);
/* Whether what is written there can be drawn over. */
bool terminal_redraws(int fd);
/* "2m5s left", for work that has taken `elapsed` milliseconds so far; or "" if nothing is done. */
Phrase format_time_left(uint64_t elapsed, uint64_t done, uint64_t left);
