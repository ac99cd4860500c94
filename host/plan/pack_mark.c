#include "plan/pack_mark.h"

#include <fcntl.h>

bool is_pack(const char *path) {
    char start[sizeof PACK_MARK] = "";
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && pread(fd, start, sizeof start - 1, 0) > 0 && same_text(start, PACK_MARK);
}
