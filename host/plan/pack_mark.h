/* Telling a pack from an experiment: its first line is PACK_MARK and its format. */
#pragma once

#include "util/memory.h"

#include <fcntl.h>

#define PACK_MARK "trialbox pack "

static inline bool is_pack(const char *path) {
    char start[sizeof PACK_MARK] = "";
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && pread(fd, start, sizeof start - 1, 0) > 0 && same_text(start, PACK_MARK);
}
