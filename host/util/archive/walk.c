#include "util/archive/archive.h"
#include "util/files.h"

typedef struct {
    Visitor visitor;
    void *context;
    WalkEntry visit; /* one for the whole walk, to keep deep walks off the stack */
} Walk;

static bool walk_path(Walk *walk, int folder, const char *name, const char *as, int depth,
                      Error *error) {
    WalkEntry *visit = &walk->visit;
    if (fstatat(folder, name, &visit->status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "%s", depth ? as : name);
    if (depth > TREE_DEPTH_MAX || strlen(as) >= sizeof visit->entry.path)
        return fail(error, "%.100s…: more than %d folders deep, or too long", as, TREE_DEPTH_MAX);
    mode_t mode = visit->status.st_mode;
    if (!S_ISDIR(mode) && !S_ISREG(mode) && !S_ISLNK(mode))
        return true;
    EntryKind kind = S_ISDIR(mode) ? ENTRY_FOLDER : S_ISREG(mode) ? ENTRY_FILE : ENTRY_LINK;
    entry_describe(&visit->entry, kind, as, &visit->status);
    visit->folder = folder;
    visit->name = name;
    visit->skip = false;
    if (*as && !walk->visitor(visit, walk->context, error))
        return false;
    if (kind != ENTRY_FOLDER || visit->skip)
        return true;

    AUTO_CLOSE int fd = openat(folder, name, FOLDER_FLAGS);
    AUTO_STRINGS names = {0};
    if (fd < 0 || !folder_list(fd, &names, error))
        return fail_errno(error, "%s", depth ? as : name);
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *path = path_join(as, names.items[i]);
        if (!walk_path(walk, fd, names.items[i], path, depth + 1, error))
            return false;
    }
    return true;
}

bool tree_walk(int folder, const char *name, const char *as, Visitor visitor, void *context,
               Error *error) {
    Walk walk = {.visitor = visitor, .context = context};
    return walk_path(&walk, folder, name, as, 0, error);
}

FILE *walk_entry_open(const WalkEntry *visit, Error *error) {
    FILE *data = NULL;
    if (visit->entry.kind == ENTRY_FILE) {
        int fd = openat(visit->folder, visit->name, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
        data = fd < 0 ? NULL : fdopen(fd, "r");
    } else {
        char target[PATH_MAX];
        ssize_t length = readlinkat(visit->folder, visit->name, target, sizeof target);
        if (length > 0 && (data = fmemopen(NULL, (size_t)length + 1, "w+"))) {
            fwrite(target, (size_t)length, 1, data);
            rewind(data);
        }
    }
    if (!data)
        error_set_errno(error, "%s", visit->entry.path);
    return data;
}

bool walk_entry_write(WalkEntry *visit, void *stream, Error *error) {
    tree_write_entry(stream, &visit->entry);
    if (!visit->entry.size)
        return true;
    AUTO_FCLOSE FILE *data = walk_entry_open(visit, error);
    return data && tree_copy_data(data, visit->entry.size, stream, error);
}
