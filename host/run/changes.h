/* What an agent changed, exactly as init sent it: unmasked, and bounded only by the trial's disk.
 * Verifiers start from it, and the record is made from it. It lasts as long as its trial. A large
 * one is in a file that has no name: in the store if that has room to spare, or else in memory.
 * The host only checks and filters it, and never unpacks it. */
#pragma once

#include "util/archive/archive.h"
#include "util/digest.h"

typedef struct Sandbox Sandbox;
typedef struct Trial Trial;

typedef struct {
    char *path;
    char *origin;             /* the path at the start of what was renamed or moved */
    EntryKind kind, old_kind; /* the second is 0 if no file or link was there */
    EntryKind stored_as;      /* `kind` is a plain file or folder, however the archive has it */
    uint32_t mode, old_mode;
    bool ignored;  /* by git; or see run/inputs.h */
    bool of_start; /* no change at all; see run/turn_fixtures.h */
    uint64_t time, old_time;
    uint64_t size, old_size;
    uint64_t data, old_data; /* where each starts in the archive */
    size_t first_name;       /* of a file's hard links, the change that has the data; else itself */
} ExactChange;

typedef struct {
    Buffer memory; /* the archive, until there is a `file` */
    FILE *file;
    uint64_t length;
    uint64_t in_store;   /* how much of that is on the store's disk */
    uint64_t store_size; /* what that disk had for sandboxes and copies when the agent began */
    ExactChange *items;  /* in the archive's order */
    size_t count;
    ExactChange *touched; /* paths of which only the time has changed */
    size_t touched_count;
    bool was_collected; /* from a sandbox, even if there were none */
} ExactChanges;

/* Which of a trial's changes a verifier gets. */
typedef struct {
    const Trial *owner;
    bool *workspace, *outside; /* for each of the owner's changes there; nullptr for none */
} ChosenChanges;

/* An archive that is arriving. It has `given_up` once there is no room for it. */
typedef struct {
    ExactChanges *changes;
    const char *store;
    uint64_t store_room;  /* that all trials' copies may take together */
    uint64_t kept_free;   /* of the store's disk, at any moment */
    uint64_t memory_room; /* for a copy that has left the store */
    bool left_store, given_up;
} Collecting;

Collecting changes_plan_copy(const Trial *trial, ExactChanges *changes);
bool changes_keep_piece(void *context, const char *data, size_t length,
                        Error *error); /* a DataSink */
bool changes_finish_copy(Collecting *collecting, Error *error);
/* Adds bytes to a finished copy, for its `items` to point at. It blocks. */
bool changes_append(Collecting *collecting, const char *data, size_t length, Error *error);

/* To be called before the agent has written anything. */
void changes_measure_store(Trial *trial);
/* Takes the changes from the agent's sandbox, and records them. */
bool changes_collect(Trial *trial, Error *error);
/* For a trial that is an error: records them if it can, so that it can still be opened. */
void changes_collect_after_error(Trial *trial);
/* Only takes those within the workspace or outside it, from that sandbox or a channel to it. */
bool changes_collect_from(Trial *trial, Sandbox *sandbox, ExactChanges *changes, bool outside,
                          Error *error);
/* For a trial that is graded again: takes them from its record. */
bool changes_read_record(Trial *trial, Error *error);
/* The disk that a verifier's sandbox needs to hold them, and still have room to work. */
uint64_t changes_disk_needed(const Trial *owner);
/* Appends a part of the archive. It may wait for the disk. */
bool changes_read_part(const ExactChanges *changes, uint64_t start, uint64_t length, Buffer *out,
                       Error *error);
void changes_discard(ExactChanges *changes);
/* Fills in `items` and `touched` from the archive. It blocks. */
bool changes_list(ExactChanges *changes, Error *error);
bool changes_list_on_thread(ExactChanges *changes, Error *error);
uint64_t changes_count_files(const ExactChanges *changes); /* a row's `changed_files` */

/* changes_send.c. Sends them to the trial's sandbox. */
bool changes_apply(Trial *trial, const ChosenChanges *selection, Error *error);
/* Makes the entry for a change that is passed on with only some of the others. Returns its data if
 * that is a path, or nullptr if it is in the archive. `passed` has a nullptr for each change at
 * first, and keeps track of which of a file's hard links has had the data. */
const char *changes_describe(const ExactChange *change, const char **passed, Entry *entry);
/* Writes that entry and its data, or only an entry of another kind. */
bool changes_send(const ExactChanges *changes, const ExactChange *change, const char **passed,
                  FILE *stream, Error *error);
void changes_send_bare(EntryKind kind, const ExactChange *change, FILE *stream);

/* changes_record.c. Writes the trial's files `changes` and `outside`, and notes them in the row. */
void changes_record(Trial *trial);
void changes_record_inputs(Trial *trial); /* likewise, its `inputs` */
/* The row's `record_digest`, from the digests of the files `changes` and `answer`. */
Digest record_digest(Hasher *changes, Hasher *answer);
