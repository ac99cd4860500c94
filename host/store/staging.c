/* Filling a draft, and giving it the same form whoever makes it. */
#include "store/staging.h"
#include "util/files.h"

static bool add(Staging *staging, EntryKind kind, const char *path, const char *data, size_t length,
                mode_t mode, Error *error) {
    Entry entry;
    if (strlen(path) >= sizeof entry.path)
        return fail(error, "%.100s…: the path is too long", path);
    entry_describe(&entry, kind, path, &(struct stat){.st_mode = mode, .st_size = (off_t)length});
    AUTO_FCLOSE FILE *stream = length ? fmemopen((void *)data, length, "r") : NULL;
    return extractor_add(&staging->extractor, &entry, stream, error);
}

bool staging_add_folder(Staging *staging, const char *path, mode_t mode, Error *error) {
    return add(staging, ENTRY_FOLDER, path, NULL, 0, mode, error);
}

bool staging_add_file(Staging *staging, const char *path, const char *data, size_t length,
                      mode_t mode, Error *error) {
    return add(staging, ENTRY_FILE, path, data, length, mode, error);
}

bool staging_add_link(Staging *staging, const char *path, const char *target, Error *error) {
    return add(staging, ENTRY_LINK, path, target, strlen(target), 0777, error);
}

bool staging_add_visit(WalkEntry *visit, void *staging, Error *error) {
    AUTO_FCLOSE FILE *data = NULL;
    if (visit->entry.kind != ENTRY_FOLDER && !(data = walk_entry_open(visit, error)))
        return false;
    return extractor_add(&((Staging *)staging)->extractor, &visit->entry, data, error);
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

static bool settle_one(WalkEntry *visit, void *context, Error *error) {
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

bool staging_normalize(Staging *staging, time_t time, Error *error) {
    Settling settling = {.group = staging->store->group, .times = {{time, 0}, {time, 0}}};
    extractor_finish(&staging->extractor);
    return tree_walk(AT_FDCWD, staging->path, ".", settle_one, &settling, error);
}
