/* For targets that write files: a root of their own, so that no fault can reach the machine's. */
#pragma once

#include "fuzz.h"

#include <sched.h>
#include <sys/mount.h>

/* Moves the process to an empty tmpfs, in a mount namespace of its own. */
static inline void enter_jail(void) {
    REQUIRE(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0);
    REQUIRE(mount("fuzz", "/media", "tmpfs", MS_NOEXEC, "size=16M,mode=777") == 0);
    REQUIRE(chdir("/media") == 0 && chroot(".") == 0);
}
