/* Where the folders of a run are now, which its note in the store (store/gc_roots.h) may not know.
 */
#pragma once

#include "util/json.h"
#include "util/map.h"

bool folder_holds_run(const char *path, const char *id);
/* The folders that hold the run now. One that can't be looked at is an error, as it may well do.
 * `neighbours` remembers the runs that lie beside a missing one. */
bool root_find_folders(StringMap *siblings, const cJSON *root, Strings *folders, Error *error);
/* As the note has them. NULL if this machine only worked for the run. */
const char *root_first_folder(const cJSON *root);
bool root_has_folder(const cJSON *root, const char *path);
/* Resolves as much of a path as exists. The caller frees it. */
char *path_resolve(const char *path);
