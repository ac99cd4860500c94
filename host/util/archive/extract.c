#include "util/archive/archive.h"
#include "util/files.h"

#include <endian.h>

#define BLOCK_SIZE (128 << 10)
#define NO_GROUP ((gid_t) - 1)

static void defer(Extractor *extractor, const char *path, uint32_t mode, uint64_t time) {
    *APPEND(extractor->deferred, extractor->deferred_count) =
        (struct DeferredFolder){copy_text(path), mode, time};
}

Extractor extractor_start(int root, bool replace_folders) {
    return (Extractor){root, replace_folders, .group = NO_GROUP, .parent = -1};
}

Extractor extractor_start_strict(int root, gid_t group, uint32_t mode, uint64_t time) {
    Extractor extractor = {root, .strict = true, group == getegid() ? NO_GROUP : group, -1};
    defer(&extractor, ".", mode, time);
    return extractor;
}

static struct timespec split_time(uint64_t time, bool is_negative) {
    if (!is_negative)
        return (struct timespec){(time_t)(time / 1000000000), (long)(time % 1000000000)};
    return (struct timespec){-(time_t)(~time / 1000000000) - 1,
                             999999999 - (long)(~time % 1000000000)};
}

struct timespec entry_time(uint64_t time) {
    return split_time(time, ~time / 1000000000 <= INT32_MAX);
}

/* A strict one takes the top bit for a sign. */
static struct timespec time_of(const Extractor *extractor, uint64_t time) {
    return extractor->strict ? split_time(time, time > INT64_MAX) : entry_time(time);
}

static bool set_attributes(const Extractor *extractor, int fd, uint32_t mode, uint64_t time) {
    struct timespec times[] = {time_of(extractor, time), time_of(extractor, time)};
    return (extractor->group == NO_GROUP || fchown(fd, (uid_t)-1, extractor->group) == 0) &&
           fchmod(fd, mode & 01777) == 0 && futimens(fd, times) == 0;
}

/* If it has that mode already, it keeps a set-gid bit that it has inherited. */
static bool ensure_mode(int fd, uint32_t mode) {
    struct stat status;
    return fstat(fd, &status) == 0 && ((status.st_mode & 01777) == mode || fchmod(fd, mode) == 0);
}

/* Opens a folder, and makes it writable. With `make`, a missing one gets the mode 755 under any
 * umask, and whatever else has that name is replaced. */
static int enter(int parent, const char *name, bool make) {
    struct stat status;
    bool exists = fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && S_ISDIR(status.st_mode)) {
        if ((status.st_mode & 0700) != 0700 &&
            fchmodat(parent, name, (status.st_mode & 01777) | 0700, AT_SYMLINK_NOFOLLOW) < 0)
            return -1;
        return openat(parent, name, FOLDER_FLAGS);
    }
    if (!make || (exists && unlinkat(parent, name, 0) < 0) || mkdirat(parent, name, 0755) < 0)
        return -1;
    int fd = openat(parent, name, FOLDER_FLAGS);
    if (fd >= 0 && !ensure_mode(fd, 0755))
        close_descriptor(&fd);
    return fd;
}

/* Returns a descriptor that the extractor keeps, or -1. */
static int open_parent(Extractor *extractor, const char *path, bool make) {
    size_t length = (size_t)(path_name(path) - path);
    Buffer *known = &extractor->parent_path;
    if (extractor->parent >= 0 && known->length == length && memcmp(known->data, path, length) == 0)
        return extractor->parent;
    close_descriptor(&extractor->parent);
    buffer_resize(known, 0);
    buffer_add(known, path, length);
    if (extractor->strict && length)
        return extractor->parent = open_beneath(extractor->root, known->data, FOLDER_FLAGS);
    AUTO_FREE char *copy = copy_text(known->data);
    int fd = fcntl(extractor->root, F_DUPFD_CLOEXEC, 0);
    for (char *rest = copy; fd >= 0 && rest && *rest;) {
        AUTO_CLOSE int above = fd;
        fd = enter(above, strsep(&rest, "/"), make);
    }
    return extractor->parent = fd;
}

static bool fail_to_make(const Extractor *extractor, Error *error) {
    return fail_code(error, errno, "%s%s", extractor->strict ? "can't make it: " : "",
                     strerror(errno));
}

/* This is what confines a strict one, whose paths nothing has checked. Its `parent_path` only ever
 * gains the name of a folder that it has just made, and an entry's folder must be a prefix of that.
 * The entry's own name is then made exclusively, which refuses "", "." and "..". */
