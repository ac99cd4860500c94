/* trialbox-init: pid 1 of a trial. It serves the host's requests (protocol.h) until the socket
 * closes. It is linked statically, so no image can put code into it. */
#pragma once

#include "sandbox/init/protocol.h"
#include "util/buffer.h"
#include "util/error.h"

#include <poll.h>
#include <sys/stat.h>

#define HOST_FD 0

/* main.c. Waits for the host's next frame, serves it, and returns its kind. */
FrameKind serve_request(void);

/* channel.c. If the host is gone or breaks the protocol, each calls channel_give_up. That ends
 * init, and so the trial; or a worker and its command. */
[[noreturn]] void channel_give_up(void);
FrameKind channel_receive(Buffer *payload);
void channel_send(FrameKind kind, const void *payload, size_t length);
void channel_send_failure(const Error *error);
void channel_send_descriptor(int fd);
int channel_receive_descriptor(void); /* -1 if none came with the next byte */
/* For frames that must not make init wait. They go at a flush, or before the next that is sent. */
void channel_queue(FrameKind kind, const void *payload, size_t length);
bool channel_flush(void); /* whether the host took any */
size_t channel_queued(void);
void channel_drop_queue(void);
FILE *channel_open_output(void); /* sends FRAME_DATA */
FILE *channel_open_input(void);  /* reads FRAME_DATA; closing it reads on to the empty one */

/* These are for other sockets, and end nothing. */
void channel_refuse(int socket, const Error *error);
bool descriptor_send(int socket, const void *data, size_t length, int fd);
bool descriptor_receive(int socket, int *fd); /* reads one byte; -1 if it carries none */
ssize_t descriptor_receive_with(int socket, void *data, size_t room, int *fd); /* as recv */

/* workers.c. Poll what workers_watch fills in, and give that to workers_serve. */
bool workers_prepare(const Buffer *payload, Error *error);
void workers_watch(struct pollfd fds[static 2]);
void workers_serve(const struct pollfd fds[static 2]);
void workers_end(void);
bool workers_include(pid_t pid);
void workers_note_exit(pid_t pid);   /* of any child */
bool is_worker(void);                /* or else this is pid 1 */
void worker_note_command(pid_t pid); /* whose group is to end if the worker does; or 0 */
void worker_leave_pipe(int fd);      /* to pid 1 */

/* processes.c. The fields of /proc/PID/stat, as proc_pid_stat(5) numbers them. The state is a
 * letter. */
enum {
    STAT_STATE = 3,
    STAT_PARENT = 4,
    STAT_GROUP = 5,
    STAT_USER_TIME = 14,
    STAT_CHILDREN_SYSTEM_TIME = 17,
    STAT_NICENESS = 19,
    STAT_THREAD_COUNT = 20,
    STAT_PROCESSOR = 39,
    STAT_POLICY = 41,
    STAT_COUNT
};
/* `name` is an entry of `folder`, which is /proc or a folder of threads. Returns its id, or 0 if it
 * is no process or has gone. */
pid_t process_read_stat(int folder, const char *name, uint64_t fields[static STAT_COUNT]);
void processes_end_descendants(void); /* of a worker */

/* drain.c. Call drain_serve when the descriptor, which may be -1, can be read. */
void drain_add(int fd); /* takes it over */
int drain_descriptor(void);
void drain_serve(void);

/* command.c */
void command_prepare(void);
void command_wait_for_host(void); /* reaps and drains background processes meanwhile */
bool command_run(const Buffer *payload, Error *error);
bool command_relay(const Buffer *payload, Error *error);
bool command_end_all(const Buffer *payload, Error *error);

/* network/. Without an eth0 the descriptor is -1. Call network_serve when it can be read. */
void network_prepare(void);
int network_descriptor(void);
void network_serve(void);
void network_note_proxy(void); /* the gateway is about to serve PROXY_PORT */
bool peer_add(const Buffer *payload, Error *error);
bool forward_add(const Buffer *payload, Error *error);

/* batching.c. Passing on each dot that a test runner prints would cost it a wake-up of init and of
 * the host. So while a command's output is slow, init pauses between reads. Starts as {}. */
typedef struct {
    uint64_t since, bytes; /* of the present period */
    bool slow;
} Batching;

#define BATCHING_PAUSE_MILLISECONDS 20

void batching_note_read(Batching *batching, size_t count);

/* starvation.c. All times are in milliseconds. */
uint64_t milliseconds_now(void);
void starvation_watch(const cpu_set_t *allowed); /* from the first call on */
uint64_t starvation_next_look(void);
void starvation_look(uint64_t true_cpu_time); /* 0 if that is not known */
uint64_t starvation_total(void);
uint64_t starvation_time_had(void); /* CPU time, for each of the sandbox's CPUs */

/* deadline.c */
typedef struct {
    uint64_t time; /* 0 for none */
    uint64_t began, starved_before, had_before;
    uint64_t waited, waiting_since, lost_when_told;
    bool paused;
} Deadline;

