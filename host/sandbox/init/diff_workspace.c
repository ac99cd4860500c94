/* Sends what a trial changed in its workspace, with what stood there before; or, for a verifier's
 * input, all that is at a path.
 *
 * Data is sent once, however many names it has, and neither holes nor the files of a renamed folder
 * are sent at all. So all that fitted the scratch fits a limit of that size. */
#include "sandbox/init/git_ignore.h"
#include "sandbox/init/overlay_diff.h"
#include "util/glob.h"

#include <endian.h>

#define OLD_FILE_MAX (2 * MIB)
/* What one change may take of CHANGES_NAMES_MAX: two entries, each with a second path. */
#define CHANGE_NAMES_MAX (4 * sizeof(Entry))
/* A smaller file is searched for holes only if it takes less room than its size. */
#define SPARSE_SIZE_MIN (64 * KIB)

typedef struct {
    FILE *stream;
    uint64_t room, old_room, copy_room, names, count;
    bool is_cut;
    Entry entry;
    bool ignored; /* the present path */
    bool of_root, is_outside;
    int lower;
    Map linked;  /* the inode of a file with several names, to the first that was sent */
    Map folders; /* each inode of a folder of the start, to its path; filled at the first rename */
    const char *workdir; /* without its first slash */
    Strings exclude;     /* for an input: patterns, from where its path ends */
    size_t input_length;
    Error *error;
} WorkspaceDiff;

typedef struct {
    WorkspaceDiff *diff;
    GitFolder *git;
    const char *origin; /* its path at the start, or nullptr for a new one */
} Folder;

static Entry *describe(WorkspaceDiff *diff, EntryKind kind, const char *path,
                       const struct stat *status) {
    entry_describe(&diff->entry, kind, path, status);
    diff->entry.set_id &= S_ISDIR(status->st_mode) ? S_ISGID : 0;
    diff->entry.ignored = diff->ignored;
    diff->names += entry_length(&diff->entry) - diff->entry.size;
    return &diff->entry;
}

static bool spend(uint64_t *room, uint64_t size) {
    bool fits = size <= *room;
    *room -= fits ? size : 0;
    return fits;
}

/* `other` is the entry's data, for the kinds that have a path there. */
static bool send_name(WorkspaceDiff *diff, EntryKind kind, const char *path,
                      const struct stat *status, const char *other) {
    describe(diff, kind, path, status)->size = strlen(other);
    diff->names += strlen(other);
    entry_write(diff->stream, TREE_CHANGES, &diff->entry);
    fputs(other, diff->stream);
    return true;
}

static bool omit(WorkspaceDiff *diff, const char *path) {
    return send_name(diff, ENTRY_OMITTED, path, &(struct stat){}, "");
}

static bool send_whole(WorkspaceDiff *diff, EntryKind kind, const char *path,
                       const DiffFile *file) {
    return diff_file_send(file, describe(diff, kind, path, &file->status), TREE_CHANGES,
                          diff->stream, diff->error);
}

/* The contents of a file that has any holes. */
typedef struct {
    int fd;
    Extent *extents;
    size_t count;
    uint64_t size; /* of their data */
} SparseFile;

static void sparse_close(SparseFile *file) {
    close_descriptor(&file->fd);
    free(file->extents);
}

static bool sparse_open(SparseFile *sparse, const DiffFile *file) {
    off_t size = file->status.st_size;
    if ((size < (off_t)SPARSE_SIZE_MIN && file->status.st_blocks * S_BLKSIZE >= size) ||
        (sparse->fd = openat(file->folder, file->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK)) < 0)
        return false;
    for (off_t start, end = 0; end < size;) {
        if (!file_next_data(sparse->fd, &start, &end))
            return errno == ENXIO;
        *APPEND(sparse->extents, sparse->count) =
            (Extent){htole64((uint64_t)start), htole64((uint64_t)(end - start))};
        sparse->size += (uint64_t)(end - start);
    }
    return sparse->size < (uint64_t)size;
}

static bool send_sparse(WorkspaceDiff *diff, const char *path, const DiffFile *file,
                        const SparseFile *sparse) {
    SparseHead head = {htole64((uint64_t)file->status.st_size), htole64(sparse->count)};
    describe(diff, ENTRY_SPARSE_FILE, path, &file->status)->size =
        sizeof head + sparse->count * sizeof(Extent) + sparse->size;
    entry_write(diff->stream, TREE_CHANGES, &diff->entry);
    fwrite(&head, sizeof head, 1, diff->stream);
    for (size_t i = 0; i < sparse->count; i++)
        fwrite(&sparse->extents[i], sizeof(Extent), 1, diff->stream);
    for (size_t i = 0; i < sparse->count; i++) {
        lseek(sparse->fd, (off_t)le64toh(sparse->extents[i].offset), SEEK_SET);
        diff_send_data(sparse->fd, le64toh(sparse->extents[i].length), diff->stream);
    }
    return true;
}

