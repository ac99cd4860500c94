/* What an agent changed, exactly as init sent it: unmasked, and bounded only by the trial's disk.
 * Verifiers start from it, and the record is made from it. It lasts as long as its trial, in memory
 * or in a file that has no name. The host only checks and filters it, and never unpacks it. */
#pragma once

#include "util/archive/archive.h"

typedef struct Trial Trial;

typedef struct {
    char *path;
    EntryKind kind, old_kind; /* the second is 0 if no file or link is known to have been there */
    uint32_t mode;
    uint64_t size, old_size;
    uint64_t data, old_data; /* where each starts in the archive */
} ExactChange;

typedef struct {
    Buffer memory; /* the archive, until there is a `file` */
    FILE *file;
    uint64_t length;
    ExactChange *items; /* in the archive's order */
    size_t count;
} ExactChanges;

/* Which of a trial's changes a verifier gets. */
typedef struct {
    const Trial *owner;
    bool *workspace, *outside; /* for each of the owner's changes there; nullptr for none */
} Selection;

/* Takes the changes from the agent's sandbox, and records those of the workspace. */
bool changes_collect(Trial *trial, Error *error);
/* For a trial that is graded again: takes them from its record. */
bool changes_recall(Trial *trial, Error *error);
/* Sends them to the trial's sandbox. */
bool changes_apply(Trial *trial, const Selection *selection, Error *error);
/* Appends a part of the archive. It may wait for the disk. */
bool changes_read_part(const ExactChanges *changes, uint64_t start, uint64_t length, Buffer *out,
                       Error *error);
void changes_discard(ExactChanges *changes);

/* changes_record.c. Writes the trial's `changes` file, and notes it in the row. */
bool changes_record(Trial *trial, Error *error);
