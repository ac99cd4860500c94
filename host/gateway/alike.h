/* Whether a replay has given the same text as its recording, but for what differs between any two
 * runs: readings of a clock, durations, process ids and random ids (docs/branch.md#divergence). */
#pragma once

#include "util/buffer.h"

#define DURATION_MARK "~"
#define TIME_MARK "@"
#define CHANGED_TIMES_MAX 20

typedef struct {
    /* "RECORDED NOW" for each pair of words that were taken for a random id; and the same after
     * DURATION_MARK for durations that may be settings. Their look does not prove that they are
     * random, so a branch holds them to a control (plan/replays.lua). No control tells a clock's
     * reading from a date that matters, so TIME_MARK precedes a quote of each line in which one has
     * changed, for the trial's row. */
    Strings ids;
    char how[400]; /* quotes the first line that differs in substance */
} Differences;

/* With `any_order`, lines may have changed places, as those of a parallel search do. Only texts
 * that are alike add to `ids`. */
bool texts_are_alike(const char *recorded, const char *now, bool any_order, Differences *found);
void differences_free(Differences *found);
