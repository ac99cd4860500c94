#include "util/console.h"

#include "util/blocking.h"
#include "util/files.h"

#define WAITING_MAX ((size_t)16 << 20)

/* In the queue, each is followed by its bytes. */
typedef struct {
    int fd;
    size_t length;
} Piece;

static int descriptors[] = {STDOUT_FILENO, STDERR_FILENO};
static FILE *direct[2], *queued[2];
static pthread_t writer;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
/* These change only under the lock. `waiting` includes what the thread has taken and not written.
 */
static Buffer queue;
static _Atomic size_t waiting, dropped;
static bool running;

static ssize_t add_piece(void *fd, const char *data, size_t length) {
    pthread_mutex_lock(&lock);
    if (waiting < WAITING_MAX) {
        buffer_add(&queue, &(Piece){*(int *)fd, length}, sizeof(Piece));
        buffer_add(&queue, data, length);
        waiting += sizeof(Piece) + length;
    } else {
        dropped += length;
    }
    pthread_mutex_unlock(&lock);
    pthread_cond_signal(&changed);
    return (ssize_t)length;
}

/* A failed write is not reported: the next one after console_finish fails in the same way. */
static void *write_pieces(void *unused) {
    pthread_mutex_lock(&lock);
    while (running || queue.length) {
        if (!queue.length)
            pthread_cond_wait(&changed, &lock);
        AUTO_BUFFER batch = queue;
        queue = (Buffer){};
        pthread_mutex_unlock(&lock);
        Piece piece;
        for (size_t at = 0; at < batch.length; at += sizeof piece + piece.length) {
            memcpy(&piece, batch.data + at, sizeof piece);
            write_all(piece.fd, batch.data + at + sizeof piece, piece.length);
        }
        pthread_mutex_lock(&lock);
        waiting -= batch.length;
    }
    pthread_mutex_unlock(&lock);
    return unused;
}

void console_start(void) {
    fflush(stdout);
    for (size_t i = 0; i < LENGTH(queued) && !direct[i]; i++) {
        direct[i] = i ? stderr : stdout;
        if ((queued[i] =
                 fopencookie(&descriptors[i], "w", (cookie_io_functions_t){.write = add_piece})))
            setbuf(queued[i], nullptr);
    }
    running = queued[0] && queued[1];
    if (running && thread_start(&writer, write_pieces, nullptr)) {
        stdout = queued[0];
        stderr = queued[1];
    }
}

void console_finish(void) {
    if (stdout != queued[0])
        return;
    stdout = direct[0];
    stderr = direct[1];
    pthread_mutex_lock(&lock);
    running = false;
    pthread_cond_signal(&changed);
    pthread_mutex_unlock(&lock);
    pthread_join(writer, nullptr);
    if (dropped)
        fprintf(stderr, "trialbox: %zu bytes of output were left out, as nothing was reading it\n",
                dropped);
    dropped = 0;
}

bool console_is_behind(void) {
    return waiting;
}

FILE *console_refresh(FILE *stream) {
    for (size_t i = 0; stream && i < LENGTH(queued); i++)
        if (stream == direct[i] || stream == queued[i])
            return i ? stderr : stdout;
    return stream;
}
