/* Emptying a store that may hold anything, with the rights of its owner. */
#include "store/gc.h"
#include "util/files.h"

/* Deeper folders are moved to the top, so that no depth runs us out of descriptors or stack. */
#define DEPTH_MAX 64

typedef struct {
    int top;
    size_t moved;
} Eraser;

static bool move_to_top(Eraser *eraser, int folder, const char *name) {
    for (;;) {
        AUTO_FREE char *place = format_text("deep-%zu", eraser->moved++);
        if (renameat2(folder, name, eraser->top, place, RENAME_NOREPLACE) == 0)
            return true;
        if (errno != EEXIST)
            return false;
    }
}

static bool erase_contents(Eraser *eraser, int folder, int depth, Error *error) {
    AUTO_STRINGS names = {};
    if (!folder_list(folder, &names, error))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        if (unlinkat(folder, name, 0) == 0 || errno == ENOENT)
            continue;
        if (errno != EISDIR || fchmodat(folder, name, 0700, 0) < 0)
            return fail_errno(error, "can't remove %s", name);
        if (depth == DEPTH_MAX && move_to_top(eraser, folder, name))
            continue;
        AUTO_CLOSE int inner = depth == DEPTH_MAX ? -1 : openat(folder, name, FOLDER_FLAGS);
        if (inner >= 0 && !erase_contents(eraser, inner, depth + 1, error))
            return false;
        if (inner < 0 || unlinkat(folder, name, AT_REMOVEDIR) < 0)
            return fail_errno(error, "can't remove %s", name);
    }
    return true;
}

bool store_erase(const char *path, Error *error) {
    AUTO_CLOSE int top = chmod(path, 0700) < 0 ? -1 : open(path, FOLDER_FLAGS);
    if (top < 0)
        return fail_errno(error, "%s", path);
    AUTO_CLOSE int leases = openat(top, "holds", O_RDWR | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (leases >= 0 && fcntl(leases, F_OFD_SETLK, &(struct flock){.l_type = F_WRLCK}) < 0 &&
        errno == EAGAIN)
        return fail(error, "%s is in use; end its owner's runs and commands first", path);
    Eraser eraser = {.top = top};
    for (size_t before = SIZE_MAX; before != eraser.moved;) {
        before = eraser.moved;
        if (!erase_contents(&eraser, top, 0, error))
            return fail_within(error, "%s", path);
    }
    return true;
}
