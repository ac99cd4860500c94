/* What the host and init say on their socket: frames of a header and a payload.
 *
 * The host makes one request at a time, and init answers each with FRAME_DONE or FRAME_FAILED:
 *
 *   FRAME_RUN          RunRequest. Until the answer, whose payload is a RunReply, init sends
 *                      FRAME_STDOUT, FRAME_STDERR, FRAME_STEPS and FRAME_TAKEN. The host may send
 *                      FRAME_INPUT (the next one after FRAME_TAKEN; empty for the end),
 *                      FRAME_RESIZE and FRAME_KILL, all of which init passes over if the command
 *                      has ended. So it does with FRAME_TIME, which it otherwise answers with
 *                      FRAME_TIMING.
 *   FRAME_CONNECT      a uint16_t port of the loopback. Init connects and sends FRAME_TAKEN. The
 *                      rest is as for a command with that connection as its input and standard
 *                      output.
 *   FRAME_END_ALL      ends every process but init.
 *
 * These move a tree (util/archive/archive.h) or a file as FRAME_DATA. The host's data ends with an
 * empty frame, and init's with its answer. A limit is a uint64_t.
 *
 *   FRAME_EXTRACT      ExtractRequest, then a TREE_CHANGES, which init extracts.
 *   FRAME_WRITE        a path, then the file's contents.
 *   FRAME_OWNERS       then a TREE_OWNERS of ENTRY_OWNER for paths from /, which init applies.
 *   FRAME_READ         a limit and a path. Init sends the file's contents.
 *   FRAME_CHANGES      DiffRequest. Init sends a TREE_CHANGES.
 *   FRAME_DIFF_ROOTFS  DiffRequest. Init sends all changes as TREE_OWNERS.
 *   FRAME_COPY         a limit, a path and patterns to leave out. Init sends all that is there as
 *                      TREE_CHANGES, with what is unchanged marked as ignored.
 *   FRAME_COPY_OUT     a limit and patterns. Init sends the files that match as TREE_PLAIN.
 *   FRAME_SEED         a folder's path. Init sends what the layers have there as TREE_OWNERS, all
 *                      under one name.
 *   FRAME_READ_TREE    a path. Init sends what is there as TREE_PLAIN, under the name TREE_TOP.
 *   FRAME_WRITE_TREE   a path, then such a tree.
 *   FRAME_FORK_SEND    then a byte with a socket, on which init sends its files as fork_stream.h
 *                      says.
 *   FRAME_FORK_APPLY   then a byte with the other end of that socket. The host gets a byte each
 *                      second in which the copy has gone on.
 *
 * The others:
 *
 *   FRAME_SERVICE      ServiceRequest. Init sends a ServiceReply and the end of its output as data.
 *   FRAME_PRIVATE      a byte and a path. Init makes that a new folder. Unless the byte is 0, only
 *                      commands with RUN_PRIVATE can reach it. It breaks off channels' requests.
 *   FRAME_WATCH        a byte, and paths with a NUL between each two. Init begins to watch them if
 *                      the byte is not 0, or once a process lives. If it does, it sends a NUL as
 *                      data, and then each path that was written since the last such request, with
 *                      a NUL. A folder that was moved ends in a slash, and "*" stands for too many.
 *   FRAME_SET_ASIDE    a path from /, without that slash. Init moves away what is there.
 *   FRAME_PUT_BACK     Init makes each such path what it was.
 *   FRAME_SCRATCH      Init sends the scratch's device as data: a dev_t.
 *   FRAME_LISTEN       a uint16_t port, before any command. The answer carries a listening socket.
 *   FRAME_PEER         before any command: the last byte of an address, then its names, each with a
 *                      NUL. Unless that is the sandbox's own address, the frame is followed by one
 *                      byte that carries a packet socket, which leads to the init of that sandbox.
 *   FRAME_FORWARD      before any command: a uint16_t port of the loopback, and the peer it leads
 *                      to.
 *
 * FRAME_ENTER, the workspace's path, comes first and has no answer. Relative paths start there.
 * FRAME_SET_USER, with Ids, has no answer either: from then on a root init runs commands, and
 * reads and makes files, as that user.
 *
 * FRAME_CHANNELS has no answer, and is followed by one byte that carries a packet socket. On that
 * the host may at any time send a byte that carries a stream socket. Init serves one request there,
 * after any FRAME_SET_USER, beside all others. Then it shuts that socket for writing. */
#pragma once

#include "util/amounts.h"

#include <sched.h>

#define FRAME_DATA_MAX 65536        /* any payload from init, and the host's data and input */
#define FRAME_REQUEST_MAX (4 << 20) /* any other payload from the host */
#define OUTPUT_TAIL 16384           /* what is kept from the end of output that is over its limit */

/* The limit of FRAME_CHANGES is on the contents of new files. Beyond it, the answer holds this much
 * of old contents, and this much of headers and paths, for up to so many changes. */
#define CHANGES_OLD_MAX (16 << 20)
#define CHANGES_NAMES_MAX (256 << 20)
#define CHANGES_COUNT_MAX 2000000

#define SERVICES_MAX 16
#define SERVICE_TAIL 1024
#define SERVICE_TAIL_MAX (256 << 10)
#define COPY_OUT_FILES_MAX 1000
#define WRITTEN_MAX 20000
#define SEED_MAX (256 << 20)

