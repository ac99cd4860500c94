/* Reading init's socket while the sandbox's own fiber is busy with a hook or the disk, so that a
 * command need not wait for those. */
#include "sandbox/internal.h"

#include <sys/socket.h>

static void read_on(void *argument) {
    ReadAhead *ahead = argument;
    ahead->reader = fiber_current();
    for (bool open = true; !ahead->ending;) {
        bool wanted = open && !ahead->paused && ahead->data.length < ahead->size_max;
        if (!fiber_poll(&(struct pollfd){wanted ? ahead->socket : -1, POLLIN, 0}, 1, NEVER) ||
            ahead->paused || ahead->ending)
            continue;
        ssize_t count = recv(ahead->socket, buffer_reserve(&ahead->data, MIB), MIB, MSG_DONTWAIT);
        buffer_resize(&ahead->data, ahead->data.length + (count < 0 ? 0 : (size_t)count));
        open = count > 0 || (count < 0 && errno == EAGAIN);
    }
    fiber_wake(ahead->owner);
    ahead->owner = nullptr;
}

void read_ahead_resume(ReadAhead *ahead) {
    ahead->paused = false;
    if (ahead->reader) {
        fiber_wake(ahead->reader);
    } else if (!ahead->owner && fiber_current()) {
        ahead->owner = fiber_current();
        fiber_start(read_on, ahead);
    }
}

bool read_ahead_pause(ReadAhead *ahead, Sandbox *sandbox) {
    ahead->paused = true;
    if (!ahead->data.length)
        return false;
    frame_add_bytes(sandbox, ahead->data.data, ahead->data.length);
    buffer_free(&ahead->data);
    return true;
}

void read_ahead_end(ReadAhead *ahead) {
    ahead->ending = true;
    if (ahead->reader)
        fiber_wake(ahead->reader);
    while (ahead->owner)
        fiber_wait(NEVER);
    buffer_free(&ahead->data);
}
