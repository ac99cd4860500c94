#include "rootfs/inputs/shared.h"

#include "util/archive/archive.h"
#include "util/files.h"

static bool is_visible_to_trial(const WalkEntry *visit) {
    struct statx status;
    return statx(visit->folder, visit->name, AT_NO_AUTOMOUNT, 0, &status) == 0 &&
           !(status.stx_attributes & STATX_ATTR_MOUNT_ROOT) &&
           faccessat(visit->folder, visit->name, R_OK | X_OK, 0) == 0;
}

static bool hash_entry(WalkEntry *visit, void *hasher, Error *error) {
    const Entry *entry = &visit->entry;
    hasher_add_text(hasher, entry->path);
    hasher_add_number(hasher, entry->kind);
    hasher_add_number(hasher, entry->size);
    if (entry->kind == ENTRY_FOLDER)
        visit->skip = !is_visible_to_trial(visit);
    if (entry->kind == ENTRY_FILE)
        hasher_add_number(hasher, entry->time);
    if (entry->kind != ENTRY_LINK)
        return true;
    AUTO_FCLOSE FILE *target = walk_entry_open(visit, error);
    return target && (hasher_add_stream(hasher, target) || fail_errno(error, "%s", entry->path));
}

bool shared_fingerprint(const char *path, Digest *digest, Error *error) {
    AUTO_CLOSE int folder = open(path, FOLDER_FLAGS);
    if (folder < 0)
        return fail_errno(error, "can't open the shared folder %s", path);
    Hasher hasher = hasher_new();
    if (!tree_walk(folder, ".", "", hash_entry, &hasher, error))
        return fail_within(error, "the shared folder %s", path);
    *digest = hasher_finish(&hasher);
    return true;
}