/* `room` is what its data is charged to. */
static bool send_new(WorkspaceDiff *diff, const char *path, const DiffFile *now, uint64_t *room) {
    const struct stat *status = &now->status;
    if (S_ISLNK(status->st_mode)) {
        diff->names += (uint64_t)status->st_size;
        return send_whole(diff, ENTRY_LINK, path, now);
    }
    uint64_t inode[] = {status->st_dev, status->st_ino};
    const char *first = map_lookup(&diff->linked, inode, sizeof inode);
    if (first)
        return send_name(diff, ENTRY_HARD_LINK, path, status, first);
    AUTO(sparse_close) SparseFile sparse = {.fd = -1};
    bool is_sparse = sparse_open(&sparse, now);
    if (!spend(room, is_sparse ? sizeof(SparseHead) + sparse.count * sizeof(Extent) + sparse.size
                               : (uint64_t)status->st_size))
        return omit(diff, path);
    if (status->st_nlink > 1 && room == &diff->room)
        map_set_once(&diff->linked, inode, sizeof inode, path);
    return is_sparse ? send_sparse(diff, path, now, &sparse)
                     : send_whole(diff, ENTRY_FILE, path, now);
}

/* The last quarter of the room is kept for edits to source, which a diff needs most. */
static bool send_old(WorkspaceDiff *diff, const char *path, const DiffFile *old, bool is_edit) {
    uint64_t size = (uint64_t)old->status.st_size;
    uint64_t kept_free = is_edit && !diff->ignored ? 0 : CHANGES_OLD_MAX / 4;
    if (size > OLD_FILE_MAX || size + kept_free > diff->old_room)
        return send_name(diff, ENTRY_OLD_OMITTED, path, &old->status, "");
    diff->old_room -= size;
    return send_whole(diff, S_ISLNK(old->status.st_mode) ? ENTRY_OLD_LINK : ENTRY_OLD_FILE, path,
                      old);
}

static bool note_folder(WalkEntry *visit, void *folders, Error *) {
    uint64_t inode = visit->status.st_ino & INODE_MASK;
    if (visit->entry.kind == ENTRY_FOLDER)
        map_set_once(folders, &inode, sizeof inode, visit->entry.path);
    return true;
}

/* A folder keeps its inode when it is renamed. The agent's own files are in no verifier's start,
 * and nor is a verifier's init given the start of what lies outside the workspace. */
static const char *find_origin(WorkspaceDiff *diff, const char *path, const DiffFile *now,
                               const DiffFile *old) {
    uint64_t inode = now->status.st_ino & INODE_MASK;
    if (diff->is_outside || inode == now->status.st_ino)
        return nullptr;
    if (S_ISDIR(old->status.st_mode) && inode == (old->status.st_ino & INODE_MASK))
        return path;
    if (!diff->folders.count)
        tree_walk_in_mode(WALK_READABLE, diff->lower, ".", "", note_folder, &diff->folders,
                          IGNORED);
    const char *origin = map_lookup(&diff->folders, &inode, sizeof inode);
    return origin && diff->of_root &&
                   (path_within(origin, "agent") || path_within(origin, "solution"))
               ? nullptr
               : origin;
}

static bool compare_name(void *context, const int parents[3], const char *name, const char *path,
                         int depth);

static bool compare_folders(const Folder *above, const char *origin, const int parents[3],
                            const char *name, const char *path, int depth) {
    WorkspaceDiff *diff = above->diff;
    if (is_too_deep(path, depth))
        return omit(diff, path);
    GitFolder git = {};
    if (!diff->is_outside)
        git_folder_enter(&git, above->git, parents, name, path);
    bool ok = overlay_diff_visit(parents, name, path, depth, compare_name,
                                 &(Folder){diff, &git, origin}, diff->error);
    git_folder_leave(&git);
    return ok;
}

/* `make` goes by times, so a file that was only touched, or edited and put back, has an entry. That
 * entry also carries a folder's set-gid bit, which no layer has. */
static bool send_time(WorkspaceDiff *diff, const char *path, const DiffFile *now,
                      const DiffFile *old) {
    bool set_gid = S_ISDIR(now->status.st_mode) && now->status.st_mode & S_ISGID;
    return (same_time(now, old) && !set_gid) || S_ISLNK(now->status.st_mode) ||
           send_name(diff, ENTRY_TIME, path, &now->status, "");
}

