/* Trees of files as a stream of bytes: how a trial's changes are kept, and how trees travel to and
 * from init, into the store and to other machines. docs/run-folder.md gives the bytes.
 *
 * codec.c reads and writes entries, walk.c finds them on disk, and extract.c puts them on disk.
 * Whatever is read may be hostile. Streams and descriptors stay the caller's to close. */
#pragma once

#include "util/buffer.h"
#include "util/error.h"

#include <limits.h>
#include <sys/stat.h>

#define TREE_DEPTH_MAX 200

/* In each format, an entry is the same header, then its path, then its data. */
typedef enum {
    TREE_PLAIN,   /* it ends where the stream does */
    TREE_CHANGES, /* the same, with the further kinds that a trial's changes need */
    TREE_OWNERS,  /* as TREE_PLAIN, with the owner and set-id bits before each entry */
    TREE_MARKED,  /* '+' before each entry and '.' after the last, so that more may follow */
    TREE_LAYERS,  /* whole layers, up to a header of kind 'E'; see docs/pins.md */
} TreeFormat;

typedef enum {
    ENTRY_FOLDER = 'd',
    ENTRY_FILE = 'f',
    ENTRY_LINK = 'l',    /* its data is the target */
    ENTRY_DELETED = 'x', /* a folder goes only if it is empty, but in TREE_OWNERS it goes whole */
    ENTRY_OMITTED = 'o', /* changed, but past a limit */
    /* What stood at a changed path before. They are there for diffs, and are never applied. */
    ENTRY_OLD_FILE = 'F',
    ENTRY_OLD_LINK = 'L',
    ENTRY_OLD_OMITTED = 'O',
    /* Its data names an earlier file: PATH, or in TREE_LAYERS, LAYER/PATH. */
    ENTRY_HARD_LINK = 'h',
    /* Only in TREE_CHANGES. They let work take no more room than it took in the agent's sandbox. */
    ENTRY_SPARSE_FILE = 's',    /* its data is a SparseHead, its Extents, and then their bytes */
    ENTRY_RENAMED_FOLDER = 'r', /* its data is the path that it had at the start */
    ENTRY_MOVED_FILE = 'm',     /* untouched, in such a folder; its data is likewise */
    ENTRY_TIME = 't',           /* only the time of what is there has changed */
    ENTRY_OWNER = 'u',          /* only in TREE_OWNERS: gives what is there this owner and mode */
    /* Only in TREE_LAYERS, which gives two of the letters above another meaning. */
    ENTRY_LAYER = 'L',    /* starts a layer, whose name is its path */
    ENTRY_WHITEOUT = 'x', /* an overlay's mark, which hides a path of the layers below */
} EntryKind;

typedef struct {
    EntryKind kind;
    uint32_t mode;       /* permissions and the sticky bit */
    uint32_t set_id;     /* TREE_OWNERS carries S_ISUID and S_ISGID, and TREE_CHANGES the second */
    uint32_t uid, gid;   /* only TREE_OWNERS carries them */
    uint64_t size;       /* of the data that follows */
    uint64_t time;       /* of the last change, in nanoseconds since 1970 */
    char path[PATH_MAX]; /* relative, with no "." or ".." */
    bool ignored;        /* by git; only TREE_CHANGES carries it */
} Entry;

/* Little-endian, as in the stream. */
typedef struct {
    uint64_t size, extent_count;
} SparseHead;

typedef struct {
    uint64_t offset, length;
} Extent;

/* `path` must fit. */
void entry_describe(Entry *entry, EntryKind kind, const char *path, const struct stat *status);
/* The bytes that an entry takes in TREE_PLAIN, data included. */
uint64_t entry_length(const Entry *entry);
/* An entry's time, which wraps around for the years from 1901 to 1969. */
struct timespec entry_time(uint64_t time);
bool entry_is_old(const Entry *entry);
bool entry_data_is_path(EntryKind kind);   /* of another entry */
size_t entry_path_depth(const char *path); /* how many slashes it has */
/* Whether entry_read would take it: clean, relative, and within TREE_DEPTH_MAX. */
bool entry_path_is_valid(const char *path);

/* The caller writes the data next. A write error stays in the stream's error flag. */
void entry_write(FILE *stream, TreeFormat format, const Entry *entry);
/* Adds an ENTRY_OWNER to a TREE_OWNERS in memory. `mode` has its set-id bits. */
void tree_append_owner(Buffer *tree, const char *path, uid_t uid, gid_t gid, mode_t mode);
/* Returns 1, 0 at the end, or -1. The caller reads the data next. In TREE_LAYERS it leaves the
 * kind, size and path unchecked, so such an entry is fit only for a strict Extractor. */
