#include "util/archive/archive.h"
#include "util/files.h"

#include <errno.h>

Extractor extractor_start(int root, bool replace_folders) {
    return (Extractor){.root = root, .replace_folders = replace_folders, .parent = -1};
}

/* Opens a folder that can be written. With `make`, whatever else has that name gives way. */
static int enter(int parent, const char *name, bool make) {
    struct stat status;
    bool exists = fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) == 0;
    if (exists && S_ISDIR(status.st_mode)) {
        if ((status.st_mode & 0700) != 0700 &&
            fchmodat(parent, name, (status.st_mode & 01777) | 0700, AT_SYMLINK_NOFOLLOW) < 0)
            return -1;
    } else if (!make || (exists && unlinkat(parent, name, 0) < 0) ||
               mkdirat(parent, name, 0755) < 0) {
        return -1;
    }
    return openat(parent, name, FOLDER_FLAGS);
}

/* Returns a descriptor that the planter keeps, or -1. */
static int open_parent(Extractor *extractor, const char *path, bool make) {
    size_t length = (size_t)(path_name(path) - path);
    Buffer *known = &extractor->parent_path;
    if (extractor->parent >= 0 && known->length == length && memcmp(known->data, path, length) == 0)
        return extractor->parent;
    close_descriptor(&extractor->parent);
    buffer_resize(known, 0);
    buffer_add(known, path, length);
    AUTO_FREE char *copy = copy_text(known->data);
    int fd = fcntl(extractor->root, F_DUPFD_CLOEXEC, 0);
    for (char *rest = copy; fd >= 0 && rest && *rest;) {
        AUTO_CLOSE int above = fd;
        fd = enter(above, strsep(&rest, "/"), make);
    }
    return extractor->parent = fd;
}

static bool plant_folder(Extractor *extractor, int parent, const Entry *entry, Error *error) {
    AUTO_CLOSE int fd = enter(parent, path_name(entry->path), true);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 ||
        ((status.st_mode & 01777) != (entry->mode | 0700) && fchmod(fd, entry->mode | 0700) < 0))
        return fail_errno(error, "%s", entry->path);
    if ((entry->mode & 0700) != 0700)
        strings_take(&extractor->closed, format_text("%o %s", entry->mode, entry->path));
    return true;
}

static bool plant_file(int parent, const Entry *entry, FILE *stream, Error *error) {
    int fd = openat(parent, path_name(entry->path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    AUTO_FCLOSE FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    if (!file)
        return fail_errno(error, "%s", entry->path);
    setvbuf(file, NULL, _IONBF, 0);
    if (!tree_copy_data(stream, entry->size, file, error))
        return fail_within(error, "%s", entry->path);
    struct timespec time = {(time_t)(entry->time / 1000000000), (long)(entry->time % 1000000000)};
    return (fchmod(fd, entry->mode) == 0 && futimens(fd, (struct timespec[]){time, time}) == 0) ||
           fail_errno(error, "%s", entry->path);
}

static bool plant_link(int parent, const Entry *entry, FILE *stream, Error *error) {
    char target[PATH_MAX] = "";
    if (fread(target, entry->size, 1, stream) != 1)
        return fail(error, "%s: a link ends early", entry->path);
    return symlinkat(target, parent, path_name(entry->path)) == 0 ||
           fail_errno(error, "%s", entry->path);
}

bool extractor_add(Extractor *extractor, const Entry *entry, FILE *stream, Error *error) {
    if (entry_is_old(entry) || entry->kind == ENTRY_OMITTED)
        return tree_copy_data(stream, entry->size, NULL, error);
    const char *name = path_name(entry->path);
    int parent = open_parent(extractor, entry->path, entry->kind != ENTRY_DELETED);
    if (parent < 0)
        return entry->kind == ENTRY_DELETED || fail_errno(error, "%s", entry->path);
    if (entry->kind == ENTRY_FOLDER)
        return plant_folder(extractor, parent, entry, error);
    if (extractor->replace_folders) {
        if (!remove_tree(parent, name, error))
            return false;
    } else if (unlinkat(parent, name, 0) < 0 && errno != ENOENT &&
               (errno != EISDIR || unlinkat(parent, name, AT_REMOVEDIR) < 0)) {
        return errno == ENOTEMPTY ? tree_copy_data(stream, entry->size, NULL, error)
                                  : fail_errno(error, "%s", entry->path);
    }
    if (entry->kind == ENTRY_FILE)
        return plant_file(parent, entry, stream, error);
    return entry->kind == ENTRY_DELETED || plant_link(parent, entry, stream, error);
}

bool extractor_add_all(Extractor *extractor, FILE *stream, Error *error) {
    Entry entry;
    int state;
    while ((state = tree_read_entry(stream, &entry, error)) > 0)
        if (!extractor_add(extractor, &entry, stream, error))
            return false;
    return state == 0;
}

/* Innermost first. A folder that a later entry replaced is passed over. */
void extractor_finish(Extractor *extractor) {
    for (size_t i = extractor->closed.count; i-- > 0;) {
        char *path;
        mode_t mode = (mode_t)strtoul(extractor->closed.items[i], &path, 8);
        int parent = open_parent(extractor, path + 1, false);
        AUTO_CLOSE int fd = parent < 0 ? -1 : openat(parent, path_name(path + 1), FOLDER_FLAGS);
        if (fd >= 0)
            fchmod(fd, mode);
    }
    close_descriptor(&extractor->parent);
    buffer_free(&extractor->parent_path);
    strings_free(&extractor->closed);
}