static int find_parent(Extractor *extractor, const char *path, Error *error) {
    if (extractor->strict &&
        strncmp(buffer_text(&extractor->parent_path), path, (size_t)(path_name(path) - path)) != 0)
        return fail_as(-1, error, "it is in no folder of its layer");
    if (open_parent(extractor, path, true) < 0)
        fail_to_make(extractor, error);
    return extractor->parent;
}

/* The new folder becomes the parent, as its own entries usually come next. */
static bool add_folder(Extractor *extractor, const Entry *entry, Error *error) {
    const char *name = path_name(entry->path);
    int parent = extractor->parent;
    if (extractor->strict && entry_path_depth(entry->path) > TREE_DEPTH_MAX)
        return fail(error, "it is more than %d folders deep", TREE_DEPTH_MAX);
    int fd = !extractor->strict                ? enter(parent, name, true)
             : mkdirat(parent, name, 0700) < 0 ? -1
                                               : openat(parent, name, FOLDER_FLAGS);
    if (fd < 0)
        return fail_to_make(extractor, error);
    close(parent);
    extractor->parent = fd;
    buffer_printf(&extractor->parent_path, "%s/", name);
    if (extractor->strict || (entry->mode & 0700) != 0700)
        defer(extractor, entry->path, entry->mode | (extractor->strict ? 0500 : 0), entry->time);
    return extractor->strict || ensure_mode(fd, entry->mode | 0700) ||
           fail_to_make(extractor, error);
}

static bool write_data(const Extractor *extractor, int fd, uint64_t size, FILE *stream,
                       Error *error) {
    AUTO_FREE char *block = reallocate(nullptr, smaller(size, BLOCK_SIZE) + 1);
    for (uint64_t count; size; size -= count) {
        count = smaller(size, BLOCK_SIZE);
        if (fread(block, count, 1, stream) != 1)
            return fail(error, "it is cut short");
        if (!write_all(fd, block, count))
            return fail_errno(error, "can't write");
        if (extractor->written)
            *extractor->written += count;
    }
    return true;
}

static bool write_extents(const Extractor *extractor, int fd, uint64_t size, FILE *stream,
                          Error *error) {
    SparseHead head;
    AUTO_FREE Extent *extents = nullptr;
    if (fread(&head, sizeof head, 1, stream) != 1)
        return fail(error, "it is cut short");
    size -= sizeof head;
    size_t count = 0;
    for (; count < le64toh(head.extent_count); size -= sizeof(Extent))
        if (size < sizeof(Extent) || fread(APPEND(extents, count), sizeof(Extent), 1, stream) != 1)
            return fail(error, "it is cut short");
    for (size_t i = 0; i < count; i++) {
        uint64_t length = le64toh(extents[i].length);
        if (length > size || lseek(fd, (off_t)le64toh(extents[i].offset), SEEK_SET) < 0)
            return fail(error, "it is damaged");
        if (!write_data(extractor, fd, length, stream, error))
            return false;
        size -= length;
    }
    return size ? fail(error, "it is damaged")
                : ftruncate(fd, (off_t)le64toh(head.size)) == 0 || fail_errno(error, "can't write");
}

static bool add_file(const Extractor *extractor, const Entry *entry, FILE *stream, Error *error) {
    AUTO_CLOSE int fd = openat(extractor->parent, path_name(entry->path),
                               O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && !(entry->kind == ENTRY_FILE ? write_data : write_extents)(
                       extractor, fd, entry->size, stream, error))
        return false;
    uint32_t mode = entry->mode | (extractor->strict ? 0400 : 0);
    return (fd >= 0 && set_attributes(extractor, fd, mode, entry->time)) ||
           fail_to_make(extractor, error);
}

/* Neither can be opened, so they get their attributes by name. */
static bool add_link_or_whiteout(const Extractor *extractor, const Entry *entry, FILE *stream,
                                 Error *error) {
    const char *name = path_name(entry->path);
    int parent = extractor->parent;
    char target[PATH_MAX];
    if (!tree_read_text(stream, entry->size, target, sizeof target, extractor->strict, error))
        return false;
    struct timespec times[] = {time_of(extractor, entry->time), time_of(extractor, entry->time)};
    bool made = entry->kind == ENTRY_LINK ? symlinkat(target, parent, name) == 0
                                          : mknodat(parent, name, S_IFCHR, 0) == 0 &&
                                                fchmodat(parent, name, entry->mode & 0777, 0) == 0;
    return (made &&
            (extractor->group == NO_GROUP ||
             fchownat(parent, name, (uid_t)-1, extractor->group, AT_SYMLINK_NOFOLLOW) == 0) &&
            (!extractor->strict || utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW) == 0)) ||
           fail_to_make(extractor, error);
}

