/* Serving the host's channels. Each request on one has a worker: a copy of init that serves that
 * request and ends. So an idle channel has no process, and all that descends from a worker comes
 * from one command.
 *
 * Unlike pid 1, a worker can be stopped or killed from within the sandbox. So pid 1 keeps a copy of
 * its socket, and clears up after it. */
#include "sandbox/init/init.h"

#include "request.h"

#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

typedef struct {
    pid_t pid; /* 0 for a free place */
    int socket;
    _Atomic pid_t command; /* while one runs */
} Worker;

static Worker *workers; /* CHANNELS_MAX of them, in memory that they share with pid 1 */
static Worker *self;
static size_t worker_count;
static int from_host = -1;
static int from_workers = -1, to_init = -1; /* for the pipes that they leave */

bool workers_prepare(const Buffer *, Error *) {
    close_descriptor(&from_host);
    from_host = channel_receive_descriptor();
    return true;
}

void workers_watch(struct pollfd fds[static 2]) {
    fds[0] = (struct pollfd){self ? -1 : from_host, POLLIN, 0};
    fds[1] = (struct pollfd){self ? -1 : from_workers, POLLIN, 0};
}

/* Most sandboxes never have a worker, so this waits for the first. Sets errno. */
static Worker *find_free_place(void) {
    int ends[2];
    if (from_workers < 0) {
        if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) < 0)
            return nullptr;
        from_workers = ends[0];
        to_init = ends[1];
    }
    Worker *table = workers ? workers
                            : mmap(nullptr, CHANNELS_MAX * sizeof(Worker), PROT_READ | PROT_WRITE,
                                   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (table == MAP_FAILED)
        return nullptr;
    workers = table;
    for (size_t i = 0; i < CHANNELS_MAX; i++)
        if (!workers[i].pid)
            return &workers[i];
    errno = EAGAIN;
    return nullptr;
}

static int compare_numbers(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right;
}

/* A copy of another command's pipe, or of another socket, would keep that from ending. */
static void close_what_is_not_ours(void) {
    int kept[] = {INIT_UPPER_FD,      INIT_LOWER_FD,        to_init, workspace_descriptor(),
                  space_descriptor(), private_descriptor(), INT_MAX};
    qsort(kept, LENGTH(kept), sizeof *kept, compare_numbers);
    unsigned first = STDERR_FILENO + 1;
    for (size_t i = 0; i < LENGTH(kept); i++) {
        if (kept[i] > (int)first)
            close_range(first, (unsigned)kept[i] - 1, 0);
        if (kept[i] >= (int)first)
            first = (unsigned)kept[i] + 1;
    }
}

[[noreturn]] static void become_worker(Worker *worker, int socket) {
    sigset_t all;
    sigfillset(&all);
    self = worker;
    if (sigprocmask(SIG_BLOCK, &all, nullptr) < 0 || prctl(PR_SET_CHILD_SUBREAPER, 1) < 0 ||
        dup2(socket, HOST_FD) < 0)
        _exit(0);
    close_what_is_not_ours();
    channel_drop_queue();
    command_prepare();
    while (serve_request() == FRAME_SET_USER) {
    }
    _exit(0);
}

/* The host can tell this from the end of the sandbox, which would shut both directions. */
static void hang_up(int socket) {
    shutdown(socket, SHUT_WR);
    drain_add(socket);
}

static void start_worker(int socket) {
    Worker *worker = find_free_place();
    pid_t pid = worker ? fork() : -1;
    if (pid == 0)
        become_worker(worker, socket);
    if (pid > 0) {
        worker->pid = pid;
        worker->socket = socket;
        worker_count++;
        return;
    }
    Error error;
    if (worker_count == CHANNELS_MAX)
        error_set_code(&error, EAGAIN, "a sandbox serves at most %d requests at once",
                       CHANNELS_MAX);
    else
        error_set_errno(&error, "can't start a process in the sandbox");
    channel_refuse(socket, &error);
    hang_up(socket);
}

void workers_serve(const struct pollfd fds[static 2]) {
    int fd;
    if (fds[1].revents && descriptor_receive(from_workers, &fd) && fd >= 0)
        drain_add(fd);
    if (!fds[0].revents)
        return;
    if (!descriptor_receive(from_host, &fd))
        close_descriptor(&from_host);
    else if (fd >= 0)
        start_worker(fd);
}

static Worker *find_worker(pid_t pid) {
    for (size_t i = 0; !self && worker_count && i < CHANNELS_MAX; i++)
        if (workers[i].pid == pid)
            return &workers[i];
    return nullptr;
}

bool workers_include(pid_t pid) {
    return find_worker(pid);
}

/* The host reports a command that has lost its worker as killed, so that must be true. */
void workers_note_exit(pid_t pid) {
    Worker *worker = find_worker(pid);
    if (!worker)
        return;
    if (worker->command > 1)
        kill(-worker->command, SIGKILL);
    hang_up(worker->socket);
    worker->pid = worker->command = 0;
    worker_count--;
}

void workers_end(void) {
    for (size_t i = 0; worker_count && i < CHANNELS_MAX; i++) {
        pid_t pid = workers[i].pid;
        if (pid && kill(pid, SIGKILL) == 0 && waitpid(pid, nullptr, 0) == pid)
            workers_note_exit(pid);
    }
}

bool is_worker(void) {
    return self;
}

void worker_note_command(pid_t pid) {
    if (self)
        self->command = pid;
}

void worker_leave_pipe(int fd) {
    descriptor_send(to_init, "", 1, fd);
    close(fd);
}
