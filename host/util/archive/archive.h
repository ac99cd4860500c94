/* A stream of files, folders and links: how a trial's changes are kept, and how trees travel to
 * init and into the store. docs/run-folder.md gives the bytes.
 *
 * Images travel in a full stream, whose entries also have owners, set-id bits and more kinds. */
#pragma once

#include "util/buffer.h"
#include "util/error.h"

#include <limits.h>
#include <sys/stat.h>

#define TREE_DEPTH_MAX 200

typedef enum {
    ENTRY_FOLDER = 'd',
    ENTRY_FILE = 'f',
    ENTRY_LINK = 'l',    /* its data is the target */
    ENTRY_DELETED = 'x', /* a folder goes only if it is empty */
    ENTRY_OMITTED = 'o', /* changed, but past a limit */
    /* What stood at a changed path before. They are there for diffs, and are never applied. */
    ENTRY_OLD_FILE = 'F',
    ENTRY_OLD_LINK = 'L',
    ENTRY_OLD_OMITTED = 'O',
    /* Only in a full stream, where ENTRY_DELETED takes a folder with all that is in it. */
    ENTRY_HARD_LINK = 'h', /* its data is the path of a file that is there already */
    ENTRY_OWNER = 'u',     /* gives what is there this owner and mode */
} EntryKind;

typedef struct {
    EntryKind kind;
    uint32_t mode;   /* permissions and the sticky bit */
    uint32_t set_id; /* S_ISUID and S_ISGID; like the owner, only a full stream has them */
    uint32_t uid, gid;
    uint64_t size;       /* of the data that follows */
    uint64_t time;       /* of the last change, in nanoseconds since 1970 */
    char path[PATH_MAX]; /* relative, with no "." or ".." */
} Entry;

/* `path` must fit. */
void entry_describe(Entry *entry, EntryKind kind, const char *path, const struct stat *status);
/* The bytes that an entry takes in a stream, data included. */
uint64_t entry_length(const Entry *entry);
bool entry_is_old(const Entry *entry);

/* The data is the caller's to write or read next. A write error stays in the stream's error flag.
 */
void tree_write_entry(FILE *stream, const Entry *entry);
/* Returns 1, 0 at the end, or -1. The stream may be hostile. */
int tree_read_entry(FILE *stream, Entry *entry, Error *error);
/* The same for a full stream. */
void tree_write_full_entry(FILE *stream, const Entry *entry);
int tree_read_full_entry(FILE *stream, Entry *entry, Error *error);
/* Moves an entry's data to another stream, or past it if that is NULL. */
bool tree_copy_data(FILE *from, uint64_t size, FILE *to, Error *error);
/* Copies the entries that `keep` accepts. With no `to`, it only shows each to `keep`. */
bool tree_copy(FILE *from, FILE *to, bool (*keep)(const Entry *entry, void *context), void *context,
               Error *error);

/* A file, folder or link met on a walk over the disk. */
typedef struct {
    Entry entry;
    struct stat status;
    int folder;
    const char *name;
    bool skip; /* a visitor sets it to stay out of a folder */
} WalkEntry;

typedef bool (*Visitor)(WalkEntry *visit, void *context, Error *error);

/* Visits `name` under the path `as`, then all beneath it in the order of their names. A folder that
 * is walked as "" is not visited itself. It follows no link, and passes over special files. */
bool tree_walk(int folder, const char *name, const char *as, Visitor visitor, void *context,
               Error *error);
/* The data of a visited file or link, or NULL. */
FILE *walk_entry_open(const WalkEntry *visit, Error *error);
/* A visitor that writes to the stream in its context. */
bool walk_entry_write(WalkEntry *visit, void *stream, Error *error);

/* Puts entries into a folder. No path leads through a link, so nothing lands outside. */
typedef struct {
    int root;
    bool replace_folders; /* else an entry gives way to a folder that is not empty */
    int parent;           /* the folder of the last entry */
    Buffer parent_path;
    Strings closed; /* folders whose modes would bar later entries: "MODE PATH" */
} Extractor;

Extractor extractor_start(int root, bool replace_folders);
/* Reads the entry's data from `stream`. */
bool extractor_add(Extractor *extractor, const Entry *entry, FILE *stream, Error *error);
bool extractor_add_all(Extractor *extractor, FILE *stream, Error *error);
void extractor_finish(Extractor *extractor);
