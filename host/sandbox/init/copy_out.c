/* Sends a trial's artifacts: plain files that its user can read, up to a number and a size.
 *
 * Patterns (util/glob.h) are matched against paths from /, in their order. One that matches at any
 * depth would take a walk of the whole root, so it looks only where the trial changed something. */
#include "sandbox/init/overlay_diff.h"
#include "util/glob.h"
#include "util/map.h"

typedef struct {
    FILE *stream;
    uint64_t room;
    const char *pattern;
    StringMap sent; /* a set of paths */
    bool omitted;   /* whether the host has been told that a file did not fit */
} CopyOut;

static bool was_changed(const DiffFile *folder, const char *path) {
    AUTO_CLOSE int upper = open_beneath(INIT_UPPER_FD, path, O_PATH | O_DIRECTORY);
    return upper >= 0 && !diff_file_is_supplied(folder, path);
}

/* Ends the walk once nothing more can be sent. */
static bool send_if_matched(WalkEntry *visit, void *context, Error *unreadable) {
    CopyOut *copy = context;
    Entry *entry = &visit->entry;
    DiffFile file = {visit->folder, visit->name, .status = visit->status};
    if (entry->kind == ENTRY_FOLDER)
        visit->skip = glob_is_anchored(copy->pattern)
                          ? !glob_reaches_into(copy->pattern, entry->path)
                          : !was_changed(&file, entry->path);
    if (entry->kind != ENTRY_FILE || !glob_matches(copy->pattern, entry->path) ||
        !entry_path_is_valid(entry->path) || map_get(&copy->sent, entry->path))
        return true;
    if (entry->size > copy->room || copy->sent.count == COPY_OUT_FILES_MAX) {
        entry->kind = ENTRY_OMITTED;
        entry->size = 0;
        if (!copy->omitted)
            tree_write_entry(copy->stream, entry);
        copy->omitted = true;
    } else if (diff_file_send(&file, entry, TREE_PLAIN, copy->stream, unreadable)) {
        copy->room -= entry->size;
        map_set(&copy->sent, entry->path, "");
    }
    return !copy->omitted || copy->sent.count < COPY_OUT_FILES_MAX;
}

/* The walk starts at the names before the first wildcard. Only there are links followed, and only
 * to folders. */
static void send_matches(CopyOut *copy, const char *pattern) {
    size_t length = *pattern == '/' ? strcspn(pattern, "*?[\\") : 0;
    while (length && pattern[length] && pattern[length] != '/')
        length--;
    AUTO_FREE char *written = format_text("/%.*s", (int)length, pattern);
    AUTO_FREE char *start = path_clean(written);
    if (!start)
        return;
    AUTO_FREE char *real = private_resolve(start);
    bool is_file = S_ISREG(diff_file_stat(AT_FDCWD, real, false).status.st_mode);
    AUTO_FREE char *name = path_join(real, is_file ? "" : ".");
    copy->pattern = pattern;
    tree_walk_in_mode(WALK_READABLE, AT_FDCWD, name, start + 1, send_if_matched, copy, IGNORED);
}

bool copy_out_send(const Buffer *payload, Error *error) {
    CopyOut copy = {};
    if (payload->length < sizeof copy.room)
        return fail(error, "bad request");
    memcpy(&copy.room, payload->data, sizeof copy.room);
    copy.stream = channel_open_output();
    set_file_access(AS_USER);
    for (size_t at = sizeof copy.room; at < payload->length; at += strlen(payload->data + at) + 1)
        send_matches(&copy, payload->data + at);
    fclose(copy.stream);
    map_free(&copy.sent);
    return true;
}
