#include "util/files.h"

#include <dirent.h>
#include <sys/syscall.h>

#define READ_SIZE 65536

int open_resolving(int folder, const char *path, int flags, uint64_t resolve) {
    struct open_how how = {(uint64_t)(flags | O_CLOEXEC), flags & O_CREAT ? 0644 : 0, resolve};
    return (int)syscall(SYS_openat2, folder, path, &how, sizeof how);
}

int open_beneath(int folder, const char *path, int flags) {
    return open_resolving(folder, path, flags, RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS);
}

bool write_all(int fd, const void *data, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t count = write(fd, (const char *)data + done, length - done);
        if (count < 0 && errno != EINTR)
            return false;
        done += count < 0 ? 0 : (size_t)count;
    }
    return true;
}

bool read_exactly(int fd, void *data, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t count = read(fd, (char *)data + done, length - done);
        if (count == 0)
            errno = EPIPE;
        if (count <= 0 && errno != EINTR)
            return false;
        done += count < 0 ? 0 : (size_t)count;
    }
    return true;
}

bool file_next_data(int fd, off_t *start, off_t *end) {
    errno = 0;
    return (*start = lseek(fd, *end, SEEK_DATA)) >= 0 &&
           (*end = lseek(fd, *start, SEEK_HOLE)) > *start;
}

bool file_read_descriptor(int fd, size_t size_max, Buffer *out, Error *error) {
    for (size_t start = out->length;;) {
        ssize_t count = read(fd, buffer_reserve(out, READ_SIZE), READ_SIZE);
        if (count < 0 && errno != EINTR)
            return fail_code(error, errno, "%s", strerror(errno));
        if (count == 0)
            return true;
        buffer_resize(out, out->length + (count < 0 ? 0 : (size_t)count));
        if (out->length - start > size_max)
            return fail_code(error, EFBIG, "larger than the limit of %zu bytes", size_max);
    }
}

bool file_read(const char *path, size_t size_max, Buffer *out, Error *error) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "%s", path);
    return file_read_descriptor(fd, size_max, out, error) || fail_within(error, "%s", path);
}

_Thread_local const char *_Atomic file_draft;

static bool replace_by_way_of(const char *staging, const char *path, FileWriter write,
                              void *context, Error *error) {
    unlink(staging);
    AUTO_FCLOSE FILE *out = fopen(staging, "wxe");
    if (!out)
        return fail_errno(error, "can't write %s", path);
    if (write(out, context, error)) {
        if (fflush(out) == 0 && !ferror(out) && fdatasync(fileno(out)) == 0 &&
            rename(staging, path) == 0)
            return true;
        error_set_errno(error, "can't write %s", path);
    }
    unlink(staging);
    return false;
}

bool file_replace_with(const char *path, FileWriter write, void *context, Error *error) {
    AUTO_FREE char *staging = format_text("%s.%d.new", path, getpid());
    file_draft = staging;
    bool replaced = replace_by_way_of(staging, path, write, context, error);
    file_draft = nullptr;
    return replaced;
}

static bool write_buffer(FILE *out, void *buffer, Error *) {
    fwrite(buffer_text(buffer), 1, ((Buffer *)buffer)->length, out);
    return true;
}

bool file_replace(const char *path, const void *data, size_t length, Error *error) {
    return file_replace_with(path, write_buffer, &(Buffer){(char *)data, length, 0}, error);
}

bool folder_make_all(const char *path, mode_t mode, Error *error) {
    if (mkdir(path, mode) == 0 || errno == EEXIST)
        return true;
    if (errno == ENOENT && strchr(path, '/')) {
        AUTO_FREE char *parent = path_parent(path);
        if (!folder_make_all(parent, mode, error))
            return false;
        if (mkdir(path, mode) == 0 || errno == EEXIST)
            return true;
    }
    return fail_errno(error, "can't make the folder %s", path);
}

bool folder_list(int folder, Strings *names, Error *error) {
    int fd = openat(folder, ".", FOLDER_FLAGS);
    DIR *listing = fd < 0 ? nullptr : fdopendir(fd);
    if (!listing)
        return fail_errno(error, "can't list a folder");
    for (const struct dirent *entry; errno = 0, (entry = readdir(listing));)
        if (!same_text(entry->d_name, ".") && !same_text(entry->d_name, ".."))
            strings_add(names, entry->d_name);
    bool whole = !errno || fail_errno(error, "can't list a folder");
    closedir(listing);
    strings_sort(names);
    return whole;
}

bool folder_has(int parent, const char *name, const char *inner) {
    AUTO_FREE char *path = path_join(name, inner);
    return faccessat(parent, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0;
}

bool remove_tree(int folder, const char *name, Error *error) {
    if (unlinkat(folder, name, 0) == 0 || errno == ENOENT)
        return true;
    if (errno != EISDIR)
        return fail_errno(error, "can't remove %s", name);
    AUTO_CLOSE int fd =
        fchmodat(folder, name, 0700, 0) < 0 ? -1 : openat(folder, name, FOLDER_FLAGS);
    AUTO_STRINGS names = {};
    if (fd < 0)
        return fail_errno(error, "can't remove %s", name);
    if (!folder_list(fd, &names, error))
        return false;
    for (size_t i = 0; i < names.count; i++)
        if (!remove_tree(fd, names.items[i], error))
            return false;
    return unlinkat(folder, name, AT_REMOVEDIR) == 0 || fail_errno(error, "can't remove %s", name);
}

char *path_join(const char *folder, const char *path) {
    if (*path == '/' || !*folder)
        return copy_text(path);
    Buffer joined = {};
    buffer_add_text(&joined, folder);
    if (*path && joined.data[joined.length - 1] != '/')
        buffer_add_char(&joined, '/');
    buffer_add_text(&joined, path);
    return buffer_take(&joined);
}

char *path_parent(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? format_text("%.*s", slash == path ? 1 : (int)(slash - path), path)
                 : copy_text(".");
}

char *path_clean(const char *path) {
    AUTO_BUFFER clean = {};
    if (*path == '/')
        buffer_add_char(&clean, '/');
    for (size_t length; *(path += strspn(path, "/")); path += length) {
        length = strcspn(path, "/");
        if (length == 2 && starts_with(path, ".."))
            return nullptr;
        if (length == 1 && *path == '.')
            continue;
        if (clean.length && clean.data[clean.length - 1] != '/')
            buffer_add_char(&clean, '/');
        buffer_add(&clean, path, length);
    }
    return buffer_take(&clean);
}

const char *path_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_within(const char *path, const char *folder) {
    if (!starts_with(path, folder))
        return nullptr;
    path += strlen(folder);
    return !*path ? path : *path == '/' ? path + 1 : nullptr;
}
