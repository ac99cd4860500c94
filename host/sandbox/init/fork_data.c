/* Fills a fork's new files from the original's (fork_stream.h). That is half of the work of a fork,
 * so a second thread takes as much of it as it keeps up with. */
#include "sandbox/init/fork_stream.h"

#include <pthread.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <time.h>

/* The most that is copied between two signs of life. Only the first thread gives those. */
#define PIECE_MAX (8 * MIB)
#define QUEUED_MAX 4

static struct {
    pthread_t id;
    bool is_running;
    int queue[2]; /* a pipe of FileCopy */
    _Atomic int queued;
    int failure; /* its first errno */
} thread;

void fork_tell_host(void) {
    static time_t told_at;
    if (told_at && told_at != time(nullptr))
        channel_send(FRAME_DATA, "", 1);
    told_at = time(nullptr);
}

/* A running process may shorten the file meanwhile. Sets errno. */
static bool copy_range(const FileCopy *copy, off_t start, off_t end) {
    if (start && lseek(copy->to, start, SEEK_SET) < 0)
        return false;
    ssize_t count = 1;
    while (start < end && count > 0) {
        if (copy->size > PIECE_MAX)
            fork_tell_host();
        count = sendfile(copy->to, copy->from, &start, smaller((uint64_t)(end - start), PIECE_MAX));
    }
    return count >= 0 && (start == end || ftruncate(copy->to, (off_t)copy->size) == 0);
}

static bool copy_around_holes(const FileCopy *copy) {
    off_t size = (off_t)copy->size;
    for (off_t start, end = 0; end < size;) {
        if (!file_next_data(copy->from, &start, &end))
            return (!errno || errno == ENXIO) && ftruncate(copy->to, size) == 0;
        if (start < size && !copy_range(copy, start, end < size ? end : size))
            return false;
    }
    return ftruncate(copy->to, size) == 0;
}

static long blocks_read(void) {
    struct rusage usage = {};
    getrusage(RUSAGE_THREAD, &usage);
    return usage.ru_inblock;
}

bool fork_data_copy(FileCopy copy) {
    AUTO_CLOSE int from = copy.from;
    AUTO_CLOSE int to = copy.to;
    struct stat status;
    errno = EINVAL;
    if (fstat(from, &status) < 0 || !S_ISREG(status.st_mode))
        return false;
    /* A small file that takes all of its room is not worth a search for holes. */
    bool is_whole = copy.size <= MIB && (uint64_t)status.st_blocks * S_BLKSIZE >= copy.size;
    long before = blocks_read();
    if (!(is_whole ? copy_range(&copy, 0, (off_t)copy.size) : copy_around_holes(&copy)))
        return false;
    /* Pages that came from the disk count as this sandbox's, and the original could hold them. */
    if (blocks_read() != before)
        posix_fadvise(from, 0, 0, POSIX_FADV_DONTNEED);
    return futimens(to, copy.times) == 0;
}

static void *take_copies(void *) {
    for (FileCopy copy; read_exactly(thread.queue[0], &copy, sizeof copy); thread.queued--)
        if (!fork_data_copy(copy) && !thread.failure)
            thread.failure = errno;
    return nullptr;
}

/* A sandbox that is at its limit of processes does without the thread. */
void fork_data_begin(void) {
    thread.failure = 0;
    thread.queue[0] = thread.queue[1] = -1;
    thread.is_running =
        pipe(thread.queue) == 0 && pthread_create(&thread.id, nullptr, take_copies, nullptr) == 0;
}

bool fork_data_copy_soon(FileCopy copy) {
    if (!thread.is_running || thread.queued == QUEUED_MAX || copy.size > PIECE_MAX)
        return fork_data_copy(copy);
    thread.queued++;
    return write_all(thread.queue[1], &copy, sizeof copy);
}

bool fork_data_end(void) {
    close_descriptor(&thread.queue[1]);
    if (thread.is_running)
        pthread_join(thread.id, nullptr);
    close_descriptor(&thread.queue[0]);
    return !(errno = thread.failure);
}
