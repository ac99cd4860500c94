/* Sends what a trial changed in its workspace, within a limit, and with what stood there before. */
#include "sandbox/init/overlay_diff.h"

/* Larger files wait until the end, so that the limit takes the largest first. */
#define LARGE_FILE (256 * KIB)
#define OLD_FILE_MAX (2 * MIB)

typedef struct {
    char *path;
    struct stat status;
} LargeFile;

typedef struct {
    FILE *stream;
    uint64_t room, old_room, slack;
    LargeFile *large;
    size_t large_count;
    Entry entry;
    bool of_root;
    char workdir[PATH_MAX]; /* without its first slash */
    Error *error;
} WorkspaceDiff;

static Entry *describe(WorkspaceDiff *diff, EntryKind kind, const char *path,
                       const struct stat *status) {
    entry_describe(&diff->entry, kind, path, status);
    return &diff->entry;
}

static bool spend(uint64_t *room, const Entry *entry) {
    bool fits = entry_length(entry) <= *room;
    if (fits)
        *room -= entry_length(entry);
    return fits;
}

static bool omit(WorkspaceDiff *diff, const char *path) {
    if (spend(&diff->slack, describe(diff, ENTRY_OMITTED, path, &(struct stat){})))
        tree_write_entry(diff->stream, &diff->entry);
    return true;
}

static bool send_plain(WorkspaceDiff *diff, EntryKind kind, const char *path,
                       const struct stat *status) {
    if (!spend(&diff->room, describe(diff, kind, path, status)))
        return omit(diff, path);
    tree_write_entry(diff->stream, &diff->entry);
    return true;
}

static bool send_data(WorkspaceDiff *diff, const DiffFile *file) {
    return diff_file_send(file, &diff->entry, TREE_PLAIN, diff->stream, diff->error);
}

static bool send_new(WorkspaceDiff *diff, const char *path, const DiffFile *now) {
    EntryKind kind = S_ISLNK(now->status.st_mode) ? ENTRY_LINK : ENTRY_FILE;
    if (!spend(&diff->room, describe(diff, kind, path, &now->status)))
        return omit(diff, path);
    return send_data(diff, now);
}

static bool send_old(WorkspaceDiff *diff, const char *path, const DiffFile *old) {
    EntryKind kind = S_ISLNK(old->status.st_mode) ? ENTRY_OLD_LINK : ENTRY_OLD_FILE;
    const Entry *entry = describe(diff, kind, path, &old->status);
    /* The last eighth of the room is kept for saying what was left out. */
    if (entry->size <= OLD_FILE_MAX && diff->old_room > CHANGES_OLD_MAX / 8 + entry->size &&
        spend(&diff->old_room, entry))
        return send_data(diff, old);
    if (spend(&diff->old_room, describe(diff, ENTRY_OLD_OMITTED, path, &old->status)))
        tree_write_entry(diff->stream, entry);
    return true;
}

static bool compare_folders(WorkspaceDiff *diff, const int parents[3], const char *name,
                            const char *path, int depth);

static bool compare_name(void *context, const int parents[3], const char *name, const char *path,
                         int depth) {
    WorkspaceDiff *diff = context;
    DiffFile now = diff_file_stat(parents[0], name, true),
             old = diff_file_stat(parents[1], name, false);
    if (diff->of_root && diff_file_is_supplied(&now, path))
        return true;
    owners_restore_mode(diff->workdir, path, &old.status, now.status.st_mode);
    mode_t now_mode = now.status.st_mode & ~SET_ID, old_mode = old.status.st_mode;
    if (S_ISDIR(old_mode) && !S_ISDIR(now_mode) &&
        !compare_folders(diff, (int[]){-1, parents[1], -1}, name, path, depth + 1))
        return false;
    if (old_mode && !S_ISDIR(old_mode)) {
        if (same_contents(&now, &old))
            return true;
        if (!send_old(diff, path, &old))
            return false;
    }
    if (!now_mode)
        return !old_mode || send_plain(diff, ENTRY_DELETED, path, &old.status);
    if (S_ISDIR(now_mode)) {
        if (now_mode != old_mode)
            send_plain(diff, ENTRY_FOLDER, path, &now.status);
        return compare_folders(diff, parents, name, path, depth + 1);
    }
    if (now.status.st_size <= (off_t)LARGE_FILE)
        return send_new(diff, path, &now);
    if ((uint64_t)now.status.st_size > diff->room)
        return omit(diff, path);
    *APPEND(diff->large, diff->large_count) = (LargeFile){copy_text(path), now.status};
    return true;
}

static bool compare_folders(WorkspaceDiff *diff, const int parents[3], const char *name,
                            const char *path, int depth) {
    return is_too_deep(path, depth)
               ? omit(diff, path)
               : overlay_diff_visit(parents, name, path, depth, compare_name, diff, diff->error);
}

static int compare_sizes(const void *left, const void *right) {
    off_t a = ((const LargeFile *)left)->status.st_size,
          b = ((const LargeFile *)right)->status.st_size;
    return (a > b) - (a < b);
}

static bool send_large_files(WorkspaceDiff *diff, int workspace, bool ok) {
    if (diff->large_count)
        qsort(diff->large, diff->large_count, sizeof(LargeFile), compare_sizes);
    for (size_t i = 0; i < diff->large_count; i++) {
        LargeFile *file = &diff->large[i];
        ok = ok && send_new(diff, file->path, &(DiffFile){workspace, file->path, file->status});
        free(file->path);
    }
    free(diff->large);
    return ok;
}

bool diff_workspace_send(const Buffer *payload, Error *error) {
    WorkspaceDiff diff = {.old_room = CHANGES_OLD_MAX, .slack = CHANGES_SLACK, .error = error};
    if (payload->length <= sizeof diff.room)
        return fail(error, "bad request");
    memcpy(&diff.room, payload->data, sizeof diff.room);
    /* They must fit into a verifier's sandbox of the same size, and leave it room to work. */
    diff.room = smaller(diff.room, space_at_start() / 8 * 7);
    const char *path = payload->data + sizeof diff.room;
    diff_file_stat(AT_FDCWD, path, true);
    AUTO_CLOSE int workspace = open(path, FOLDER_FLAGS);
    if (workspace < 0)
        return fail_errno(error, "%s", path);
    diff.stream = channel_open_output();
    char here[PATH_MAX];
    if (!same_text(path, "/"))
        snprintf(diff.workdir, sizeof diff.workdir, "%s",
                 getcwd(here, sizeof here) ? here + 1 : ".");
    diff.of_root = !*diff.workdir;
    int parents[] = {workspace, diff.of_root ? INIT_ROOT_LOWER_FD : INIT_LOWER_FD,
                     diff.of_root ? INIT_ROOT_UPPER_FD : INIT_UPPER_FD};
    bool ok = compare_folders(&diff, parents, ".", "", 0);
    ok = send_large_files(&diff, workspace, ok);
    fclose(diff.stream);
    return ok;
}
