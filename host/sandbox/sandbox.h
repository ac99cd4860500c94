/* A live sandbox, for a trial, a build or `exec`. The object owns the sockets to the sandbox's
 * keeper and init, its connections to the gateway and its cancellation token. All that init sends
 * is treated as hostile. One fiber at a time uses a sandbox, and others open channels to it. One
 * with no connections needs no fiber. */
#pragma once

#include "gateway/client.h"
#include "sandbox/init/protocol.h"
#include "store/store.h"
#include "util/archive/archive.h"
#include "util/fiber.h"

#include <sched.h>
#include <signal.h>

/* The agent's model has a connection of its own, which is closed before the verifier runs. */
typedef enum { CONNECTION_MODEL, CONNECTION_NETWORK, CONNECTION_COUNT } ConnectionKind;

/* A folder that all sandboxes of a group share if they give it the same name. */
typedef struct {
    char *name, *path; /* it is mounted on that folder, by way of no link */
    bool read_only;
} Volume;

typedef struct {
    Volume *items;
    size_t count;
} Volumes;

void volumes_free(Volumes *volumes);

/* Nothing that it points to need outlive sandbox_start, except `name` and `cancel`. */
typedef struct {
    const char *name; /* for --verbose; it starts each line about this sandbox */
    Amounts limits;
    bool memory_scratch, root;
    const char *workdir;
    const Layers *layers;
    const Strings *shared;
    Volumes volumes;  /* they lie on the scratch of the group's first sandbox that has any */
    bool on_image;    /* the server's /usr is not mounted */
    const Ids *owner; /* of the home and work layers, and init unless `root`; nullptr for 1000 */
    const Buffer *owners;                       /* to apply, as in an Image; only with `root` */
    const Ids *user;                            /* as for sandbox_set_user; may be nullptr */
    const cJSON *connections[CONNECTION_COUNT]; /* as for sandbox_connect; each may be nullptr */
    bool reconnects;     /* its network may be connected anew after a command has run */
    bool goes_first;     /* of this program's starts that wait for room */
    CancelToken *cancel; /* cancels the sandbox, and the wait for it; may be nullptr */
    /* Told what the start is waiting for, at each wait. If nullptr, standard error is told once. */
    void (*on_wait)(const char *reason, void *context);
    void *context;
} SandboxSpec;

typedef struct Sandbox Sandbox;

#define AUTO_SANDBOX AUTO(sandbox_close) Sandbox

/* Waits, in turn with this program's other starts, until the policy's totals have room. */
Sandbox *sandbox_start(const SandboxSpec *spec, Error *error);
/* What a start that waits tells standard error, for an `on_wait` that has to say the same. */
void sandbox_print_wait(const char *reason);
/* Starts all or none, and holds none while it waits. So no two callers can wait for each other.
 * The first spec's `cancel` and `on_wait` are for the wait. If there are several, each has an
 * address of its own, for sandbox_link. */
bool sandbox_start_group(const SandboxSpec *specs, size_t count, Sandbox **sandboxes, Error *error);
/* Lets two sandboxes of a group reach each other, and find each other by these names. Given one
 * sandbox twice, it teaches it its own names. Only before the first command of either. */
bool sandbox_link(Sandbox *one, const Strings *names, Sandbox *other, const Strings *other_names,
                  Error *error);
/* Has a port of its loopback lead to that port of a sandbox that it has been linked to. */
bool sandbox_forward(Sandbox *sandbox, uint16_t port, const char *peer, Error *error);
/* A further handle, so that another fiber can use the sandbox meanwhile. Any fiber may open one at
 * any time; that costs next to nothing, and never waits. It starts with the user of `sandbox`.
 *
 * On it work sandbox_set_user, sandbox_run, sandbox_relay, sandbox_measure and all that moves
 * files. Each request has a process of its own in the sandbox, so at the limit of processes or of
 * CHANNELS_MAX it fails with EAGAIN. If that process is killed, as by `kill -9 -1`, a command ends
 * with status 137 and another request fails with EINTR. No failure spoils the next request.
 *
 * sandbox_cancel and sandbox_close end only the channel, and a command that is running on it. When
 * the sandbox is cancelled or closed, its channels are cancelled; each must still be closed. */
Sandbox *sandbox_open_channel(Sandbox *sandbox, Error *error);
/* Ends it at once. Another fiber waits for its keeper, and fiber_run waits for that one. */
void sandbox_close(Sandbox **sandbox_pointer);
/* Ends its processes, from any fiber. Calls on it, present and future, fail with ECANCELED. */
void sandbox_cancel(Sandbox *sandbox);
/* Whether init is gone or has broken the protocol. Of a channel: whether its sandbox is lost. */
bool sandbox_is_lost(const Sandbox *sandbox);
bool sandbox_has_ended(const Sandbox *sandbox); /* only the first of those */

