/* Finding the workspace, which is a folder like any other. */
#include "sandbox/init/overlay_diff.h"

static char *workspace = "";
static int first_folder = -1; /* the one that had that path at the start */

bool workspace_set(const Buffer *payload, Error *) {
    if (*buffer_text(payload) != '/')
        _exit(0);
    workspace = copy_text(payload->data + 1);
    AUTO_CLOSE int folder = open(payload->data, O_PATH | O_DIRECTORY | O_CLOEXEC);
    close_descriptor(&first_folder);
    first_folder = fcntl(folder, F_DUPFD_CLOEXEC, INIT_TUN_FD + 1);
    return true;
}

int workspace_descriptor(void) {
    return first_folder;
}

const char *workspace_path(void) {
    return workspace;
}

char *workspace_resolve(const char *path) {
    return *path == '/' ? copy_text(path)
                        : format_text("/%s%s%s", workspace, *workspace ? "/" : "", path);
}

/* Where the workspace's path leads if the trial has put a link on it. A root init must not pass on
 * files that the user can't read, and nothing that is mounted is the trial's work. */
static char *follow_links(int root) {
    AUTO_FREE char *path = format_text("/%s", workspace);
    AUTO_FREE char *parent = copy_text(path);
    AUTO_FREE char *first = format_text("/proc/self/fd/%d", first_folder);
    strrchr(parent, '/')[1] = '\0';
    /* The workspace goes along with a folder above it that is renamed. */
    AUTO_FREE char *real = realpath(access(parent, F_OK) == 0 ? path : first, nullptr);
    if (!real)
        return copy_text(workspace);
    AUTO_CLOSE int folder =
        open_resolving(root, real + 1, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
    struct stat status;
    bool is_usable = fstat(folder, &status) == 0 && user_may_have(status.st_uid);
    return copy_text(is_usable ? real + 1 : workspace);
}

Versions versions_open(bool of_workspace) {
    bool of_root = !of_workspace || !*workspace;
    int flags = O_PATH | O_DIRECTORY;
    AUTO_CLOSE int root = open("/", flags | O_CLOEXEC);
    AUTO_FREE char *path = of_root ? copy_text(".") : follow_links(root);
    return (Versions){{open_beneath(root, path, flags),
                       open_beneath(INIT_LOWER_FD, of_root ? "." : LAYER_TREE, flags),
                       open_beneath(INIT_UPPER_FD, path, flags)}};
}

int start_open_folder(const char *path) {
    path += *path == '/';
    const char *inside = *workspace ? path_within(path, workspace) : nullptr;
    AUTO_FREE char *start = inside ? path_join(LAYER_TREE, inside) : path_join(".", path);
    return open_beneath(INIT_LOWER_FD, start, O_PATH | O_DIRECTORY);
}

void versions_close(Versions *versions) {
    for (size_t i = 0; i < LENGTH(versions->of); i++)
        close_descriptor(&versions->of[i]);
}
