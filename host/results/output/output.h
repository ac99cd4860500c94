/* Printing a run with the Lua in plugins/trialbox/formats/, which docs/formats.md describes. Each
 * call has a Lua state of its own, so an experiment's plugins can't reach it and it pins nothing.
 * No Lua is loaded from the run's folder or the current one. */
#pragma once

#include "results/report/dataset.h"

#define PAGE_DETAIL_SIZE (128 << 20)

typedef struct {
    /* nullptr to look for `format` in the user's, the site's and the built-in plugins. Else a
     * module of formats/lib/, which no plugin can replace. */
    const char *built_in;
    const char *command, *format;
    const cJSON *input; /* for the module, or nullptr; for a format, its baseline arm's label */

    const char *trial;    /* the one trial to print, as the user named it; or nullptr */
    uint64_t limit;       /* the most rows to print, or 0 for all */
    uint64_t repeat;      /* only the rows of this repeat, from 1; or 0 for all */
    uint64_t detail_size; /* how much of the trials' files a page may hold */
    bool with_pins;       /* a report lists digests and versions */
} OutputRequest;

/* Writes to standard output. `dataset` is open, and gets loaded if the format needs that. For a
 * module that is about no run, it is {}. */
bool output_print(Dataset *dataset, const OutputRequest *request, Error *error);
