/* Work that splits into independent pieces, such as hashing files, on all of the caller's CPUs. */
#pragma once

#include "util/error.h"

uint64_t cpu_count(void); /* that this process may use */

/* Calls `work` for each index below `count`, `batch` at a time on each thread, and returns when all
 * are done. After one returns false no more batches start, and the result is false. */
bool parallel_for(size_t count, size_t batch, bool (*work)(size_t index, void *context),
                  void *context);

/* As remove_tree, for one that may be large: each file costs a wait for the disk. */
bool parallel_remove(const char *path, Error *error);
