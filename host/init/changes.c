/* Finds what a trial changed in its workspace, at a cost that follows the changes and not the tree.
 *
 * The overlay's upper folder says where to look. It can't say what happened there, since the marks
 * of renamed and replaced folders are not ours to read. So in each folder that it holds, the
 * workspace is compared with the lower tree: a name that is not in the upper folder and has the
 * lower tree's inode is unchanged, with all beneath it. */
#include "init/init.h"

#include "base/files.h"
#include "base/tree.h"
#include "request.h"

#include <dirent.h>
#include <errno.h>

/* Overlay puts the number of a file system into an inode number's top bits. */
#define INODE_MASK (UINT64_MAX >> 8)
/* Larger files wait until the end, so that the limit takes the largest first. */
#define LARGE_FILE (256 * KIB)
#define OLD_FILE_MAX (2 * MIB)

typedef struct {
    char *name;
    uint64_t inode;
} Name;

typedef struct {
    int fd;
    Name *names;
    size_t count, next;
} Listing;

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
    Error *error;
} Search;

/* One name in the workspace as it is now, or as it was. `status.st_mode` is 0 if it is absent. */
typedef struct {
    int folder;
    const char *name;
    struct stat status;
} Side;

static int compare_names(const void *left, const void *right) {
    return strcmp(((const Name *)left)->name, ((const Name *)right)->name);
}

/* A folder that is not there lists as empty. */
static bool listing_open(Listing *listing, int parent, const char *name) {
    *listing = (Listing){.fd = parent < 0 ? -1 : openat(parent, name, FOLDER_FLAGS)};
    if (listing->fd < 0)
        return parent < 0 || errno == ENOENT || errno == ENOTDIR || errno == ELOOP;
    DIR *folder = fdopendir(dup(listing->fd));
    if (!folder)
        return false;
    for (const struct dirent *entry; errno = 0, (entry = readdir(folder));)
        if (!same_text(entry->d_name, ".") && !same_text(entry->d_name, ".."))
            *APPEND(listing->names, listing->count) =
                (Name){copy_text(entry->d_name), entry->d_ino & INODE_MASK};
    bool whole = !errno;
    closedir(folder);
    if (listing->count)
        qsort(listing->names, listing->count, sizeof(Name), compare_names);
    return whole;
}

static const Name *listing_peek(const Listing *listing) {
    return listing->next < listing->count ? &listing->names[listing->next] : NULL;
}

/* Names must be asked for in order. */
static const Name *listing_take(Listing *listing, const char *name) {
    for (const Name *next; (next = listing_peek(listing)) && strcmp(next->name, name) <= 0;) {
        listing->next++;
        if (same_text(next->name, name))
            return next;
    }
    return NULL;
}

static void listing_close(Listing *listing) {
    for (size_t i = 0; i < listing->count; i++)
        free(listing->names[i].name);
    free(listing->names);
    close_descriptor(&listing->fd);
}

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

