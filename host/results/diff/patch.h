/* A trial's changes in the format of `git diff`. A Patch owns all that it holds. */
#pragma once

#include "results/diff/changes.h"
#include "results/results.h"

/* A larger file is treated as a binary one, which takes far less memory. */
#define PATCH_TEXT_MAX (8 << 20)

typedef struct {
    bool with_binaries;   /* else a line says that they differ, and names are for people */
    bool only_utf8;       /* a file that is not UTF-8 text counts as binary, for a patch in JSON */
    size_t size_wanted;   /* if not 0, no further file is added once the text is this long */
    Buffer text;          /* exact, and so not fit for a terminal */
    Strings left_out;     /* paths for which a version was too large to keep */
    size_t ignored_count; /* of changed files that are not in it, since git ignores them */
    Changes changes;
    size_t next; /* the first of those that has not been in the text */
} Patch;

/* `patch` starts as {} but for its first three fields, and is to be freed after a failure too. */
bool patch_make(const TrialFolder *folder, Patch *patch, Error *error);
/* Replaces the text with its next piece, of `size_wanted`. False if there is none. */
bool patch_advance(Patch *patch);
void patch_free(Patch *patch);
