#include "util/child.h"

#include "util/fiber.h"
#include "util/files.h"
#include "util/interrupt.h"
#include "util/process.h"

#include <signal.h>

#define READ_SIZE ((size_t)64 << 10)

/* A new child closes its copies of these children's pipes, or they would not see their parent go.
 */
static Child *youngest;

/* `owner` is a process, or less than 0 for a group. */
static void heed_lifeline(const Child *self, pid_t owner) {
    fcntl(self->lifeline, F_SETOWN, owner);
    fcntl(self->lifeline, F_SETSIG, SIGTERM);
    fcntl(self->lifeline, F_SETFL, O_ASYNC);
}

/* Gives each side its ends of the pipes. */
static bool make_pipes(Child *child, Child *self) {
    int news[2] = {-1, -1}, lifeline[2] = {-1, -1};
    bool made = pipe2(news, O_CLOEXEC) == 0 && pipe2(lifeline, O_CLOEXEC) == 0;
    *child = (Child){.news = news[0], .lifeline = lifeline[1]};
    *self = (Child){.news = news[1], .lifeline = lifeline[0]};
    return made;
}

static bool become_parent(Child *child, pid_t pid, Error *error) {
    if (pid < 0) {
        error_set_code(error, ERROR_MACHINE, "can't start a process: %s", strerror(errno));
        child_let_go(child);
        return false;
    }
    fcntl(child->news, F_SETFL, O_NONBLOCK);
    fcntl(child->lifeline, F_SETFL, O_NONBLOCK);
    child->pid = pid;
    child->older = youngest;
    youngest = child;
    return true;
}

bool child_fork(Child *child, Error *error) {
    AUTO(child_let_go) Child self;
    interrupt_expect_drafts();
    fflush(nullptr);
    pid_t pid = make_pipes(child, &self) ? fork() : -1;
    if (pid)
        return become_parent(child, pid, error);
    for (; youngest; youngest = youngest->older)
        child_let_go(youngest);
    heed_lifeline(&self, getpid());
    Child parent = *child;
    *child = self;
    self = parent; /* whose ends are closed */
    return true;
}

/* A child that does not read it all shows that by ending. */
static void send_request(const Child *child, const cJSON *request) {
    AUTO_BUFFER line = {};
    json_print_line(&line, request);
    for (size_t sent = 0; sent < line.length && !fiber_cancelled();) {
        ssize_t count = write(child->lifeline, line.data + sent, line.length - sent);
        if (count >= 0)
            sent += (size_t)count;
        else if (errno == EAGAIN)
            fiber_poll(&(struct pollfd){child->lifeline, POLLOUT, 0}, 1, NEVER);
        else
            return;
    }
}

bool child_start(Child *child, const char *const *argv, const cJSON *request, Error *error) {
    Child self;
    pid_t pid;
    bool started = make_pipes(child, &self) &&
                   process_start(&(Program){.argv = argv, .own_group = true},
                                 (int[]){self.lifeline, self.news, STDERR_FILENO}, &pid, error);
    started = become_parent(child, started ? pid : -1, error);
    child_let_go(&self);
    if (started)
        send_request(child, request);
    return started;
}

/* What the program prints goes to its standard error from here on. */
cJSON *child_begin(Child *self) {
    Child parent = {.news = STDIN_FILENO};
    cJSON *request = child_receive(&parent, &(bool){});
    buffer_free(&parent.unread);
    *self = (Child){.news = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 0), .lifeline = STDIN_FILENO};
    dup2(STDERR_FILENO, STDOUT_FILENO);
    signal(SIGTERM, SIG_DFL);
    heed_lifeline(self, -getpid());
    if (poll(&(struct pollfd){self->lifeline, POLLIN, 0}, 1, 0)) /* it has let go already */
        json_free(&request);
    return request;
}

void child_send(const Child *self, const cJSON *value) {
    AUTO_BUFFER line = {};
    json_print_line(&line, value);
    if (!write_all(self->news, line.data, line.length))
        raise(SIGTERM);
}

void child_finish(const Child *self, const cJSON *value) {
    signal(SIGTERM, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    child_send(self, value);
    while (read(self->lifeline, &(char){}, 1) < 0 && errno == EINTR)
        ;
}

cJSON *child_receive(Child *child, bool *ended) {
    Buffer *unread = &child->unread;
    const char *end = memchr(buffer_text(unread), '\n', unread->length);
    while (!end) {
        char *room = buffer_reserve(unread, READ_SIZE);
        ssize_t length = read(child->news, room, READ_SIZE);
        if (length <= 0) {
            *ended = !length || (errno != EAGAIN && errno != EINTR);
            return nullptr;
        }
        end = memchr(room, '\n', (size_t)length);
        buffer_resize(unread, unread->length + (size_t)length);
    }
    size_t length = (size_t)(end - unread->data);
    cJSON *value = json_parse(unread->data, length, IGNORED);
    buffer_drop_front(unread, length + 1);
    *ended = !value;
    return value;
}

cJSON *child_await(Child *child, uint64_t deadline, bool *ended) {
    cJSON *value;
    while (!(value = child_receive(child, ended)) && !*ended && !fiber_cancelled() &&
           clock_now() < deadline)
        fiber_poll(&(struct pollfd){child->news, POLLIN, 0}, 1, deadline);
    return value;
}

void child_let_go(Child *child) {
    close_descriptor(&child->lifeline);
    close_descriptor(&child->news);
}

void child_end(Child *child) {
    if (!child->pid)
        return;
    child_let_go(child);
    CancelToken *token = fiber_set_token(nullptr); /* or the wait would kill it */
    process_wait(child->pid, NEVER);
    fiber_set_token(token);
    Child **link = &youngest;
    while (*link != child)
        link = &(*link)->older;
    *link = child->older;
    buffer_free(&child->unread);
    child->pid = 0;
}