/* A process that lives on may cut the file short meanwhile. The stream must stay whole. */
static bool send_data(Search *search, const Side *side) {
    static char block[FRAME_DATA_MAX];
    bool link = S_ISLNK(side->status.st_mode);
    AUTO_CLOSE int fd =
        link ? -1 : openat(side->folder, side->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    if (link ? readlinkat(side->folder, side->name, block, PATH_MAX) < 0 : fd < 0)
        return errno == ENOENT || fail_errno(search->error, "%s", search->entry.path);
    tree_write_entry(search->stream, &search->entry);
    for (uint64_t left = search->entry.size, count; left; left -= count) {
        count = smaller(left, sizeof block);
        if (!link && !read_exactly(fd, block, count))
            memset(block, 0, count);
        fwrite(block, count, 1, search->stream);
    }
    return true;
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

static bool same_contents(const Side *now, const Side *old) {
    static char a[FRAME_DATA_MAX], b[FRAME_DATA_MAX];
    if (now->status.st_mode != old->status.st_mode || now->status.st_size != old->status.st_size)
        return false;
    if (S_ISLNK(now->status.st_mode))
        return readlinkat(now->folder, now->name, a, sizeof a) == now->status.st_size &&
               readlinkat(old->folder, old->name, b, sizeof b) == now->status.st_size &&
               memcmp(a, b, (size_t)now->status.st_size) == 0;
    AUTO_CLOSE int now_fd = openat(now->folder, now->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    AUTO_CLOSE int old_fd = openat(old->folder, old->name, O_RDONLY);
    for (uint64_t left = (uint64_t)now->status.st_size, count; left; left -= count) {
        count = smaller(left, sizeof a);
        if (!read_exactly(now_fd, a, count) || !read_exactly(old_fd, b, count) ||
            memcmp(a, b, count) != 0)
            return false;
    }
    return true;
}

/* Sockets and pipes count as absent. What the trial closed to itself is opened; the entry keeps the
 * mode that it had. */
static Side look_at(int folder, const char *name, bool open_up) {
    Side side = {.folder = folder, .name = name};
    mode_t *mode = &side.status.st_mode;
    if (folder == -1 || fstatat(folder, name, &side.status, AT_SYMLINK_NOFOLLOW) < 0 ||
        !(S_ISDIR(*mode) || S_ISREG(*mode) || S_ISLNK(*mode)))
        *mode = 0;
    mode_t needed = S_ISDIR(*mode) ? 0500 : S_ISREG(*mode) ? 0400 : 0;
    if (open_up && (*mode & needed) != needed &&
        fchmodat(folder, name, (*mode & 07777) | needed, 0) < 0)
        *mode = 0;
    return side;
}

static bool compare_folders(Search *search, const int parents[3], const char *name,
                            const char *path, int depth);

static bool compare_name(Search *search, const int parents[3], const char *name, const char *path,
                         int depth) {
    Side now = look_at(parents[0], name, true), old = look_at(parents[1], name, false);
    mode_t now_mode = now.status.st_mode, old_mode = old.status.st_mode;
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

/* `parents` are the folders that hold `name` in the workspace, the lower tree and the upper one. */
static bool compare_folders(Search *search, const int parents[3], const char *name,
                            const char *path, int depth) {
    if (depth > TREE_DEPTH_MAX || strlen(path) + NAME_MAX + 2 > PATH_MAX)
        return omit(search, path);
    AUTO(listing_close) Listing now = {.fd = -1};
    AUTO(listing_close) Listing old = {.fd = -1};
    AUTO(listing_close) Listing upper = {.fd = -1};
    if (!listing_open(&now, parents[0], name) || !listing_open(&old, parents[1], name) ||
        !listing_open(&upper, parents[2], name))
        return fail_errno(search->error, "can't list %s", *path ? path : "the workspace");
    for (const Name *a, *b; a = listing_peek(&now), b = listing_peek(&old), a || b;) {
        const char *next = !b || (a && strcmp(a->name, b->name) < 0) ? a->name : b->name;
        a = listing_take(&now, next);
        b = listing_take(&old, next);
        if (!listing_take(&upper, next) && a && b && a->inode == b->inode)
            continue;
        AUTO_FREE char *child = path_join(path, next);
        if (!compare_name(search, (int[]){now.fd, old.fd, upper.fd}, next, child, depth))
            return false;
    }
    return true;
}

static int compare_sizes(const void *left, const void *right) {
    off_t a = ((const LargeFile *)left)->status.st_size,
          b = ((const LargeFile *)right)->status.st_size;
    return (a > b) - (a < b);
}

static bool send_large_files(Search *search, int workspace, bool sound) {
    if (search->large_count)
        qsort(search->large, search->large_count, sizeof(LargeFile), compare_sizes);
    for (size_t i = 0; i < search->large_count; i++) {
        LargeFile *file = &search->large[i];
        sound = sound && send_new(search, file->path, &(Side){workspace, file->path, file->status});
        free(file->path);
    }
    free(search->large);
    return sound;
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
    bool sound =
        compare_folders(&search, (int[]){workspace, INIT_LOWER_FD, INIT_UPPER_FD}, ".", "", 0);
    sound = send_large_files(&search, workspace, sound);
    fclose(search.stream);
    if (sound)
        channel_send(FRAME_DONE, NULL, 0);
    return sound;
}
