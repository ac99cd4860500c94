/* One trial, for a terminal. */
#pragma once

#include "results/results.h"

/* Its row, steps, output, verifier's output and diff. All that an agent wrote is escaped and set
 * in from the margin, so it can pass for none of the headings. */
bool show_trial(const Results *results, uint64_t index, FILE *out, Error *error);
/* The diff alone: escaped if `out` is a terminal, else exact. What it lacks goes to `notes`. */
bool show_diff(const Results *results, uint64_t index, FILE *out, FILE *notes, Error *error);