int entry_read(FILE *stream, TreeFormat format, Entry *entry, Error *error);
#define tree_write_entry(stream, entry) entry_write(stream, TREE_PLAIN, entry)
#define tree_read_entry(stream, entry, error) entry_read(stream, TREE_PLAIN, entry, error)

/* Writes the format's end, and flushes. False, with errno, if any write has failed. */
bool tree_write_end(FILE *stream, TreeFormat format);
/* Reads `length` bytes as a string of at most `room`. With `exact`, a NUL in them is an error. */
bool tree_read_text(FILE *stream, uint64_t length, char *text, size_t room, bool exact,
                    Error *error);
/* Moves an entry's data to another stream, or past it if that is nullptr. */
bool tree_copy_data(FILE *from, uint64_t size, FILE *to, Error *error);

/* What a walk has met: `name` in the open `folder`. It is valid only during the visit. */
typedef struct {
    Entry entry;
    struct stat status;
    int folder;
    int lower; /* in a merged walk, a second folder whose `name` is merged with it; else -1 */
    const char *name;
    bool skip; /* a visitor sets it to stay out of a folder */
} WalkEntry;

/* Returning false ends the walk. */
typedef bool (*Visitor)(WalkEntry *visit, void *context, Error *error);

typedef enum {
    WALK_FILES,    /* passes over special files; what it can't read is an error */
    WALK_READABLE, /* also passes over what it can't read, and what lies too deep */
    WALK_LAYER,    /* visits whiteouts too; any other special file is an error */
} WalkMode;

/* Visits `name` under the path `as`, then all beneath it in the order of their names. A folder that
 * is walked as "" is not visited itself. It follows no link. */
#define tree_walk_in_mode(mode, folder, ...) tree_walk_merged(mode, folder, -1, __VA_ARGS__)
#define tree_walk(...) tree_walk_in_mode(WALK_FILES, __VA_ARGS__)
/* The same, but what `folder` lacks is taken from `lower`, as in an overlay with no whiteouts. */
bool tree_walk_merged(WalkMode mode, int folder, int lower, const char *name, const char *as,
                      Visitor visitor, void *context, Error *error);
/* The data of a visited file or link, or nullptr. */
FILE *walk_entry_open(const WalkEntry *visit, Error *error);
/* Whether two open files both have `size` more bytes, and those are the same. */
bool files_have_same_data(int first, int second, uint64_t size);
/* Writes the visited entry and its data. */
bool walk_entry_write_as(const WalkEntry *visit, FILE *stream, TreeFormat format, Error *error);
#define walk_entry_write(visit, stream, error) walk_entry_write_as(visit, stream, TREE_PLAIN, error)

/* Puts entries into a folder. No path leads through a link, so nothing lands outside.
 *
 * An ordinary one applies changes: it makes missing folders, and replaces what is in the way.
 * A strict one makes an exact tree for the store, and replaces nothing. Each entry must follow its
 * folder, in the order of a walk. It gets its exact mode and time, and the store's group, but its
 * owner can always read it. Its errors leave it to the caller to name the entry. */
typedef struct {
    int root;
    bool replace_folders; /* else an entry gives way to a folder that is not empty */
    bool strict;
    gid_t group;        /* for a strict one to set, or -1 */
    int parent;         /* the folder that was last used or made, or -1 */
    Buffer parent_path; /* its path with a final slash; empty for the root */
    /* Folders that get their mode last, as it would bar entries, or their time, as they move it. */
    struct DeferredFolder {
        char *path;
        uint32_t mode;
        uint64_t time;
    } *deferred;
    size_t deferred_count;
    _Atomic uint64_t *written; /* counts the bytes of files, for a Progress; may be nullptr */
} Extractor;

Extractor extractor_start(int root, bool replace_folders);
/* `root` must be empty. It gets `mode` and `time` at the finish. */
Extractor extractor_start_strict(int root, gid_t group, uint32_t mode, uint64_t time);
/* These take the entry's data from a stream, or from memory. Of the kinds of TREE_CHANGES, those
 * that refer to the start are for init/apply_changes.c. */
bool extractor_add(Extractor *extractor, const Entry *entry, FILE *stream, Error *error);
bool extractor_add_bytes(Extractor *extractor, const Entry *entry, const char *data, Error *error);
bool extractor_add_visit(WalkEntry *visit, void *extractor, Error *error); /* a Visitor */
/* Makes `path` a hard link to `name` in the folder `from`. It replaces nothing. */
bool extractor_link(Extractor *extractor, const char *path, int from, const char *name,
                    Error *error);
/* Completes the folders and frees it. False, with errno, if a folder could not be completed. */
bool extractor_finish(Extractor *extractor);
