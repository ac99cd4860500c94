/* The paths of a sandbox that need another owner or mode than their layer gives them. A layer's
 * files all belong to the store's owner, so init applies this list when the sandbox starts. */
#pragma once

#include "util/archive/archive.h"
#include "util/map.h"

typedef struct {
    uint32_t uid, gid;
    mode_t mode; /* with its set-id bits */
    char path[]; /* from /, without that slash */
} Owner;

typedef Map Owners; /* a path to its Owner */

#define owners_free map_free

void owners_put(Owners *owners, const char *path, uint32_t uid, uint32_t gid, mode_t mode);
const Owner *owners_find(const Owners *owners, const char *path);
/* Shows each to `keep`, folders before what they hold, and drops those that it refuses. */
void owners_filter(Owners *owners, bool (*keep)(const Owner *owner, void *context), void *context);
/* Both use the form of an Image's list. Reading replaces what has the same path. */
bool owners_read(Owners *owners, const Buffer *list, Error *error);
void owners_write(const Owners *owners, bool (*wanted)(const Owner *owner, void *context),
                  void *context, Buffer *list);
/* Whether a layer that has this at the owner's path has its mode too. */
bool owner_has_mode(const Owner *owner, const struct stat *status);
