/* Gives an image's files the owners and modes that a layer can't hold. */
#include "sandbox/init/overlay_diff.h"
#include "util/map.h"

/* A path from / to the mode_t that it was given, where that bars its owner. */
static Map barring_modes;

static bool bars_owner(mode_t mode) {
    mode_t needed = S_ISDIR(mode) ? 0700 : 0400;
    return (mode & needed) != needed;
}

void owners_restore_mode(const char *workdir, const char *path, struct stat *old, mode_t mode) {
    if (!barring_modes.count || !old->st_mode || !bars_owner(mode))
        return;
    AUTO_FREE char *whole = path_join(workdir, path);
    const mode_t *given = map_lookup(&barring_modes, whole, strlen(whole));
    if (given && *given == (mode & ~SET_ID))
        old->st_mode = mode & ~SET_ID;
}

/* A later layer may have put something else at a path. No process has run yet. */
static bool apply(int parent, const Entry *entry) {
    const char *name = path_name(entry->path);
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return errno == ENOENT;
    if ((status.st_uid != entry->uid || status.st_gid != entry->gid) &&
        fchownat(parent, name, entry->uid, entry->gid, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    mode_t mode = (status.st_mode & S_IFMT) | entry->mode;
    if (S_ISLNK(mode) || (status.st_mode == mode && !entry->set_id))
        return true;
    if (bars_owner(mode))
        map_put(&barring_modes, entry->path, strlen(entry->path), &mode, sizeof mode);
    return fchmodat(parent, name, entry->mode | entry->set_id, 0) == 0;
}

static bool apply_all(Error *error) {
    AUTO_FCLOSE FILE *stream = channel_open_input();
    AUTO_CLOSE int parent = -1;
    AUTO_FREE char *known = copy_text("");
    Entry entry;
    int state;
    while ((state = entry_read(stream, TREE_OWNERS, &entry, error)) > 0) {
        AUTO_FREE char *folder =
            format_text("/%.*s", (int)(path_name(entry.path) - entry.path), entry.path);
        if (!same_text(folder, known)) {
            close_descriptor(&parent);
            parent = open_resolving(AT_FDCWD, folder, O_PATH | O_DIRECTORY, RESOLVE_NO_SYMLINKS);
            free(known);
            known = copy_text(folder);
        }
        if (parent < 0 || apply(parent, &entry) || errno == EROFS)
            continue;
        return errno == ENOSPC ? fail(error,
                                      "they are copied to the scratch, and the disk limit "
                                      "leaves no room for /%s",
                                      entry.path)
                               : fail_errno(error, "/%s", entry.path);
    }
    return state == 0;
}

bool owners_apply(const Buffer *, Error *error) {
    bool applied = apply_all(error);
    space_prepare();
    return applied;
}
