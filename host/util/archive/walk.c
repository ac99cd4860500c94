#include "util/archive/archive.h"
#include "util/files.h"

/* One WalkEntry serves the whole walk, so that a deep one takes little stack. */
typedef struct {
    WalkMode mode;
    Visitor visitor;
    void *context;
    WalkEntry visit;
    Buffer path; /* a copy of its own, since a visitor may change the entry's */
} Walk;

/* 0 for a special file. */
static EntryKind kind_of(const struct stat *status, WalkMode mode) {
    bool whiteout = mode == WALK_LAYER && S_ISCHR(status->st_mode) && !status->st_rdev;
    return S_ISDIR(status->st_mode)   ? ENTRY_FOLDER
           : S_ISREG(status->st_mode) ? ENTRY_FILE
           : S_ISLNK(status->st_mode) ? ENTRY_LINK
           : whiteout                 ? ENTRY_WHITEOUT
                                      : 0;
}

static bool lacks(int folder, const char *name) {
    return faccessat(folder, name, F_OK, AT_SYMLINK_NOFOLLOW) < 0 && errno == ENOENT;
}

static bool walk_path(Walk *walk, int folder, int lower, const char *name, int depth,
                      Error *error) {
    if (lower >= 0 && lacks(lower, name))
        return walk_path(walk, folder, -1, name, depth, error);
    if (lower >= 0 && lacks(folder, name))
        return walk_path(walk, lower, -1, name, depth, error);
    WalkEntry *visit = &walk->visit;
    Buffer *path = &walk->path;
    size_t length = path->length;
    bool tolerant = walk->mode == WALK_READABLE;
    if (fstatat(folder, name, &visit->status, AT_SYMLINK_NOFOLLOW) < 0)
        return tolerant || fail_errno(error, "%s", depth ? path->data : name);
    /* The other modes reach all that an archive can hold: a name inside TREE_DEPTH_MAX folders. */
    if (depth > TREE_DEPTH_MAX + (walk->mode != WALK_FILES) || length >= sizeof visit->entry.path)
        return tolerant || fail(error, "%.100s…: more than %d folders deep, or too long",
                                path->data, TREE_DEPTH_MAX);
    EntryKind kind = kind_of(&visit->status, walk->mode);
    if (!kind)
        return walk->mode != WALK_LAYER || fail(error, "%s is a special file", path->data);
    entry_describe(&visit->entry, kind, path->data, &visit->status);
    visit->folder = folder;
    visit->lower = lower;
    visit->name = name;
    visit->skip = false;
    if (length && !walk->visitor(visit, walk->context, error))
        return false;
    if (kind != ENTRY_FOLDER || visit->skip)
        return true;

    AUTO_CLOSE int fd = openat(folder, name, FOLDER_FLAGS);
    AUTO_CLOSE int lower_fd = lower < 0 ? -1 : openat(lower, name, FOLDER_FLAGS);
    AUTO_STRINGS names = {};
    if (fd < 0 || !folder_list(fd, &names, error) ||
        (lower >= 0 && !folder_list(lower_fd, &names, error)))
        return tolerant || fail_errno(error, "%s", depth ? path->data : name);
    for (size_t i = 0; i < names.count; i++) {
        if (i && same_text(names.items[i - 1], names.items[i]))
            continue;
        buffer_resize(path, length);
        if (length && path->data[length - 1] != '/')
            buffer_add_char(path, '/');
        buffer_add_text(path, names.items[i]);
        if (!walk_path(walk, fd, lower_fd, names.items[i], depth + 1, error))
            return false;
    }
    return true;
}

bool tree_walk_merged(WalkMode mode, int folder, int lower, const char *name, const char *as,
                      Visitor visitor, void *context, Error *error) {
    Walk walk = {.mode = mode, .visitor = visitor, .context = context};
    buffer_add_text(&walk.path, as);
    bool ok = walk_path(&walk, folder, lower, name, 0, error);
    buffer_free(&walk.path);
    return ok;
}

FILE *walk_entry_open(const WalkEntry *visit, Error *error) {
    FILE *data = nullptr;
    if (visit->entry.kind == ENTRY_FILE) {
        int fd = openat(visit->folder, visit->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        data = fd < 0 ? nullptr : fdopen(fd, "r");
    } else {
        char target[PATH_MAX];
        ssize_t length = readlinkat(visit->folder, visit->name, target, sizeof target);
        if (length > 0 && (data = fmemopen(nullptr, (size_t)length + 1, "w+"))) {
            fwrite(target, (size_t)length, 1, data);
            rewind(data);
        }
    }
    if (!data)
        error_set_errno(error, "%s", visit->entry.path);
    return data;
}

bool files_have_same_data(int first, int second, uint64_t size) {
    size_t room = smaller(size, 65536);
    AUTO_FREE char *blocks = reallocate(nullptr, 2 * room + 1);
    for (size_t count; size; size -= count) {
        count = smaller(size, room);
        if (!read_exactly(first, blocks, count) || !read_exactly(second, blocks + room, count) ||
            memcmp(blocks, blocks + room, count) != 0)
            return false;
    }
    return true;
}

bool walk_entry_write_as(const WalkEntry *visit, FILE *stream, TreeFormat format, Error *error) {
    entry_write(stream, format, &visit->entry);
    if (!visit->entry.size)
        return true;
    AUTO_FCLOSE FILE *data = walk_entry_open(visit, error);
    return data && tree_copy_data(data, visit->entry.size, stream, error);
}