void deadline_begin(Deadline *deadline, const RunRequest *request);
Timing deadline_read(const Deadline *deadline);
/* Whether the command is now held up by the host. */
void deadline_note_wait(Deadline *deadline, bool waiting);
/* Pauses all processes if time is up. Returns when to call it again. */
uint64_t deadline_hold(Deadline *deadline);
void deadline_resume(Deadline *deadline);
/* Takes in the host's report, and answers it. */
bool deadline_is_up(Deadline *deadline, const TimeReport *report);

/* launch.c */
typedef struct {
    pid_t pid;
    int input, outputs[STREAM_COUNT]; /* -1 where there is none */
} Child;

bool launch(const Buffer *payload, RunRequest *request, Child *child, Error *error);

/* restart.c. Init shares this with the process that starts a service again. */
typedef struct {
    _Atomic uint32_t failures;
    _Atomic bool pausing; /* after a failure */
} Restarts;

/* Before that process is forked, the first call must have been made. nullptr without memory. */
Restarts *restarts_of(uint32_t service);
/* Returns only in a child, and in a new one each time that the last has ended. */
void restart_supervise(const RunRequest *request);

/* workspace.c. A trial may remove or replace the workspace's folder, so it is found anew each time.
 */
bool workspace_set(const Buffer *payload, Error *error);
int workspace_descriptor(void);
const char *workspace_path(void); /* from /, without that slash */
/* An absolute path, which the caller frees, for one that may be relative to the workspace. */
char *workspace_resolve(const char *path);

/* A folder as it is now, as it began, and in the overlay's upper folder; -1 where there is none. */
typedef struct {
    int of[3];
} Versions;

Versions versions_open(bool of_workspace); /* or else of / */
void versions_close(Versions *versions);
int start_open_folder(const char *path); /* by its absolute path, as it began; or -1 */

/* transfer.c and transfer_tree.c */
bool transfer_extract(const Buffer *payload, Error *error);
bool transfer_write(const Buffer *payload, Error *error);
bool transfer_read(const Buffer *payload, Error *error);
bool transfer_write_tree(const Buffer *payload, Error *error);
bool transfer_read_tree(const Buffer *payload, Error *error);

/* fork_send.c and fork_apply.c */
bool fork_send(const Buffer *payload, Error *error);
bool fork_apply(const Buffer *payload, Error *error);

/* diff_workspace.c, diff_rootfs.c, copy_out.c and seed.c */
bool diff_workspace_send(const Buffer *payload, Error *error);
bool diff_tree_send(const Buffer *payload, Error *error);
bool diff_rootfs_send(const Buffer *payload, Error *error);
bool copy_out_send(const Buffer *payload, Error *error);
bool seed_send(const Buffer *payload, Error *error);

/* user.c. With whose rights init opens and makes files. If init is not root, it is the sandbox's
 * only user, and these change nothing. Each request starts AS_INIT. */
typedef enum {
    AS_INIT,
    AS_USER,
    AS_USER_WITH_CAPABILITIES, /* what it makes is the user's, but no mode bars it */
} FileAccess;

bool user_set(const Buffer *payload, Error *error);
void set_file_access(FileAccess wanted);
bool user_may_have(uid_t owner); /* whether the user is that one, root, or all that init is */
bool user_become(void);          /* irreversibly, in a command's process */

/* owners.c */
bool owners_apply(const Buffer *payload, Error *error);
/* A layer can't hold a mode that bars its owner, so owners_apply sets such modes at the start. If
 * that is where `mode` came from, `old` gets it too, so that it does not count as a change. */
void owners_restore_mode(const char *workdir, const char *path, struct stat *old, mode_t mode);

/* verifier_folder.c */
#define PRIVATE_FD 99

bool private_make(const Buffer *payload, Error *error);
int private_descriptor(void); /* for a command to have as PRIVATE_FD, or -1 */
/* The path by which init reaches `path`, which may lie in that folder. The caller frees it. */
char *private_resolve(const char *path);

/* watch.c. Call watch_serve when the descriptor, which may be -1, can be read. It is true if there
 * may be more to read. */
bool watch_report(const Buffer *payload, Error *error);
int watch_descriptor(void);
bool watch_serve(void);

/* set_aside.c */
bool set_aside_add(const Buffer *payload, Error *error);
bool set_aside_put_back(const Buffer *payload, Error *error);

/* service.c */
/* Appends to `tail`, and keeps only its last `size_max` bytes. */
void tail_add(Buffer *tail, const char *data, size_t length, size_t size_max);
void service_register(const RunRequest *request, pid_t pid, int output);
void service_note_exit(pid_t pid, int exit_code);
void service_note_output(int fd, const char *data, ssize_t length); /* no length at the end */
/* A socket, or -1 with errno. It waits that many milliseconds for a server that is behind. */
int loopback_connect(uint16_t port, unsigned milliseconds);
bool service_report(const Buffer *payload, Error *error);

/* space.c */
void space_prepare(void);
int space_descriptor(void);
uint64_t space_left(void);
bool space_is_used_up(void);
/* Fails with the code WRITES_LOST. */
bool space_check(Error *error);
bool space_send_device(const Buffer *payload, Error *error);
