/* Files into and out of the sandbox. */
#include "sandbox/init/apply_changes.h"
#include "sandbox/init/overlay_diff.h"

/* A link that the trial made must not lead to init's own descriptors, or to a pipe that blocks. */
static int open_regular(const char *path, int flags, Error *error) {
    int fd = open_resolving(AT_FDCWD, path, flags | O_NONBLOCK | O_NOCTTY, RESOLVE_NO_MAGICLINKS);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0) {
        error_set_errno(error, "%s", path);
    } else if (!S_ISREG(status.st_mode)) {
        error_set_code(error, S_ISDIR(status.st_mode) ? EISDIR : EINVAL, "%s: not a regular file",
                       path);
        close_descriptor(&fd);
    }
    return fd;
}

bool transfer_extract(const Buffer *payload, Error *error) {
    AUTO_FCLOSE FILE *stream = channel_open_input();
    ExtractRequest request;
    if (payload->length <= sizeof request)
        return fail(error, "bad request");
    memcpy(&request, payload->data, sizeof request);
    AUTO_FREE char *path = workspace_resolve(payload->data + sizeof request);
    AUTO_CLOSE int root = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW);
    if (root < 0)
        return fail_errno(error, "%s", path);
    set_file_access(AS_USER_WITH_CAPABILITIES);
    /* The extractor makes the folders beneath this one writable. An agent may have closed it too.
     */
    struct stat status;
    bool opened = fstat(root, &status) == 0 && (status.st_mode & S_IRWXU) != S_IRWXU &&
                  chmod(path, status.st_mode | S_IRWXU) == 0;
    Extractor extractor = extractor_start(root, request.replace_folders);
    AUTO(versions_close) Versions versions = versions_open(!same_text(path, "/"));
    bool applied = apply_changes(&extractor, versions.of[1], stream, error);
    extractor_finish(&extractor);
    if (opened)
        chmod(path, status.st_mode);
    return applied;
}

bool transfer_write(const Buffer *payload, Error *error) {
    AUTO_FREE char *path = private_resolve(buffer_text(payload));
    set_file_access(AS_USER);
    AUTO_FCLOSE FILE *stream = channel_open_input();
    AUTO_FREE char *parent = path_parent(path);
    if (!folder_make_all(parent, 0755, error))
        return false;
    AUTO_CLOSE int fd = open_regular(path, O_WRONLY | O_CREAT | O_TRUNC, error);
    char block[FRAME_DATA_MAX];
    for (size_t count; fd >= 0 && (count = fread(block, 1, sizeof block, stream));)
        if (!write_all(fd, block, count))
            return fail_errno(error, "%s", path);
    return fd >= 0;
}

/* The payload is a uint64_t limit and the path. */
bool transfer_read(const Buffer *payload, Error *error) {
    uint64_t left;
    if (payload->length <= sizeof left)
        return fail(error, "bad request");
    memcpy(&left, payload->data, sizeof left);
    AUTO_FREE char *path = private_resolve(payload->data + sizeof left);
    set_file_access(AS_USER);
    AUTO_CLOSE int fd = open_regular(path, O_RDONLY, error);
    char block[FRAME_DATA_MAX];
    for (ssize_t count; fd >= 0 && (count = read(fd, block, sizeof block)); left -= (size_t)count) {
        if (count < 0)
            return fail_errno(error, "%s", path);
        if ((size_t)count > left)
            return fail(error, "%s: too large to read", path);
        channel_send(FRAME_DATA, block, (size_t)count);
    }
    return fd >= 0;
}
