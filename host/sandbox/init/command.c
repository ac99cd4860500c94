/* Serving one command: its input and output, its end, and the processes that it leaves. */
#include "sandbox/init/init.h"

#include <fcntl.h>
#include <limits.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* A pipe holds at most this many reads, so a writer that lives on can't hold up the answer. */
#define FINAL_READS 32
/* So much output of a timed command waits here for the host, before the command has to. */
#define QUEUED_MAX (1 << 20)
/* For a server that is behind with accepting connections; less than the host waits. */
#define CONNECT_TIMEOUT 5000

/* What init watches beside a command and the host. The workers take two places. */
enum { OWN_CHILDREN, OWN_NETWORK, OWN_DRAIN, OWN_WATCH, OWN_WORKERS, OWN_COUNT = OWN_WORKERS + 2 };

typedef struct {
    RunRequest request;
    RunReply reply;
    Child child;
    Buffer input;
    uint64_t sent[STREAM_COUNT];
    Buffer tails[STREAM_COUNT];
    Batching batching;
    Deadline deadline;
    uint64_t kill_at; /* a worker's command has this plain limit instead */
    bool is_relay;    /* it has a connection in place of a process */
    bool paused;      /* standard output is not being read: see Batching */
} Command;

static int child_signals;
static char block[FRAME_DATA_MAX];

void command_prepare(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    child_signals = signalfd(-1, &signals, SFD_NONBLOCK);
    sigaddset(&signals, SIGPIPE);
    if (child_signals < 0 || sigprocmask(SIG_BLOCK, &signals, nullptr) < 0)
        _exit(0);
}

static void note_exit(Command *command, pid_t pid, int status) {
    /* A worker that the sandbox has stopped could not end its command. */
    if (WIFSTOPPED(status)) {
        if (workers_include(pid) && !(command && command->deadline.paused))
            kill(pid, SIGCONT);
        return;
    }
    int exit_code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    service_note_exit(pid, exit_code);
    workers_note_exit(pid);
    if (command && pid == command->child.pid) {
        command->reply.exit_code = exit_code;
        command->child.pid = 0;
        worker_note_command(0);
    }
}

static void reap(Command *command) {
    int status;
    if (read(child_signals, block, sizeof block) > 0)
        for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;)
            note_exit(command, pid, status);
}

/* One kill reaches them all: the kernel lets no fork slip past it. */
static void end_all(void) {
    if (is_worker()) {
        processes_end_descendants();
        return;
    }
    kill(-1, SIGKILL);
    for (pid_t pid; (pid = waitpid(-1, nullptr, __WALL)) > 0;)
        workers_note_exit(pid);
}

bool command_end_all(const Buffer *, Error *) {
    end_all();
    return true;
}

/* Waits on `fds`, which has room for OWN_COUNT more. */
static void wait_for(struct pollfd *fds, size_t count, Command *command) {
    struct pollfd *own = fds + count;
    own[OWN_CHILDREN] = (struct pollfd){child_signals, POLLIN, 0};
    own[OWN_NETWORK] = (struct pollfd){is_worker() ? -1 : network_descriptor(), POLLIN, 0};
    own[OWN_DRAIN] = (struct pollfd){drain_descriptor(), POLLIN, 0};
    own[OWN_WATCH] = (struct pollfd){watch_descriptor(), POLLIN, 0};
    workers_watch(&own[OWN_WORKERS]);
    uint64_t next_look = is_worker() ? UINT64_MAX : starvation_next_look();
    uint64_t until = next_look, now = milliseconds_now();
    if (command)
        until = smaller(until, smaller(command->kill_at, deadline_hold(&command->deadline)));
    if (command && command->paused)
        until = smaller(until, now + BATCHING_PAUSE_MILLISECONDS);
    if (poll(fds, count + OWN_COUNT, (int)smaller(less_by(until, now), INT_MAX)) < 0)
        return;
    if (milliseconds_now() >= next_look)
        starvation_look(0);
    if (own[OWN_NETWORK].revents)
        network_serve();
    if (own[OWN_CHILDREN].revents)
        reap(command);
    if (own[OWN_DRAIN].revents)
        drain_serve();
    if (own[OWN_WATCH].revents)
        watch_serve();
    workers_serve(&own[OWN_WORKERS]);
}