bool extractor_link(Extractor *extractor, const char *path, int from, const char *name,
                    Error *error) {
    int parent = find_parent(extractor, path, error);
    return parent >= 0 &&
           (linkat(from, name, parent, path_name(path), 0) == 0 || fail_to_make(extractor, error));
}

static bool add_hard_link(Extractor *extractor, const Entry *entry, FILE *stream, Error *error) {
    char target[PATH_MAX];
    if (!tree_read_text(stream, entry->size, target, sizeof target, true, error))
        return false;
    AUTO_FREE char *folder = path_parent(target);
    AUTO_CLOSE int from = open_beneath(extractor->root, folder, O_PATH | O_DIRECTORY);
    return extractor_link(extractor, entry->path, from, path_name(target), error);
}

static bool make(Extractor *extractor, const Entry *entry, FILE *stream, Error *error) {
    if (entry->kind == ENTRY_FOLDER)
        return add_folder(extractor, entry, error);
    if (entry->kind == ENTRY_HARD_LINK && !extractor->strict)
        return add_hard_link(extractor, entry, stream, error);
    if (entry->kind == ENTRY_FILE || (entry->kind == ENTRY_SPARSE_FILE && !extractor->strict))
        return add_file(extractor, entry, stream, error);
    if (entry->kind == ENTRY_LINK || (extractor->strict && entry->kind == ENTRY_WHITEOUT))
        return add_link_or_whiteout(extractor, entry, stream, error);
    return fail(error, "it is of no known kind");
}

static bool apply_change(Extractor *extractor, const Entry *entry, FILE *stream, Error *error) {
    if (entry_is_old(entry) || entry->kind == ENTRY_OMITTED)
        return tree_copy_data(stream, entry->size, nullptr, error);
    const char *name = path_name(entry->path);
    int parent = open_parent(extractor, entry->path, entry->kind != ENTRY_DELETED);
    if (parent < 0)
        return entry->kind == ENTRY_DELETED || fail_to_make(extractor, error);
    if (entry->kind == ENTRY_FOLDER)
        return add_folder(extractor, entry, error);
    if (extractor->replace_folders) {
        if (!remove_tree(parent, name, error))
            return false;
    } else if (unlinkat(parent, name, 0) < 0 && errno != ENOENT &&
               (errno != EISDIR || unlinkat(parent, name, AT_REMOVEDIR) < 0)) {
        return errno == ENOTEMPTY ? tree_copy_data(stream, entry->size, nullptr, error)
                                  : fail_to_make(extractor, error);
    }
    return entry->kind == ENTRY_DELETED || make(extractor, entry, stream, error);
}

bool extractor_add(Extractor *extractor, const Entry *entry, FILE *stream, Error *error) {
    if (extractor->strict)
        return find_parent(extractor, entry->path, error) >= 0 &&
               make(extractor, entry, stream, error);
    return apply_change(extractor, entry, stream, error) || fail_within(error, "%s", entry->path);
}

bool extractor_add_bytes(Extractor *extractor, const Entry *entry, const char *data, Error *error) {
    AUTO_FCLOSE FILE *stream = entry->size ? fmemopen((void *)data, entry->size, "r") : nullptr;
    return extractor_add(extractor, entry, stream, error);
}

bool extractor_add_visit(WalkEntry *visit, void *extractor, Error *error) {
    AUTO_FCLOSE FILE *data = nullptr;
    return (visit->entry.kind == ENTRY_FOLDER || (data = walk_entry_open(visit, error))) &&
           extractor_add(extractor, &visit->entry, data, error);
}

/* Innermost first. A folder that a later entry has replaced is passed over. */
bool extractor_finish(Extractor *extractor) {
    bool ok = true;
    while (extractor->deferred_count) {
        const struct DeferredFolder *folder = &extractor->deferred[--extractor->deferred_count];
        int parent = open_parent(extractor, folder->path, false);
        AUTO_CLOSE int fd = parent < 0 ? -1 : openat(parent, path_name(folder->path), FOLDER_FLAGS);
        ok &= extractor->strict ? set_attributes(extractor, fd, folder->mode, folder->time)
                                : fd < 0 || fchmod(fd, folder->mode) == 0;
        free(folder->path);
    }
    free(extractor->deferred);
    extractor->deferred = nullptr;
    close_descriptor(&extractor->parent);
    buffer_free(&extractor->parent_path);
    return ok;
}
