/* An image's files on disk. */
#include "rootfs/image/layout.h"
#include "util/files.h"

int open_lookalike(const Node *file, int folder, const char *path) {
    int fd = open_beneath(folder, path, O_RDONLY | O_NONBLOCK);
    struct stat status;
    if (fd >= 0 && (fstat(fd, &status) < 0 || !stored_as(file, &status)))
        close_descriptor(&fd);
    return fd;
}

static bool is_as_found(const Node *file, int fd) {
    struct stat status;
    Entry entry;
    if (fstat(fd, &status) < 0)
        return false;
    entry_describe(&entry, ENTRY_FILE, "", &status);
    return entry.size == file->size && node_of_entry(&entry).time == file->time;
}

int node_open(const Node *file, Error *error) {
    int fd = file->place == DATA_IN_ARCHIVE
                 ? fcntl(file->archive, F_DUPFD_CLOEXEC, 0)
                 : open(file->data, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || (file->offset && lseek(fd, (off_t)file->offset, SEEK_SET) < 0)) {
        error_set_errno(error, "%s", file->data);
        close_descriptor(&fd);
    } else if (file->place == DATA_OUTSIDE && !is_as_found(file, fd)) {
        error_set(error, "%s changed while the image was made", file->data);
        close_descriptor(&fd);
    }
    return fd;
}

bool node_hash(const Node *node, Hasher *hasher, Error *error) {
    hasher_add_number(hasher, (uint64_t)node->kind << 16 | node->mode);
    hasher_add_number(hasher, node->size);
    if (node->kind == ENTRY_LINK)
        hasher_add_text(hasher, node->data);
    if (node->kind == ENTRY_FILE) {
        int fd = node_open(node, error);
        AUTO_FCLOSE FILE *file = fd < 0 ? nullptr : fdopen(fd, "r");
        return file && (hasher_add_stream(hasher, file) || fail_errno(error, "%s", node->data));
    }
    AUTO_NODES children = node_children(node);
    hasher_add_number(hasher, children.count);
    for (size_t i = 0; i < children.count; i++) {
        hasher_add_text(hasher, children.items[i]->name);
        if (!node_hash(children.items[i], hasher, error))
            return false;
    }
    return true;
}
