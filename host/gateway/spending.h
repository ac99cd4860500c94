/* All that a run has spent on models, also in trials that were cut off, over every machine and
 * every `resume`.
 *
 * Each gateway has one empty file in the run's spent/, named ID,CALLS,TOKENS,DOLLARS, and renames
 * it as it goes. That takes no lock, is safe on NFS, and one listing gives the whole sum. */
#pragma once

#include "util/json.h"

typedef struct {
    double calls, tokens;
    double cost; /* NAN if a price was unknown */
} Spent;

/* Adds the folder's entries to `entries`, and keeps only the latest of each gateway. A listing can
 * miss a file that is being renamed, so whoever reads again should pass the same list. */
bool spending_read(const char *run_folder, Strings *entries, Error *error);
/* `except` is the id of a gateway to leave out, or nullptr. */
Spent spending_sum(const Strings *entries, const char *except);
/* The caller frees it. */
char *spending_entry(const char *gateway_id, const Spent *spent);
/* `earlier` is the entry that this one replaces, or nullptr. */
bool spending_write(const char *run_folder, const char *earlier, const char *entry, Error *error);
/* Merges the entries of another machine's copy of the run into the folder. They may be hostile. */
bool spending_adopt(const char *run_folder, const cJSON *entries, Error *error);
