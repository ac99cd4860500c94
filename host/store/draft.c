/* Filling a draft, and giving it the same form whoever makes it. */
#include "store/draft.h"
#include "base/files.h"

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
    Hasher hasher;
    bool hashing;
    gid_t group;
    struct timespec times[2];
} Settling;

/* As in git, a file keeps only whether it can be run. A sticky folder is one like /tmp. */
static mode_t plain_mode(const Entry *entry) {
    if (entry->kind == ENTRY_FOLDER)
        return entry->mode == 01777 ? 01777 : 0755;
    return entry->kind == ENTRY_LINK ? 0777 : entry->mode & 0100 ? 0755 : 0644;
}

static bool hash_visit(Hasher *hasher, const Visit *visit, mode_t mode, Error *error) {
    hasher_add_text(hasher, visit->entry.path);
    hasher_add_number(hasher, (uint64_t)visit->entry.kind << 16 | mode);
    hasher_add_number(hasher, visit->entry.size);
    if (!visit->entry.size)
        return true;
    AUTO_FCLOSE FILE *data = visit_open(visit, error);
    return data && (hasher_add_stream(hasher, data) || fail_errno(error, "%s", visit->entry.path));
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
    return !settling->hashing || hash_visit(&settling->hasher, visit, mode, error);
}

bool draft_settle(Draft *draft, time_t time, Digest *contents, Error *error) {
    Settling settling = {
        .hashing = contents, .group = draft->store->group, .times = {{time, 0}, {time, 0}}};
    planter_finish(&draft->planter);
    hasher_start(&settling.hasher);
    hasher_add_number(&settling.hasher, (uint64_t)time);
    if (!tree_walk(AT_FDCWD, draft->path, ".", settle_one, &settling, error))
        return false;
    if (contents)
        *contents = hasher_finish(&settling.hasher);
    return true;
}
