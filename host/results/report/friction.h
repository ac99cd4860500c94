/* Counts the friction that trials met, in groups: texts that differ only in case, spacing or
 * numbers belong together, unless a number is a name, as in "HTTP 500". The groups are kept in the
 * Dataset. */
#pragma once

#include "results/report/dataset.h"

/* Notes a row's friction, once for each group. Returns whether there was any. */
bool friction_add(Dataset *dataset, size_t trial, const cJSON *row);