void command_wait_for_host(void) {
    struct pollfd fds[1 + OWN_COUNT] = {{HOST_FD, POLLIN, 0}};
    while (!fds[0].revents)
        wait_for(fds, 1, nullptr);
}

/* Past the limit, output is read here at the trial's own cost, and only its end is kept. */
static bool forward(Command *command, Stream stream) {
    int *fd = &command->child.outputs[stream];
    ssize_t count = read(*fd, block, sizeof block);
    if (count <= 0) {
        if (count == 0 || errno != EAGAIN)
            close_descriptor(fd);
        return false;
    }
    if (stream == STREAM_STDOUT && !(command->request.flags & RUN_TERMINAL) && !command->is_relay) {
        batching_note_read(&command->batching, (size_t)count);
        command->paused = command->batching.slow;
    }
    size_t allowed = smaller((size_t)count, command->request.output_max - command->sent[stream]);
    if (allowed)
        channel_queue(FRAME_STDOUT + stream, block, allowed);
    command->sent[stream] += allowed;
    command->reply.dropped[stream] += (size_t)count - allowed;
    tail_add(&command->tails[stream], block + allowed, (size_t)count - allowed, OUTPUT_TAIL);
    return true;
}

static void write_input(Command *command) {
    Buffer *input = &command->input;
    /* Whoever gives input may be waiting for the answer, so batching starts over. */
    command->batching = (Batching){};
    command->paused = false;
    ssize_t count = write(command->child.input, input->data, input->length);
    if (count < 0 && errno != EAGAIN)
        close_descriptor(&command->child.input);
    buffer_drop_front(input, count < 0 ? 0 : (size_t)count);
    if (!input->length)
        channel_queue(FRAME_TAKEN, nullptr, 0);
}

static void kill_command(Command *command) {
    command->deadline.time = 0;
    command->kill_at = UINT64_MAX;
    kill(command->request.flags & RUN_ALONE && !is_worker() ? -1 : -command->child.pid, SIGKILL);
    kill(command->child.pid, SIGKILL);
    if (is_worker())
        processes_end_descendants();
}

static void take_time_report(Command *command, const Buffer *payload) {
    TimeReport report;
    memcpy(&report, payload->data, sizeof report);
    if (command->child.pid && deadline_is_up(&command->deadline, &report)) {
        command->reply.timed_out = true;
        kill_command(command);
    }
    deadline_resume(&command->deadline);
}

static void end_input(Command *command) {
    if (command->is_relay)
        shutdown(command->child.input, SHUT_WR);
    close_descriptor(&command->child.input);
}

static void handle_host_frame(Command *command) {
    AUTO_BUFFER payload = {};
    FrameKind kind = channel_receive(&payload);
    if (kind == FRAME_INPUT && !payload.length)
        end_input(command);
    else if (kind == FRAME_INPUT && !command->input.length)
        buffer_add(&command->input, payload.data, payload.length);
    else if (kind == FRAME_RESIZE && payload.length == sizeof(struct winsize))
        ioctl(command->child.outputs[STREAM_STDOUT], TIOCSWINSZ, payload.data);
    else if (kind == FRAME_TIME && payload.length == sizeof(TimeReport))
        take_time_report(command, &payload);
    else if (kind != FRAME_KILL)
        channel_give_up();
    else if (command->is_relay)
        close_descriptor(&command->child.outputs[STREAM_STDOUT]);
    else if (command->child.pid)
        kill_command(command);
}

/* Sends what the host will take. False if no more output can be queued. */
static bool keep_up_with_host(Command *command) {
    if (channel_flush())
        deadline_note_wait(&command->deadline, false);
    bool has_room = channel_queued() <= (command->request.time ? QUEUED_MAX : 0);
    int unread = 0;
    bool lacks_input = command->child.input >= 0 && !command->input.length &&
                       ioctl(command->child.input, FIONREAD, &unread) == 0 && !unread;
    deadline_note_wait(&command->deadline, !has_room || lacks_input);
    return has_room;
}

