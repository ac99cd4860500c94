#include "site/trials.h"

#include "site/site.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/process.h"

#include <sys/socket.h>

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
