/* A trial's recorded changes as pairs of before and after. All of it happens in memory: no path of
 * an agent's is ever opened, and no program reads an agent's files. */
#pragma once

#include "results/diff/line_diff.h"
#include "util/error.h"
#include "util/map.h"

#define MODE_LINK 0120000

typedef struct {
    const char *path;
    unsigned mode; /* as git has it; 0 if there is no such file */
    Bytes contents;
} Version;

typedef struct {
    Version old, now;    /* their paths differ for a rename */
    unsigned similarity; /* of a rename, in percent */
    bool left_out;       /* a version was too large to keep */
    bool ignored;        /* by git */
    bool moved; /* untouched from the path that `now.contents` holds, until that is looked up */
} Change;

typedef struct {
    Change *items; /* with nothing from a `.git`; some have no version at all */
    size_t count;
    size_t ignored_count; /* of further files, which git ignores */
    Map paths;            /* owns each version's path */
    Bytes mapping;        /* the file of changes, into which each version's contents point */
    size_t resident;      /* roughly how much of that has been read since it was last let go */
} Changes;

/* `changes` starts as {}, and is to be freed after a failure too. */
bool changes_read(FILE *file, uint64_t size, Changes *changes, Error *error);
/* Joins each deleted file with an added one that is at least half the same, and sorts them anew. */
void changes_find_renames(Changes *changes);
/* Puts changes to files that were there before new files, and each of those by path. */
void changes_sort(Changes *changes);
/* To be called for each change whose contents are read, so that they don't all stay in memory. */
void changes_note_read(Changes *changes, const Change *change);
void changes_free(Changes *changes);
