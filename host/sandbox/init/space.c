/* How much of the scratch is left. */
#include "sandbox/init/init.h"

#include "request.h"

#include <sys/statvfs.h>

static uint64_t at_start;

static uint64_t space_left(void) {
    struct statvfs space;
    if (fstatvfs(INIT_UPPER_FD, &space) < 0)
        return UINT64_MAX;
    return space.f_ffree ? space.f_bavail * space.f_frsize : 0;
}

void space_prepare(void) {
    at_start = space_left();
}

uint64_t space_at_start(void) {
    return at_start;
}

/* A write that is refused can leave as much unused as the kernel's largest page. */
bool space_is_used_up(void) {
    return space_left() <= smaller(2 * MIB, at_start / 16);
}
