#include "site/trials.h"

#include "site/site.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/process.h"

#include <sys/socket.h>
#include <time.h>

#define KILL_TIMEOUT (30 * SECOND)
#define KILL_PAUSE 20

static int compare_records(const void *left, const void *right) {
    const Record *a = left, *b = right;
    if (a->uid != b->uid)
        return a->uid < b->uid ? -1 : 1;
    return (a->asked > b->asked) - (a->asked < b->asked);
}

bool records_read(Records *records, Error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "can't make a socket");
    AUTO_CLOSE int ours = ends[0];
    AUTO_BUFFER output = {};
    pid_t pid;
    bool started = process_start(&(Program){.argv = ARGV(HELPER_PATH, "list")},
                                 (int[]){-1, ends[1], ends[1]}, &pid, error);
    close(ends[1]);
    if (!started || !file_read_descriptor(ours, BLOCKS_MAX * sizeof(Record), &output, error))
        return false;
    if (process_wait(pid, NEVER) != 0 || output.length % sizeof(Record))
        return fail(error, "can't list the trials: %.*s", (int)strcspn(buffer_text(&output), "\n"),
                    buffer_text(&output));
    records->count = output.length / sizeof(Record);
    records->items = (Record *)buffer_take(&output);
    if (records->count)
        qsort(records->items, records->count, sizeof(Record), compare_records);
    return true;
}

void records_free(Records *records) {
    free(records->items);
    *records = (Records){};
}

uint64_t record_age(const Record *record) {
    struct timespec time;
    clock_gettime(CLOCK_BOOTTIME, &time);
    uint64_t now = (uint64_t)time.tv_sec * SECOND + (uint64_t)time.tv_nsec / 1000000;
    return now - smaller(now, record->state == SLOT_WAITING ? record->since : record->asked);
}

static bool is_among(const Record *record, const Records *records) {
    for (size_t i = 0; i < records->count; i++)
        if (records->items[i].keeper == record->keeper && records->items[i].asked == record->asked)
            return true;
    return false;
}

/* The helper refuses to kill a trial that is just starting or ending. So this asks again and again,
 * until the trials are gone from the ledger. */
bool trials_kill(const Records *targets, Error *error) {
    for (uint64_t deadline = clock_now() + KILL_TIMEOUT;; fiber_wait(clock_now() + KILL_PAUSE)) {
        AUTO_RECORDS alive = {};
        bool late = clock_now() >= deadline, left = false;
        if (!records_read(&alive, error))
            return false;
        for (const Record *trial = alive.items; trial != alive.items + alive.count; trial++) {
            if (!is_among(trial, targets))
                continue;
            AUTO_FREE char *id = format_text("%d", trial->keeper);
            if (process_run(&(Program){.argv = ARGV(HELPER_PATH, "kill", id)}, nullptr, nullptr,
                            error))
                error_set(error, "a process of it may be stuck in the kernel");
            if (late)
                return fail_within(error, "trial %s has not ended", id);
            left = true;
        }
        if (!left)
            return true;
    }
}

bool site_is_drained(void) {
    return access(DRAIN_PATH, F_OK) == 0;
}
