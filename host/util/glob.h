/* Choosing paths by pattern, as .gitignore does. `*`, `?` and `[...]` stay within a name, and `**`
 * is any number of folders. A pattern with no slash but a final one matches at any depth. One that
 * matches a folder matches all that is in it. */
#pragma once

#include "util/buffer.h"

typedef struct {
    Strings include; /* none stands for everything */
    Strings exclude;
} Filter;

bool glob_matches(const char *pattern, const char *path);
/* Whether it matches this very path, and not only a folder above it. */
bool glob_matches_exactly(const char *pattern, const char *path);
/* Whether it could match the folder or something in it, so that a walk can pass over the rest. */
bool glob_reaches_into(const char *pattern, const char *folder);
bool glob_is_anchored(const char *pattern); /* else it matches at any depth */
bool globs_match(const Strings *patterns, const char *path);
bool filter_keeps(const Filter *filter, const char *path);
bool filter_is_empty(const Filter *filter);
void filter_free(Filter *filter);
