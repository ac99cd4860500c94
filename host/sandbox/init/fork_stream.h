/* How one sandbox's init tells its fork's which files it has. Both began from the same layers.
 *
 * First come the folders of the start that have been moved, innermost first, each as RECORD_MOVED.
 * Then come the trees / and /dev/shm, each a RECORD_FOLDER with that path, and last a RECORD_END. A
 * folder is followed by a record for every name in it, in order, and by RECORD_END. So a name with
 * no record has been deleted.
 *
 * A record is followed by its name, its extended attributes, and what its kind says below. */
#pragma once

#include "sandbox/init/overlay_diff.h"

#define ATTRIBUTES_MAX (1 << 20)
#define MESSAGE_MAX (32 << 10) /* the stream is cut into messages, and a file ends one */

typedef enum : uint32_t {
    RECORD_MOVED,     /* its name is the path that it had at the start */
    RECORD_FOLDER,    /* its names, as above */
    RECORD_END,       /* of a folder */
    RECORD_UNTOUCHED, /* with all that is beneath it */
    RECORD_SAME_DATA, /* a file that has only another owner or the like */
    RECORD_FILE,      /* a byte, whose message brings the file, open for reading */
    RECORD_LINK,      /* `size` bytes of its target */
    RECORD_HARD_LINK, /* `size` bytes of an earlier record's absolute path */
    RECORD_PIPE,
} RecordKind;

typedef struct {
    RecordKind kind;
    uint32_t name_length;
    uint32_t attributes_length; /* each is a name with its NUL, a uint32_t length and a value */
    uint32_t mode, uid, gid;
    uint64_t size, identity;
    struct timespec times[2];
} Record;

/* fork_data.c. Each copy closes both files, and each function that can fail sets errno. */
typedef struct {
    int from, to;
    uint64_t size;
    struct timespec times[2];
} FileCopy;

/* The host sees none of the stream, and would take a long copy for a sandbox that hangs. */
void fork_tell_host(void);
void fork_data_begin(void);
bool fork_data_copy(FileCopy copy);
bool fork_data_copy_soon(FileCopy copy); /* at the latest by fork_data_end */
bool fork_data_end(void);

/* A folder of the layers has the same identity in each sandbox, wherever it is moved. A new one has
 * none, which is 0. */
static inline uint64_t folder_identity(const struct stat *status) {
    return S_ISDIR(status->st_mode) && status->st_ino > INODE_MASK ? status->st_ino & INODE_MASK
                                                                   : 0;
}
