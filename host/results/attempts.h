/* A trial's earlier attempts. trials/ID holds the attempt that counts, or that is under way. Each
 * one before it has been moved to attempts/ID/N, where N counts from 1, and has its row there as
 * row.json if it got as far as one. Only the holder of the journal's lock moves them. */
#pragma once

#include "util/json.h"

/* Moves the folder `files` to the trial's next attempts/ID/N. `row` may be nullptr. With neither a
 * row nor a folder, or with a row that is kept already and no folder, there is nothing to keep. */
bool attempt_keep(const char *run_folder, const char *id, const char *files, const cJSON *row,
                  Error *error);
/* The path within the run's folder of the attempt that has this row, or nullptr. The caller frees
 * it.
 */
char *attempt_find(const char *run_folder, const char *id, const cJSON *row);

/* Moves the attempt that has this row back to trials/ID, if it is among the earlier ones. What is
 * there instead becomes an earlier one. */
bool attempt_restore(const char *run_folder, const char *id, const cJSON *row, Error *error);

/* A worker sends a trial's folder home as one piece, so these put its earlier attempts into that
 * folder, and take them out again. */
bool attempts_enclose(const char *shard_folder, const char *id, Error *error);
bool attempts_take_out(const char *run_folder, const char *id, const char *files, Error *error);
