/* Sends all that a build changed, with owners and hard links. Nothing is left out for its size. */
#include "sandbox/init/overlay_diff.h"
#include "util/map.h"

typedef struct {
    FILE *stream;
    uint64_t room;
    bool of_root;
    Map linked; /* the inode of a file with several names, to the first that was sent */
    Entry entry;
    Error *error;
} Capture;

static bool send_entry(Capture *capture, EntryKind kind, const char *path, const Side *side) {
    const ino_t *inode = &side->status.st_ino;
    bool linked = kind == ENTRY_FILE && side->status.st_nlink > 1;
    const char *earlier =
        linked ? map_set_once(&capture->linked, inode, sizeof *inode, path) : NULL;
    Entry *entry = &capture->entry;
    entry_describe(entry, earlier ? ENTRY_HARD_LINK : kind, path, &side->status);
    if (earlier)
        entry->size = strlen(earlier);
    uint64_t length = entry_length(entry) + 3 * sizeof(uint32_t);
    if (length > capture->room)
        return fail(capture->error, "%s: the changes are far larger than the disk limit", path);
    capture->room -= length;
    if (entry->kind == ENTRY_FILE || entry->kind == ENTRY_LINK)
        return side_send(side, entry, TREE_OWNERS, capture->stream, capture->error);
    entry_write(capture->stream, TREE_OWNERS, entry);
    fputs(earlier ? earlier : "", capture->stream);
    return true;
}

static bool is_as_before(const Side *now, const Side *old) {
    return memcmp(&now->status.st_mtim, &old->status.st_mtim, sizeof(struct timespec)) == 0 &&
           same_contents(now, old);
}

static bool capture_name(void *context, const int parents[3], const char *name, const char *path,
                         int depth) {
    Capture *capture = context;
    Side now = look_at(parents[0], name, true), old = look_at(parents[1], name, false);
    mode_t mode = now.status.st_mode;
    if (capture->of_root && side_is_supplied(&now, path))
        return true;
    if (!mode)
        return !old.status.st_mode || send_entry(capture, ENTRY_DELETED, path, &old);
    if (!S_ISDIR(mode))
        return send_entry(capture,
                          is_as_before(&now, &old) ? ENTRY_OWNER
                          : S_ISLNK(mode)          ? ENTRY_LINK
                                                   : ENTRY_FILE,
                          path, &now);
    if (is_too_deep(path, depth + 1))
        return fail(capture->error, "%.100s…: more than %d folders deep, or too long", path,
                    TREE_DEPTH_MAX);
    return send_entry(capture, ENTRY_FOLDER, path, &now) &&
           differences_visit(parents, name, path, depth + 1, capture_name, capture, capture->error);
}

bool capture_send(const Buffer *payload, Error *error) {
    CaptureRequest request;
    if (payload->length != sizeof request)
        return fail(error, "bad request");
    memcpy(&request, payload->data, sizeof request);
    Capture capture = {.room = request.size_max, .of_root = !request.of_workspace, .error = error};
    AUTO_CLOSE int top = open(capture.of_root ? "/" : ENTERED_PATH, FOLDER_FLAGS);
    if (top < 0)
        return fail_errno(error, "can't open the workspace");
    int parents[] = {top, capture.of_root ? INIT_ROOT_LOWER_FD : INIT_LOWER_FD,
                     capture.of_root ? INIT_ROOT_UPPER_FD : INIT_UPPER_FD};
    capture.stream = channel_open_output();
    bool ok = differences_visit(parents, ".", "", 0, capture_name, &capture, error);
    fclose(capture.stream);
    map_free(&capture.linked);
    return channel_answer(ok);
}
