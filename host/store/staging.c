/* Filling a draft, and giving it the same form whoever makes it. */
#include "store/staging.h"
#include "util/files.h"

static bool add(Draft *draft, EntryKind kind, const char *path, const char *data, size_t length,
                mode_t mode, Error *error) {
    Entry entry;
    if (strlen(path) >= sizeof entry.path)
        return fail(error, "%.100s…: the path is too long", path);
    entry_describe(&entry, kind, path, &(struct stat){.st_mode = mode, .st_size = (off_t)length});
    AUTO_FCLOSE FILE *stream = length ? fmemopen((void *)data, length, "r") : NULL;
    return planter_add(&draft->planter, &entry, stream, error);
}

bool draft_add_folder(Draft *draft, const char *path, mode_t mode, Error *error) {
    return add(draft, ENTRY_FOLDER, path, NULL, 0, mode, error);
}

bool draft_add_file(Draft *draft, const char *path, const char *data, size_t length, mode_t mode,
                    Error *error) {
    return add(draft, ENTRY_FILE, path, data, length, mode, error);
}

bool draft_add_link(Draft *draft, const char *path, const char *target, Error *error) {
    return add(draft, ENTRY_LINK, path, target, strlen(target), 0777, error);
}

bool draft_add_visit(Visit *visit, void *draft, Error *error) {
    AUTO_FCLOSE FILE *data = NULL;
    if (visit->entry.kind != ENTRY_FOLDER && !(data = visit_open(visit, error)))
        return false;
    return planter_add(&((Draft *)draft)->planter, &visit->entry, data, error);
}

typedef struct {
    gid_t group;
    struct timespec times[2];
} Settling;

/* As in git, a file keeps only whether it can be run. A sticky folder is one like /tmp. */
static mode_t plain_mode(const Entry *entry) {
    if (entry->kind == ENTRY_FOLDER)
        return entry->mode == 01777 ? 01777 : 0755;
    return entry->kind == ENTRY_LINK ? 0777 : entry->mode & 0100 ? 0755 : 0644;
}

static bool settle_one(Visit *visit, void *context, Error *error) {
    Settling *settling = context;
    mode_t mode = plain_mode(&visit->entry);
    if (((visit->status.st_mode & 07777) != mode &&
         fchmodat(visit->folder, visit->name, mode, 0) < 0) ||
        (visit->status.st_gid != settling->group &&
         fchownat(visit->folder, visit->name, (uid_t)-1, settling->group, AT_SYMLINK_NOFOLLOW) <
             0) ||
        utimensat(visit->folder, visit->name, settling->times, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(error, "%s", visit->entry.path);
    return true;
}

bool draft_settle(Draft *draft, time_t time, Error *error) {
    Settling settling = {.group = draft->store->group, .times = {{time, 0}, {time, 0}}};
    planter_finish(&draft->planter);
    return tree_walk(AT_FDCWD, draft->path, ".", settle_one, &settling, error);
}