static bool send_folder(const Folder *above, const int parents[3], const char *path, int depth,
                        const DiffFile *now, const DiffFile *old) {
    WorkspaceDiff *diff = above->diff;
    const char *origin = find_origin(diff, path, now, old);
    AUTO_FREE char *usual = above->origin ? path_join(above->origin, now->name) : nullptr;
    if (origin && !(usual && same_text(origin, usual)))
        send_name(diff, ENTRY_RENAMED_FOLDER, path, &now->status, origin);
    else if ((now->status.st_mode & ~SET_ID) != old->status.st_mode ||
             (!origin && !diff->is_outside))
        send_name(diff, ENTRY_FOLDER, path, &now->status, "");
    else
        send_time(diff, path, now, old);
    return compare_folders(above, origin, parents, now->name, path, depth + 1);
}

/* A file that is not in the upper folder is one of the start's, in a folder that was renamed. */
static bool send_file(const Folder *folder, int upper, const char *path, const DiffFile *now) {
    WorkspaceDiff *diff = folder->diff;
    if (diff_file_stat(upper, now->name, false).status.st_mode)
        return send_new(diff, path, now, &diff->room);
    AUTO_FREE char *origin = folder->origin ? path_join(folder->origin, now->name) : nullptr;
    return origin && S_ISREG(now->status.st_mode) && entry_path_is_valid(origin)
               ? send_name(diff, ENTRY_MOVED_FILE, path, &now->status, origin)
               : send_new(diff, path, now, &diff->copy_room);
}

/* Names cost an agent next to nothing, so there is a limit on them too. One entry marks the cut. */
static bool is_cut(WorkspaceDiff *diff, const char *path, int depth) {
    if (!diff->is_cut &&
        (++diff->count > CHANGES_COUNT_MAX ||
         diff->names + (uint64_t)(depth + 2) * CHANGE_NAMES_MAX > CHANGES_NAMES_MAX))
        diff->is_cut = omit(diff, path);
    return diff->is_cut;
}

static bool compare_name(void *context, const int parents[3], const char *name, const char *path,
                         int depth) {
    const Folder *folder = context;
    WorkspaceDiff *diff = folder->diff;
    if (is_cut(diff, path, depth))
        return true;
    AUTO(diff_file_restore) DiffFile now = diff_file_stat(parents[0], name, true);
    DiffFile old = diff_file_stat(parents[1], name, false);
    if (diff->of_root ? diff_file_is_supplied(&now, path) : diff_file_is_mount(&now))
        return true;
    owners_restore_mode(diff->workdir, path, &old.status, now.status.st_mode);
    mode_t now_mode = now.status.st_mode, old_mode = old.status.st_mode;
    bool was_file = old_mode && !S_ISDIR(old_mode);
    if (S_ISDIR(old_mode) && !S_ISDIR(now_mode) &&
        !compare_folders(folder, nullptr, (int[]){-1, parents[1], -1}, name, path, depth + 1))
        return false;
    diff->ignored = !diff->is_outside &&
                    git_ignores(folder->git, path,
                                !was_file && S_ISDIR(now_mode ? now_mode : old_mode), was_file);
    if (was_file && same_contents(&now, &old))
        return send_time(diff, path, &now, &old);
    if (was_file && !send_old(diff, path, &old, now_mode))
        return false;
    if (!now_mode)
        return !old_mode || send_name(diff, ENTRY_DELETED, path, &old.status, "");
    return S_ISDIR(now_mode) ? send_folder(folder, parents, path, depth, &now, &old)
                             : send_file(folder, parents[2], path, &now);
}

/* The trial may have put another folder in the workspace's place, or none. */
static bool compare_tops(WorkspaceDiff *diff, const Versions *top) {
    DiffFile now = {}, old = diff_file_stat(top->of[1], ".", false);
    if (top->of[0] >= 0 && fstat(top->of[0], &now.status) < 0)
        return fail_errno(diff->error, "/%s", diff->workdir);
    bool is_new = now.status.st_ino <= INODE_MASK;
    const char *origin = diff->of_root || is_new ? "" : find_origin(diff, "", &now, &old);
    return compare_folders(&(Folder){.diff = diff}, origin, top->of, ".", "", 0);
}

