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
} Search;

static Entry *describe(Search *search, EntryKind kind, const char *path,
                       const struct stat *status) {
    entry_describe(&search->entry, kind, path, status);
    return &search->entry;
}

static bool spend(uint64_t *room, const Entry *entry) {
    bool fits = entry_length(entry) <= *room;
    if (fits)
        *room -= entry_length(entry);
    return fits;
}

static bool omit(Search *search, const char *path) {
    if (spend(&search->slack, describe(search, ENTRY_OMITTED, path, &(struct stat){0})))
        tree_write_entry(search->stream, &search->entry);
    return true;
}

static bool send_plain(Search *search, EntryKind kind, const char *path,
                       const struct stat *status) {
    if (!spend(&search->room, describe(search, kind, path, status)))
        return omit(search, path);
    tree_write_entry(search->stream, &search->entry);
    return true;
}

static bool send_data(Search *search, const Side *side) {
    return side_send(side, &search->entry, TREE_PLAIN, search->stream, search->error);
}

static bool send_new(Search *search, const char *path, const Side *now) {
    EntryKind kind = S_ISLNK(now->status.st_mode) ? ENTRY_LINK : ENTRY_FILE;
    if (!spend(&search->room, describe(search, kind, path, &now->status)))
        return omit(search, path);
    return send_data(search, now);
}

static bool send_old(Search *search, const char *path, const Side *old) {
    EntryKind kind = S_ISLNK(old->status.st_mode) ? ENTRY_OLD_LINK : ENTRY_OLD_FILE;
    const Entry *entry = describe(search, kind, path, &old->status);
    /* The last eighth of the room is kept for saying what was left out. */
    if (entry->size <= OLD_FILE_MAX && search->old_room > CHANGES_OLD_MAX / 8 + entry->size &&
        spend(&search->old_room, entry))
        return send_data(search, old);
    if (spend(&search->old_room, describe(search, ENTRY_OLD_OMITTED, path, &old->status)))
        tree_write_entry(search->stream, entry);
    return true;
}

static bool compare_folders(Search *search, const int parents[3], const char *name,
                            const char *path, int depth);

static bool compare_name(void *context, const int parents[3], const char *name, const char *path,
                         int depth) {
    Search *search = context;
    Side now = look_at(parents[0], name, true), old = look_at(parents[1], name, false);
    if (search->of_root && side_is_supplied(&now, path))
        return true;
    owners_restore_mode(search->workdir, path, &old.status, now.status.st_mode);
    mode_t now_mode = now.status.st_mode & ~SET_ID, old_mode = old.status.st_mode;
    if (S_ISDIR(old_mode) && !S_ISDIR(now_mode) &&
        !compare_folders(search, (int[]){-1, parents[1], -1}, name, path, depth + 1))
        return false;
    if (old_mode && !S_ISDIR(old_mode)) {
        if (same_contents(&now, &old))
            return true;
        if (!send_old(search, path, &old))
            return false;
    }
    if (!now_mode)
        return !old_mode || send_plain(search, ENTRY_DELETED, path, &old.status);
    if (S_ISDIR(now_mode)) {
        if (now_mode != old_mode)
            send_plain(search, ENTRY_FOLDER, path, &now.status);
        return compare_folders(search, parents, name, path, depth + 1);
    }
    if (now.status.st_size <= (off_t)LARGE_FILE)
        return send_new(search, path, &now);
    if ((uint64_t)now.status.st_size > search->room)
        return omit(search, path);
    *APPEND(search->large, search->large_count) = (LargeFile){copy_text(path), now.status};
    return true;
}

static bool compare_folders(Search *search, const int parents[3], const char *name,
                            const char *path, int depth) {
    return is_too_deep(path, depth)
               ? omit(search, path)
               : differences_visit(parents, name, path, depth, compare_name, search, search->error);
}

static int compare_sizes(const void *left, const void *right) {
    off_t a = ((const LargeFile *)left)->status.st_size,
          b = ((const LargeFile *)right)->status.st_size;
    return (a > b) - (a < b);
}

static bool send_large_files(Search *search, int workspace, bool ok) {
    if (search->large_count)
        qsort(search->large, search->large_count, sizeof(LargeFile), compare_sizes);
    for (size_t i = 0; i < search->large_count; i++) {
        LargeFile *file = &search->large[i];
        ok = ok && send_new(search, file->path, &(Side){workspace, file->path, file->status});
        free(file->path);
    }
    free(search->large);
    return ok;
}

bool changes_send(const Buffer *payload, Error *error) {
    Search search = {.old_room = CHANGES_OLD_MAX, .slack = CHANGES_SLACK, .error = error};
    if (payload->length <= sizeof search.room)
        return fail(error, "bad request");
    memcpy(&search.room, payload->data, sizeof search.room);
    /* They must fit into a verifier's sandbox of the same size, and leave it room to work. */
    search.room = smaller(search.room, space_at_start() / 8 * 7);
    const char *path = payload->data + sizeof search.room;
    look_at(AT_FDCWD, path, true);
    AUTO_CLOSE int workspace = open(path, FOLDER_FLAGS);
    if (workspace < 0)
        return fail_errno(error, "%s", path);
    search.stream = channel_open_output();
    char here[PATH_MAX];
    snprintf(search.workdir, sizeof search.workdir, "%s",
             getcwd(here, sizeof here) ? here + 1 : ".");
    search.of_root = !*search.workdir;
    int parents[] = {workspace, search.of_root ? INIT_ROOT_LOWER_FD : INIT_LOWER_FD,
                     search.of_root ? INIT_ROOT_UPPER_FD : INIT_UPPER_FD};
    bool ok = compare_folders(&search, parents, ".", "", 0);
    ok = send_large_files(&search, workspace, ok);
    fclose(search.stream);
    return channel_answer(ok);
}
