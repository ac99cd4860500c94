/* Filling a staging folder, and normalizing it so that its digest does not depend on who made it.
 */
#include "store/staging.h"
#include "util/files.h"

/* The top folder must be writable, or it could not be moved into place. */
bool staging_start_strict(Store *store, Staging *staging, mode_t mode, Error *error) {
    if (!staging_start(store, staging, error))
        return false;
    staging->extractor = extractor_start_strict(staging->root, store->group, mode | 0700,
                                                (uint64_t)FILE_TIME * 1000000000);
    return true;
}

static bool add(Staging *staging, EntryKind kind, const char *path, const char *data, size_t length,
                mode_t mode, Error *error) {
    Entry entry;
    if (strlen(path) >= sizeof entry.path)
        return fail(error, "%.100s…: the path is too long", path);
    entry_describe(&entry, kind, path, &(struct stat){.st_mode = mode, .st_size = (off_t)length});
    return extractor_add_bytes(&staging->extractor, &entry, data, error);
}

bool staging_add_folder(Staging *staging, const char *path, mode_t mode, Error *error) {
    return add(staging, ENTRY_FOLDER, path, nullptr, 0, mode, error);
}

bool staging_add_file(Staging *staging, const char *path, const char *data, size_t length,
                      mode_t mode, Error *error) {
    return add(staging, ENTRY_FILE, path, data, length, mode, error);
}

bool staging_add_link(Staging *staging, const char *path, const char *target, Error *error) {
    return add(staging, ENTRY_LINK, path, target, strlen(target), 0777, error);
}

/* Normalizing passes over it, so it gets its group and time here. */
bool staging_add_whiteout(Staging *staging, const char *path, Error *error) {
    AUTO_FREE char *parent = path_parent(path);
    if (strchr(path, '/') && !staging_add_folder(staging, parent, 0755, error))
        return false;
    const struct timespec times[] = {{FILE_TIME, 0}, {FILE_TIME, 0}};
    return (mknodat(staging->root, path, S_IFCHR, 0) == 0 &&
            fchownat(staging->root, path, (uid_t)-1, staging->store->group, 0) == 0 &&
            utimensat(staging->root, path, times, 0) == 0) ||
           fail_errno(error, "%s", path);
}

bool staging_add_visit(WalkEntry *visit, void *staging, Error *error) {
    return extractor_add_visit(visit, &((Staging *)staging)->extractor, error);
}

typedef struct {
    gid_t group;
    struct timespec times[2];
    bool shared;
} Attributes;

/* As in git, a file keeps only whether it can be run. A sticky folder is one like /tmp. */
static mode_t plain_mode(const Entry *entry) {
    if (entry->kind == ENTRY_FOLDER)
        return entry->mode == 01777 ? 01777 : 0755;
    return entry->kind == ENTRY_LINK ? 0777 : entry->mode & 0100 ? 0755 : 0644;
}

static bool normalize_entry(WalkEntry *visit, void *context, Error *error) {
    const Attributes *wanted = context;
    int folder = visit->folder;
    mode_t mode = plain_mode(&visit->entry);
    return ((wanted->shared || (visit->status.st_mode & 07777) == mode ||
             fchmodat(folder, visit->name, mode, 0) == 0) &&
            (visit->status.st_gid == wanted->group ||
             fchownat(folder, visit->name, (uid_t)-1, wanted->group, AT_SYMLINK_NOFOLLOW) == 0) &&
            ((wanted->shared && visit->entry.kind == ENTRY_FILE) ||
             utimensat(folder, visit->name, wanted->times, AT_SYMLINK_NOFOLLOW) == 0)) ||
           fail_errno(error, "%s", visit->entry.path);
}

static bool normalize(Staging *staging, time_t time, bool shared, Error *error) {
    Attributes wanted = {staging->store->group, {{time, 0}, {time, 0}}, shared};
    extractor_finish(&staging->extractor);
    return (!shared || fchmod(staging->root, 0755) == 0 ||
            fail_errno(error, "%s", staging->path)) &&
           tree_walk(AT_FDCWD, staging->path, ".", normalize_entry, &wanted, error);
}

bool staging_normalize(Staging *staging, time_t time, Error *error) {
    return normalize(staging, time, false, error);
}

bool staging_finalize_shared(Staging *staging, const Digest *cache_key, Digest *name,
                             Error *error) {
    return normalize(staging, FILE_TIME, true, error) &&
           staging_finalize(staging, cache_key, name, error);
}