typedef struct {
    double cpu_seconds;
    uint64_t peak_memory, oom_kills, refused_forks;
} Usage;

/* Since the start. It also works on a sandbox that is lost, while a command runs, and from several
 * fibers at once. */
bool sandbox_measure(Sandbox *sandbox, Usage *usage, Error *error);
/* Fails with ERROR_MACHINE if the store's disk has lost some of the sandbox's files, as does each
 * call that moves files. */
bool sandbox_check_scratch(Sandbox *sandbox, Error *error);

const cpu_set_t *sandbox_cpus(const Sandbox *sandbox); /* to which its commands are bound */
/* The same CPU time in milliseconds, for each of its CPUs. */
uint64_t sandbox_time_had(Sandbox *sandbox);
/* How much time its timed commands have lost to others. */
uint64_t sandbox_time_lost(const Sandbox *sandbox);
/* For commands on channels: adds to that what the whole sandbox has lost since the last call. */
void sandbox_update_time_lost(Sandbox *sandbox);

/* On a channel, a time limit or a stop ends all the command's descendants and no other process.
 * There `time` is plain time, and there are no services. */
typedef struct {
    const Strings *argv, *variables;
    const char *folder;
    uint32_t flags;                /* RUN_... */
    uint32_t service;              /* with RUN_SERVICE, its number */
    uint64_t output_max, deadline; /* for each stream; on clock_now's clock */
    uint64_t time; /* 0, or a limit that holds inside, and leaves out time lost to others */
    const uint64_t *time_max; /* nullptr, or such a limit that the callbacks may lower */
    const char *input;        /* all of its standard input, unless... */
    size_t input_length;
    bool forward_stdin; /* ...it gets ours, and with RUN_TERMINAL our window's size; or... */
    /* ...this is set. It is asked whenever the last piece has been taken, and then at each wake of
     * the fiber. It fills the block and returns how far, 0 at the end, or -1 for nothing yet. */
    ssize_t (*next_input)(void *context, char *block, size_t room);
    /* Either may be nullptr, and returns false to stop the command. on_wake runs at each wake of
     * the fiber, which lets another fiber hand it work. Neither may use the sandbox. */
    bool (*on_output)(void *context, Stream stream, const char *data, size_t length);
    bool (*on_wake)(void *context);
    void *context;
} SandboxCommand;

typedef struct {
    RunReply reply;
    bool timed_out, stopped;
    uint64_t spent; /* of its `time` */
} CommandResult;

/* The filter kills a program of another ABI with SIGSYS, and nothing else sends that signal. */
#define EXIT_FOREIGN_ABI (128 + SIGSYS)
#define FOREIGN_ABI_TEXT "a program was killed by SIGSYS: a sandbox can't run 32-bit programs"

/* Who runs commands, and reads and makes files, from now on. Without `root` there is only one user,
 * and this does nothing. */
void sandbox_set_user(Sandbox *sandbox, const Ids *ids);
bool sandbox_run(Sandbox *sandbox, const SandboxCommand *command, CommandResult *result,
                 Error *error);
/* Connects to a TCP port of the sandbox's loopback, or fails with an errno such as ECONNREFUSED.
 * Then it calls on_connected, and passes bytes both ways as a command's input and standard output,
 * until the other side closes or a callback stops it. Of `streams` it uses only the input, the
 * callbacks and their context. */
bool sandbox_relay(Sandbox *sandbox, uint16_t port, void (*on_connected)(void *context),
                   const SandboxCommand *streams, Error *error);
bool sandbox_end_processes(Sandbox *sandbox, Error *error);

bool sandbox_read(Sandbox *sandbox, const char *path, uint64_t size_max, Buffer *out, Error *error);
bool sandbox_write(Sandbox *sandbox, const char *path, const char *data, size_t length,
                   Error *error);

/* Writes an archive (util/archive/archive.h) to the stream. It runs as util/blocking.h says. */
typedef bool (*TreeSource)(FILE *stream, void *context, Error *error);

bool sandbox_extract(Sandbox *sandbox, const char *folder, bool replace_folders, TreeSource source,
                     void *context, Error *error);
typedef bool (*DataSink)(void *context, const char *data, size_t length, Error *error);

