/* Sends all that a build or a snapshot needs: every change, with owners and hard links. Going over
 * the limit is an error, so nothing is left out. */
#include "sandbox/init/overlay_diff.h"
#include "util/map.h"

typedef struct {
    FILE *stream;
    uint64_t room;
    bool of_root;
    Map linked; /* the inode of a file with several names, to the first that was sent */
    Entry entry;
    Error *error;
} RootfsDiff;

static bool send_entry(RootfsDiff *diff, EntryKind kind, const char *path, const DiffFile *file) {
    const ino_t *inode = &file->status.st_ino;
    bool linked = kind == ENTRY_FILE && file->status.st_nlink > 1;
    const char *earlier =
        linked ? map_set_once(&diff->linked, inode, sizeof *inode, path) : nullptr;
    Entry *entry = &diff->entry;
    entry_describe(entry, earlier ? ENTRY_HARD_LINK : kind, path, &file->status);
    if (earlier)
        entry->size = strlen(earlier);
    uint64_t length = entry_length(entry) + 3 * sizeof(uint32_t);
    if (length > diff->room)
        return fail(diff->error, "%s: the changes are far larger than the disk limit", path);
    diff->room -= length;
    if (entry->kind == ENTRY_FILE || entry->kind == ENTRY_LINK)
        return diff_file_send(file, entry, TREE_OWNERS, diff->stream, diff->error);
    entry_write(diff->stream, TREE_OWNERS, entry);
    fputs(earlier ? earlier : "", diff->stream);
    return true;
}

static bool is_as_before(const DiffFile *now, const DiffFile *old) {
    return same_time(now, old) && same_contents(now, old);
}

static bool compare_name(void *context, const int parents[3], const char *name, const char *path,
                         int depth) {
    RootfsDiff *diff = context;
    AUTO(diff_file_restore) DiffFile now = diff_file_stat(parents[0], name, true);
    DiffFile old = diff_file_stat(parents[1], name, false);
    mode_t mode = now.status.st_mode;
    if (diff->of_root && diff_file_is_supplied(&now, path))
        return true;
    if (!mode)
        return !old.status.st_mode || send_entry(diff, ENTRY_DELETED, path, &old);
    if (!S_ISDIR(mode))
        return send_entry(diff,
                          is_as_before(&now, &old) ? ENTRY_OWNER
                          : S_ISLNK(mode)          ? ENTRY_LINK
                                                   : ENTRY_FILE,
                          path, &now);
    if (is_too_deep(path, depth + 1))
        return fail(diff->error, "%.100s…: more than %d folders deep, or too long", path,
                    TREE_DEPTH_MAX);
    return send_entry(diff, ENTRY_FOLDER, path, &now) &&
           overlay_diff_visit(parents, name, path, depth + 1, compare_name, diff, diff->error);
}

bool diff_rootfs_send(const Buffer *payload, Error *error) {
    DiffRequest request;
    if (payload->length != sizeof request)
        return fail(error, "bad request");
    memcpy(&request, payload->data, sizeof request);
    RootfsDiff diff = {.room = request.size_max, .of_root = !request.of_workspace, .error = error};
    AUTO(versions_close) Versions top = versions_open(request.of_workspace);
    if (top.of[0] < 0)
        return fail(error, "the workspace /%s is no longer a folder", workspace_path());
    diff.stream = channel_open_output();
    bool ok = overlay_diff_visit(top.of, ".", "", 0, compare_name, &diff, error);
    fclose(diff.stream);
    map_free(&diff.linked);
    return ok;
}
