/* A folder for a verifier in the agent's sandbox, such as the one that takes its reward.
 *
 * Modes can't keep out a process that the agent left running as root or as the verifier's user. So
 * while any process lives, the path is a link to a descriptor that only the verifier's commands
 * inherit, and the folder itself has a random name in memory. Init reads it there, whatever has
 * become of the link. */
#include "sandbox/init/init.h"

#include "util/files.h"

#include <inttypes.h>
#include <signal.h>
#include <sys/random.h>

static char *shown, *hidden;
static int folder = -1;

int private_descriptor(void) {
    return folder;
}

char *private_resolve(const char *path) {
    const char *within = hidden ? path_within(path, shown) : nullptr;
    return within ? path_join(hidden, within) : workspace_resolve(path);
}

static bool make_hidden_folder(Error *error) {
    uint64_t random;
    if (getrandom(&random, sizeof random, 0) != sizeof random)
        return fail_errno(error, "%s", shown);
    hidden = format_text("/dev/shm/.%016" PRIx64, random);
    folder = mkdir(hidden, 0700) < 0 ? -1 : open(hidden, FOLDER_FLAGS);
    AUTO_FREE char *link = format_text("/proc/self/fd/%d", PRIVATE_FD);
    if (folder < 0)
        return fail_errno(error, "%s", shown);
    /* A process may be making the folder again and again. */
    for (int attempt = 0; attempt < 1000; attempt++)
        if (remove_tree(AT_FDCWD, shown, error) && symlink(link, shown) == 0)
            return true;
    return fail(error, "%s can't be replaced", shown);
}

bool private_make(const Buffer *payload, Error *error) {
    if (payload->length < 2)
        return fail(error, "bad request");
    set_file_access(AS_USER_WITH_CAPABILITIES);
    if (hidden && !remove_tree(AT_FDCWD, hidden, error))
        return false;
    set_file_access(AS_USER);
    free(shown);
    free(hidden);
    hidden = nullptr;
    close_descriptor(&folder);
    shown = workspace_resolve(payload->data + 1);
    AUTO_FREE char *parent = path_parent(shown);
    if (!folder_make_all(parent, 0755, error))
        return false;
    set_file_access(AS_USER_WITH_CAPABILITIES);
    /* One that has answered may not have gone yet, and would look like a process of the agent's. */
    workers_end();
    if (payload->data[0] && kill(-1, 0) == 0)
        return make_hidden_folder(error);
    return remove_tree(AT_FDCWD, shown, error) &&
           (mkdir(shown, 0755) == 0 || fail_errno(error, "%s", shown));
}
