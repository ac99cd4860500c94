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

static void become_child(Child *child, const int news[2], const int lifeline[2]) {
    for (; youngest; youngest = youngest->older)
        child_let_go(youngest);
    *child = (Child){.news = news[1], .lifeline = lifeline[0]};
    close(news[0]);
    fcntl(child->lifeline, F_SETOWN, getpid());
    fcntl(child->lifeline, F_SETSIG, SIGTERM);
    fcntl(child->lifeline, F_SETFL, O_ASYNC);
    close(lifeline[1]);
}

bool child_fork(Child *child, Error *error) {
    int news[2] = {-1, -1}, lifeline[2] = {-1, -1};
    interrupt_expect_drafts();
    fflush(nullptr);
    pid_t pid = pipe2(news, O_CLOEXEC) == 0 && pipe2(lifeline, O_CLOEXEC) == 0 ? fork() : -1;
    if (!pid) {
        become_child(child, news, lifeline);
        return true;
    }
    if (pid < 0)
        error_set_code(error, ERROR_MACHINE, "can't start a process: %s", strerror(errno));
    close_descriptor(&news[1]);
    close_descriptor(&lifeline[0]);
    *child = (Child){.news = news[0], .lifeline = lifeline[1]};
    if (pid < 0) {
        child_let_go(child);
        return false;
    }
    fcntl(child->news, F_SETFL, O_NONBLOCK);
    child->pid = pid;
    child->older = youngest;
    youngest = child;
    return true;
}

void child_send(const Child *self, const cJSON *value) {
    AUTO_BUFFER line = {};
    json_print(&line, value);
    buffer_add_char(&line, '\n');
    if (!write_all(self->news, line.data, line.length))
        raise(SIGTERM);
}

void child_await_parent(const Child *self) {
    signal(SIGTERM, SIG_IGN);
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
