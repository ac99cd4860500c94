/* How much of the scratch is left, and whether it has kept what was written to it. */
#include "sandbox/init/init.h"

#include "request.h"
#include "util/files.h"

#include <sys/statvfs.h>

static uint64_t at_start;
static int root = -1; /* the overlay on the scratch */

int space_descriptor(void) {
    return root;
}

uint64_t space_left(void) {
    struct statvfs space;
    if (fstatvfs(INIT_UPPER_FD, &space) < 0)
        return UINT64_MAX;
    return space.f_ffree ? space.f_bavail * space.f_frsize : 0;
}

void space_prepare(void) {
    at_start = space_left();
    if (root >= 0)
        return;
    /* Above the numbers that the helper hands over, of which some may be unused. */
    AUTO_CLOSE int opened = open("/", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    root = fcntl(opened, F_DUPFD_CLOEXEC, INIT_TUN_FD + 1);
}

/* A write that is refused can leave as much unused as the kernel's largest page. */
bool space_is_used_up(void) {
    return space_left() <= smaller(2 * MIB, at_start / 16);
}

/* The scratch is a sparse file on the store's disk. If that is full when the kernel writes pages
 * back, they are lost, and no program is told. The overlay is mounted `volatile`, so fsync writes
 * nothing: it only says whether that has ever happened to any file of the scratch. A trial that
 * fills its own scratch is refused at its write, which leaves no such mark. */
bool space_check(Error *error) {
    if (root < 0)
        return fail(error, "can't open / to check the scratch");
    return fsync(root) == 0 || fail_code(error, WRITES_LOST, WRITES_LOST_TEXT);
}

bool space_send_device(const Buffer *, Error *error) {
    struct stat status;
    if (fstat(INIT_UPPER_FD, &status) < 0)
        return fail_errno(error, "can't find the scratch");
    channel_send(FRAME_DATA, &status.st_dev, sizeof status.st_dev);
    return true;
}
