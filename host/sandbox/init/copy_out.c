/* Sends a trial's artifacts: plain files that its user can read, up to a number and a size. */
#include "sandbox/init/overlay_diff.h"

#include <fnmatch.h>

typedef struct {
    FILE *stream;
    uint64_t room;
    size_t count;
    bool omitted;
    Entry entry;
} Gathering;

static void send_file(Gathering *gathering, const Side *file, const char *path) {
    Error unreadable;
    bool fits =
        (uint64_t)file->status.st_size <= gathering->room && gathering->count < GATHERED_MAX;
    entry_describe(&gathering->entry, fits ? ENTRY_FILE : ENTRY_OMITTED, path, &file->status);
    if (!fits && !gathering->omitted)
        tree_write_entry(gathering->stream, &gathering->entry);
    gathering->omitted |= !fits;
    if (fits && side_send(file, &gathering->entry, TREE_PLAIN, gathering->stream, &unreadable)) {
        gathering->room -= gathering->entry.size;
        gathering->count++;
    }
}

/* `pattern` is what is left to match below the folder at `path`; once it is empty, all matches. A
 * link is followed only to a folder that the pattern names outright. */
static void gather_in(Gathering *gathering, const char *path, const char *pattern, int depth) {
    AUTO_FREE char *absolute = format_text("/%s", path);
    AUTO_FREE char *real = private_resolve(absolute);
    AUTO_CLOSE int folder = open(real, O_PATH | O_DIRECTORY);
    if (folder < 0 || is_too_deep(path, depth))
        return;
    size_t length = strcspn(pattern, "/");
    AUTO_FREE char *wanted = length ? format_text("%.*s", (int)length, pattern) : copy_text("*");
    const char *rest = pattern + length + (pattern[length] == '/');
    bool outright = !strpbrk(wanted, "*?[\\"), any_depth = same_text(wanted, "**");
    AUTO_STRINGS names = {0};
    Error unreadable;
    if (any_depth)
        gather_in(gathering, path, rest, depth + 1);
    if (outright)
        strings_add(&names, wanted);
    else if (!any_depth || *rest)
        folder_list(folder, &names, &unreadable);
    for (size_t i = 0; i < names.count && !(gathering->omitted && gathering->count == GATHERED_MAX);
         i++) {
        if (!outright && fnmatch(wanted, names.items[i], 0) != 0)
            continue;
        Side side = look_at(folder, names.items[i], false);
        AUTO_FREE char *child = path_join(path, names.items[i]);
        mode_t mode = side.status.st_mode;
        if (S_ISREG(mode) && !*rest)
            send_file(gathering, &side, child);
        else if (S_ISDIR(mode) || (S_ISLNK(mode) && outright))
            gather_in(gathering, child, any_depth ? pattern : rest, depth + 1);
    }
}

bool gather_send(const Buffer *payload, Error *error) {
    Gathering gathering = {0};
    if (payload->length < sizeof gathering.room)
        return fail(error, "bad request");
    memcpy(&gathering.room, payload->data, sizeof gathering.room);
    gathering.stream = channel_open_output();
    act(ACT_AS_USER);
    for (size_t at = sizeof gathering.room; at < payload->length;
         at += strlen(payload->data + at) + 1)
        gather_in(&gathering, "", payload->data + at + 1, 0);
    fclose(gathering.stream);
    return channel_answer(true);
}