static void serve_command(Command *command) {
    Child *child = &command->child;
    struct pollfd fds[STREAM_COUNT + 2 + OWN_COUNT];
    bool has_room = keep_up_with_host(command);
    command->paused &= has_room;
    for (Stream stream = 0; stream < STREAM_COUNT; stream++)
        fds[stream] = (struct pollfd){has_room ? child->outputs[stream] : -1, POLLIN, 0};
    if (command->paused)
        fds[STREAM_STDOUT].fd = -1;
    fds[STREAM_COUNT] = (struct pollfd){command->input.length ? child->input : -1, POLLOUT, 0};
    fds[STREAM_COUNT + 1] = (struct pollfd){HOST_FD, POLLIN | (channel_queued() ? POLLOUT : 0), 0};
    wait_for(fds, STREAM_COUNT + 2, command);
    /* Whatever ends a pause, the output that was written during it is sent first. */
    if (command->paused)
        fds[STREAM_STDOUT].revents = POLLIN;
    command->paused = false;
    for (Stream stream = 0; stream < STREAM_COUNT; stream++)
        if (fds[stream].revents)
            forward(command, stream);
    if (fds[STREAM_COUNT].revents)
        write_input(command);
    if (fds[STREAM_COUNT + 1].revents & ~POLLOUT)
        handle_host_frame(command);
    if (child->pid && milliseconds_now() >= command->kill_at) {
        command->reply.timed_out = true;
        kill_command(command);
    }
}

static void keep_draining(int *fd) {
    if (*fd >= 0)
        drain_add(*fd);
    *fd = -1;
}

static void finish_stream(Command *command, Stream stream) {
    int *fd = &command->child.outputs[stream];
    for (int i = 0; i < FINAL_READS && *fd >= 0 && forward(command, stream); i++) {
    }
    Buffer *tail = &command->tails[stream];
    if (tail->length)
        channel_send(FRAME_STDOUT + stream, tail->data, tail->length);
    command->reply.dropped[stream] -= tail->length;
    buffer_free(tail);
    keep_draining(fd);
}

bool command_run(const Buffer *payload, Error *error) {
    Command command = {.kill_at = UINT64_MAX};
    if (!launch(payload, &command.request, &command.child, error))
        return false;
    if (is_worker() && command.request.time) {
        command.kill_at = milliseconds_now() + smaller(command.request.time, INT64_MAX);
        command.request.time = 0;
    }
    deadline_begin(&command.deadline, &command.request);
    if (command.request.flags & RUN_SERVICE) {
        int *output = &command.child.outputs[STREAM_STDOUT];
        service_register(&command.request, command.child.pid, *output);
        keep_draining(output);
        close_descriptor(&command.child.outputs[STREAM_STDERR]);
        command.child.pid = 0;
    }
    while (command.child.pid)
        serve_command(&command);
    command.reply.timing = deadline_read(&command.deadline);
    command.reply.disk_full = space_is_used_up();
    if (command.request.flags & RUN_ALONE)
        end_all();
    deadline_resume(&command.deadline);
    close_descriptor(&command.child.input);
    buffer_free(&command.input);
    for (Stream stream = 0; stream < STREAM_COUNT; stream++)
        finish_stream(&command, stream);
    channel_send(FRAME_DONE, &command.reply, sizeof command.reply);
    return true;
}

bool command_relay(const Buffer *payload, Error *error) {
    uint16_t port;
    if (payload->length != sizeof port)
        return fail(error, "bad request");
    memcpy(&port, payload->data, sizeof port);
    int fd = loopback_connect(port, CONNECT_TIMEOUT);
    if (fd < 0)
        return fail_errno(error, "can't connect to port %u", port);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    Command relay = {.request.output_max = UINT64_MAX,
                     .child = {.input = dup(fd), .outputs = {fd, -1, -1}},
                     .kill_at = UINT64_MAX,
                     .is_relay = true};
    channel_queue(FRAME_TAKEN, nullptr, 0);
    while (relay.child.outputs[STREAM_STDOUT] >= 0)
        serve_command(&relay);
    close_descriptor(&relay.child.input);
    buffer_free(&relay.input);
    for (Stream stream = 0; stream < STREAM_COUNT; stream++)
        buffer_free(&relay.tails[stream]);
    channel_send(FRAME_DONE, &relay.reply, sizeof relay.reply);
    return true;
}
