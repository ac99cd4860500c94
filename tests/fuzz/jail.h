/* For targets that write files: a root of their own, so that no fault can reach the machine's. */
#pragma once

#include "fuzz.h"
#include "util/files.h"

#include <sched.h>
#include <sys/mount.h>

/* Moves the process to an empty tmpfs, in a mount namespace of its own. */
static inline void enter_jail(void) {
    REQUIRE(unshare(CLONE_NEWNS) == 0 &&
            mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0);
    REQUIRE(mount("fuzz", "/media", "tmpfs", MS_NOEXEC, "size=16M,mode=777") == 0);
    REQUIRE(chdir("/media") == 0 && chroot(".") == 0);
}

/* For one input at a time, since libFuzzer keeps its corpus outside. Between these two calls the
 * root is a jail with the folders /in and /out, and only /in may change. */
static struct {
    int home, jail;
} roots;

static inline void jail_visit(void) {
    if (!roots.jail) {
        roots.home = open("/", FOLDER_FLAGS);
        enter_jail();
        roots.jail = open("/", FOLDER_FLAGS);
    }
    REQUIRE(fchdir(roots.jail) == 0 && chroot(".") == 0);
    REQUIRE(mkdir("/in", 0700) == 0 && mkdir("/out", 0700) == 0);
}

static inline void jail_leave(void) {
    Error error;
    AUTO_STRINGS names = {};
    struct stat outside;
    REQUIRE(stat("/out", &outside) == 0 && outside.st_mode == (S_IFDIR | 0700));
    REQUIRE(rmdir("/out") == 0 && remove_tree(roots.jail, "in", &error));
    AUTO_CLOSE int top = open("/", FOLDER_FLAGS);
    REQUIRE(folder_list(top, &names, &error) && !names.count);
    REQUIRE(fchdir(roots.home) == 0 && chroot(".") == 0);
}