/* These move a file or a tree of any size, as the present user. Where the sandbox refuses, the code
 * is its errno. Callbacks may wait. A tree is folders, files and links: each entry has a path from
 * its top, which comes first as "". `target` is a link's, and else nullptr. A file's entry is
 * followed by `size` bytes of data. */
typedef bool (*EntrySink)(void *context, const Entry *entry, const char *target, Error *error);

bool sandbox_read_to(Sandbox *sandbox, const char *path, DataSink sink, void *context,
                     Error *error);
/* Each path is clean and relative, but only an honest init sends a folder before what is in it, or
 * nothing beneath a link. A link at `path` itself is followed only if that ends with a slash. */
bool sandbox_read_tree(Sandbox *sandbox, const char *path, EntrySink on_entry, DataSink on_data,
                       void *context, Error *error);
/* Either of the first two starts a write, which makes the parents. Its outcome comes from
 * sandbox_write_end. On a channel, one that is given up needs no end. */
void sandbox_write_begin(Sandbox *sandbox, const char *path);
void sandbox_write_tree_begin(Sandbox *sandbox, const char *path);
/* Set its kind, path, mode, and a file's size. A time of 0 is now. A folder is merged with one that
 * is there. EINVAL is for a wrong entry, or for data that does not match the size. */
bool sandbox_write_entry(Sandbox *sandbox, const Entry *entry, const char *target, Error *error);
bool sandbox_write_data(Sandbox *sandbox, const char *data, size_t length, Error *error);
bool sandbox_write_end(Sandbox *sandbox, Error *error);

/* Gives `to` the files of `from`, with those of /dev/shm but of no volume. `to` began from the
 * same spec, and runs no process yet. Either may be a channel, or in use by another fiber. */
bool sandbox_copy_changes(Sandbox *from, Sandbox *to, Error *error);

/* Passes on the changes in the workspace, or outside it, as an archive: unchecked, piece by piece.
 */
bool sandbox_diff(Sandbox *sandbox, bool outside, uint64_t size_max, DataSink sink, void *context,
                  Error *error);
/* Writes all changes so far, unchecked, as archives with owners: those to / and, unless that file
 * is nullptr, those to the workspace. The sandbox goes on. */
bool sandbox_diff_rootfs(Sandbox *sandbox, FILE *root, FILE *workspace, Error *error);
/* Adds an archive, unchecked, of the files at or below absolute paths, whose names may be patterns.
 */
bool sandbox_copy_out(Sandbox *sandbox, const Strings *patterns, uint64_t size_max, Buffer *out,
                      Error *error);
/* Passes on all that is at an absolute path, but for what the patterns match, as sandbox_diff does.
 */
bool sandbox_copy_tree(Sandbox *sandbox, const char *path, const Strings *exclude,
                       uint64_t size_max, DataSink sink, void *context, Error *error);
/* `output` gets the end of the service's. */
bool sandbox_ask_service(Sandbox *sandbox, ServiceRequest request, ServiceReply *reply,
                         Buffer *output, Error *error);
/* Makes a new, empty folder of the present user's, which it `hides` from all but the commands
 * with RUN_PRIVATE. */
bool sandbox_make_private(Sandbox *sandbox, const char *path, bool hides, Error *error);
/* Watches more paths, and gives those that were written since the last call; see FRAME_WATCH. */
bool sandbox_watch(Sandbox *sandbox, bool always, const char *paths, size_t length, Buffer *written,
                   Error *error);
/* Moves away what is at a path from /, which is given without that slash. */
bool sandbox_set_aside(Sandbox *sandbox, const char *path, Error *error);
/* Removes what is now at those paths, and puts back what was there. */
bool sandbox_put_back(Sandbox *sandbox, Error *error);

/* Has the gateway serve the sandbox. `wanted` is a configuration (gateway/protocol.h) without its
 * listeners. A network has a port for each of its "services", as {NAME: {port, address}}; and a
 * proxy if the sandbox started with "allow" or `reconnects`. If the gateway refuses, the code is
 * ERROR_GATEWAY. */
bool sandbox_connect(Sandbox *sandbox, ConnectionKind kind, const cJSON *wanted, Error *error);
/* Where the sandbox keeps that connection, or a nullptr. The caller reads its events, and may close
 * it. */
GatewayConnection **sandbox_connection(Sandbox *sandbox, ConnectionKind kind);
/* Takes the events of its network connection, and adds the first few different texts of those, such
 * as that a host was blocked, to `notes`. */
void sandbox_take_network_notes(Sandbox *sandbox, Strings *notes);
/* Sets the variables by which programs find the proxy, if an allowed host can't be reached without.
 */
void sandbox_add_variables(const Sandbox *sandbox, Strings *variables);