bool diff_workspace_send(const Buffer *payload, Error *error) {
    DiffRequest request;
    if (payload->length != sizeof request)
        return fail(error, "bad request");
    memcpy(&request, payload->data, sizeof request);
    WorkspaceDiff diff = {.old_room = CHANGES_OLD_MAX,
                          .is_outside = !request.of_workspace,
                          .workdir = request.of_workspace ? workspace_path() : "",
                          .error = error};
    diff.of_root = !*diff.workdir;
    /* Copies must fit into a verifier's sandbox beside the rest, and may not crowd that out. */
    diff.copy_room = smaller(space_left(), request.size_max);
    diff.room = request.size_max - diff.copy_room;
    AUTO_FREE char *path = format_text("/%s", diff.workdir);
    AUTO(diff_file_restore) DiffFile readable = diff_file_stat(AT_FDCWD, path, true);
    AUTO(versions_close) Versions top = versions_open(request.of_workspace);
    diff.lower = top.of[1];
    diff.stream = channel_open_output();
    bool ok = compare_tops(&diff, &top);
    fclose(diff.stream);
    map_free(&diff.linked);
    map_free(&diff.folders);
    return ok;
}

static bool copy_name(void *context, const int parents[3], const char *name, const char *path,
                      int depth);

/* With the folder itself in the place of the upper one, no name counts as unchanged. */
static bool copy_folder(WorkspaceDiff *diff, int now, int old, const char *name, const char *path,
                        int depth) {
    return is_too_deep(path, depth + 1)
               ? omit(diff, path)
               : overlay_diff_visit((int[]){now, old, now}, name, path, depth + 1, copy_name, diff,
                                    diff->error);
}

static bool copy_name(void *context, const int parents[3], const char *name, const char *path,
                      int depth) {
    WorkspaceDiff *diff = context;
    const char *within = path + diff->input_length;
    if (is_cut(diff, path, depth) || (*within && globs_match(&diff->exclude, within + 1)))
        return true;
    AUTO(diff_file_restore) DiffFile now = diff_file_stat(parents[0], name, true);
    DiffFile old = diff_file_stat(parents[1], name, false);
    owners_restore_mode("", path, &old.status, now.status.st_mode);
    bool is_folder = S_ISDIR(now.status.st_mode), was_folder = S_ISDIR(old.status.st_mode);
    bool was_file = old.status.st_mode && !was_folder;
    if (was_folder && !is_folder && !copy_folder(diff, -1, parents[1], name, path, depth))
        return false;
    diff->ignored = is_folder ? was_folder : was_file && same_contents(&now, &old);
    if (was_file && !diff->ignored && !send_old(diff, path, &old, now.status.st_mode))
        return false;
    if (!now.status.st_mode)
        return !old.status.st_mode || send_name(diff, ENTRY_DELETED, path, &old.status, "");
    return is_folder ? send_name(diff, ENTRY_FOLDER, path, &now.status, "") &&
                           copy_folder(diff, parents[0], parents[1], name, path, depth)
                     : send_new(diff, path, &now, &diff->room);
}

static int open_folder(const char *path, uint64_t resolve) {
    return open_resolving(AT_FDCWD, path, O_PATH | O_DIRECTORY, resolve);
}

/* A link on the way to an input, or from it to a folder, is followed. But the trial may have made
 * that link, so then only what its user can read is copied. */
static bool copy_input(WorkspaceDiff *diff, const char *path) {
    bool is_workspace = same_text(path + 1, workspace_path());
    const char *name = is_workspace ? "." : path_name(path);
    AUTO_FREE char *parent = is_workspace ? copy_text(path) : path_parent(path);
    AUTO_CLOSE int now = open_folder(parent, RESOLVE_NO_SYMLINKS);
    AUTO_CLOSE int old = -1;
    if (now < 0 ? errno == ELOOP || errno == ENOTDIR
                : S_ISLNK(diff_file_stat(now, name, false).status.st_mode)) {
        set_file_access(AS_USER);
        close_descriptor(&now);
        if ((now = open_folder(path, RESOLVE_NO_MAGICLINKS)) >= 0)
            name = ".";
        else
            now = open_folder(parent, RESOLVE_NO_MAGICLINKS);
    } else {
        old = start_open_folder(parent);
    }
    return copy_name(diff, (int[]){now, old, now}, name, path + 1, (int)entry_path_depth(path + 1));
}

bool diff_tree_send(const Buffer *payload, Error *error) {
    WorkspaceDiff diff = {.old_room = CHANGES_OLD_MAX, .error = error};
    const char *path = payload->data + sizeof diff.room, *end = payload->data + payload->length;
    if (payload->length <= sizeof diff.room + 1)
        return fail(error, "bad request");
    memcpy(&diff.room, payload->data, sizeof diff.room);
    diff.input_length = strlen(path + 1);
    for (const char *pattern = path; (pattern += strlen(pattern) + 1) < end;)
        strings_add(&diff.exclude, pattern);
    diff.stream = channel_open_output();
    bool ok = copy_input(&diff, path);
    fclose(diff.stream);
    map_free(&diff.linked);
    strings_free(&diff.exclude);
    return ok;
}
