/* Finding a run's folders. Its gc root (store/gc_roots.h) says where they were, but the user may
 * have renamed or deleted them since. */
#pragma once

#include "util/json.h"
#include "util/map.h"

bool folder_holds_run(const char *path, const char *id);
/* Adds the folders that hold the run now: those that the root lists, or else one beside them. A
 * folder that can't be read is an error, since it may hold the run. `siblings` caches the search:
 * it maps the ids of runs to their folders, and each parent that was listed to "". */
bool root_find_folders(StringMap *siblings, const cJSON *root, Strings *folders, Error *error);
/* The first that the root lists. nullptr if this machine was only a worker for the run. */
const char *root_first_folder(const cJSON *root);
/* Resolves as much of a path as exists. The caller frees it. */
char *path_resolve(const char *path);