#define CHANNELS_MAX 256 /* requests that are served at once */
#define TREE_TOP "top"

#define STEPS_PATH "/run/trialbox/steps"

/* The gateway's ports in a sandbox. Few programs would choose them for their own. */
#define MODEL_PORT 28411
#define PROXY_PORT 28412

typedef enum {
    FRAME_RUN = 1,
    FRAME_INPUT,
    FRAME_RESIZE, /* struct winsize */
    FRAME_KILL,
    FRAME_END_ALL,
    FRAME_EXTRACT,
    FRAME_WRITE,
    FRAME_READ,
    FRAME_CHANGES,
    FRAME_LISTEN,
    FRAME_DATA,
    FRAME_STDOUT,
    FRAME_STDERR,
    FRAME_STEPS,
    FRAME_TAKEN,
    FRAME_TIMING, /* Timing */
    FRAME_DONE,
    FRAME_FAILED, /* a byte with the errno or 0, then the reason as text */
    FRAME_ENTER,
    FRAME_SET_USER,
    FRAME_OWNERS,
    FRAME_DIFF_ROOTFS,
    FRAME_COPY_OUT,
    FRAME_COPY,
    FRAME_SERVICE,
    FRAME_PRIVATE,
    FRAME_SCRATCH,
    FRAME_TIME, /* TimeReport */
    FRAME_PEER,
    FRAME_FORWARD,
    FRAME_SEED,
    FRAME_SET_ASIDE,
    FRAME_PUT_BACK,
    FRAME_WATCH,
    FRAME_CHANNELS,
    FRAME_CONNECT,
    FRAME_READ_TREE,
    FRAME_WRITE_TREE,
    FRAME_FORK_SEND,
    FRAME_FORK_APPLY,
} FrameKind;

/* In FRAME_FAILED in place of an errno: the machine's disk has lost writes to the scratch. */
#define WRITES_LOST 255
#define WRITES_LOST_TEXT "the store's disk was full or failed, and lost some of the sandbox's files"

typedef struct {
    uint32_t kind, length;
} FrameHeader;

typedef enum { STREAM_STDOUT, STREAM_STDERR, STREAM_STEPS, STREAM_COUNT } Stream;

enum {
    RUN_TERMINAL = 1,          /* on a new pty, whose output comes as FRAME_STDOUT */
    RUN_STEPS = 2,             /* with a pipe at STEPS_PATH */
    RUN_ALONE = 4,             /* when it ends, so does every other process */
    RUN_SERVICE = 8,           /* in the background: the answer comes at once */
    RUN_PRIVATE = 16,          /* with the descriptor of the verifier-only folder */
    RUN_AGAIN_ON_FAILURE = 32, /* a service that is started again when it fails */
    RUN_AGAIN_ALWAYS = 64,     /* or whenever it ends */
};

/* Followed by strings that each end with a NUL: the folder, the arguments, the variables. */
typedef struct {
    uint32_t flags, argument_count;
    uint32_t service; /* its number, with RUN_SERVICE */
    uint16_t rows, columns;
    uint64_t output_max; /* for each stream; of a service, how much of its end is kept */
    uint64_t time;       /* its limit, or 0 for none. All times are in milliseconds. */
    cpu_set_t cpus;
} RunRequest;

/* What only the host knows. */
typedef struct {
    uint64_t waited;   /* for the gateway or a provider, since the last report */
    uint64_t cpu_time; /* of the whole sandbox, by its cgroup */
} TimeReport;

/* Since a command began. */
typedef struct {
    uint64_t elapsed;
    uint64_t had;                  /* CPU time, for each of the sandbox's CPUs */
    uint64_t lost, lost_when_told; /* to others; and so much at the last TimeReport */
} Timing;

/* A command that works while it waits has not lost that time. */
static inline uint64_t timing_spent(Timing timing) {
    return larger(less_by(timing.elapsed, timing.lost), timing.had);
}

/* Adds the `waited` of a TimeReport, but for what init may have counted already. Returns that. */
static inline uint64_t timing_add_wait(Timing *timing, uint64_t waited) {
    uint64_t more = smaller(less_by(waited, less_by(timing->lost, timing->lost_when_told)),
                            less_by(timing->elapsed, timing->lost));
    timing->lost += more;
    return more;
}

typedef struct {
    int32_t exit_code;
    uint16_t disk_full, timed_out;
    Timing timing;
    uint64_t dropped[STREAM_COUNT]; /* bytes left out after the first `output_max` */
} RunReply;

/* Followed by the folder's path. */
typedef struct {
    uint32_t replace_folders;
} ExtractRequest;

typedef struct {
    uint32_t uid, gid, group_count, groups[32];
} Ids;

typedef struct {
    uint64_t size_max;
    uint64_t of_workspace; /* else of /, without the workspace and what is mounted */
} DiffRequest;

typedef struct {
    uint32_t service, port; /* 0 for no port */
    uint32_t tail;          /* the most to send of the end of its output */
    cpu_set_t cpus;         /* if there are any, `starved` is counted from now at the latest */
} ServiceRequest;

typedef struct {
    int32_t exit_code; /* 0 while it runs */
    uint16_t running, listening;
    uint32_t failures, pausing; /* with a restart: how many runs failed; it waits after one */
    uint64_t starved; /* how long the sandbox has gone without a CPU, since its first service */
} ServiceReply;
