/* Sends a sandbox's files for its fork (fork_stream.h). Only what the overlay's upper folder has
 * can have changed, so only that is looked at: once for moved folders, and once more for all. */
#include "sandbox/init/fork_stream.h"
#include "util/map.h"

#include <linux/limits.h>
#include <sys/file.h>
#include <sys/xattr.h>

/* The kernel limits a user's descriptors in flight, and tells nobody when there is room again. */
#define RETRY_PAUSE 10

typedef struct {
    int socket;       /* a socket, or -1 once a write to it has failed */
    FILE *stream;     /* to that */
    int file;         /* what goes with the next message, or -1 */
    bool seeks_moves; /* in the first pass */
    Map moves;        /* the path of a moved folder at the start, to its identity */
    Map origins;      /* the identity of each folder that may have moved, to that path */
    Map linked;       /* the inode of a file with several names, to the first that was sent */
    int lock;
    Error *error;
} Sending;

typedef struct {
    int now, upper, start; /* the last is -1 for a new folder */
    const char *path;
    const char *origin; /* its path at the start, without the first slash; or nullptr */
    int depth;
} Folder;

/* After a failure the stream ends, and it is for the fork to say that it is not whole. */
static ssize_t send_messages(void *cookie, const char *data, size_t length) {
    Sending *sending = cookie;
    for (size_t sent = 0, count; sent < length && sending->socket >= 0;) {
        count = smaller(length - sent, MESSAGE_MAX);
        if (descriptor_send(sending->socket, data + sent, count, sending->file))
            sent += count;
        else if (errno != ETOOMANYREFS ||
                 poll(&(struct pollfd){sending->socket, 0, 0}, 1, RETRY_PAUSE))
            close_descriptor(&sending->socket);
    }
    return (ssize_t)length;
}

static void read_attributes(int fd, Buffer *attributes) {
    static char names[XATTR_LIST_MAX], value[XATTR_SIZE_MAX];
    ssize_t length = fd < 0 ? 0 : flistxattr(fd, names, sizeof names);
    for (ssize_t at = 0; at < length; at += (ssize_t)strlen(names + at) + 1) {
        ssize_t size = fgetxattr(fd, names + at, value, sizeof value);
        if (size < 0)
            continue;
        buffer_add(attributes, names + at, strlen(names + at) + 1);
        buffer_add(attributes, &(uint32_t){(uint32_t)size}, sizeof(uint32_t));
        buffer_add(attributes, value, (size_t)size);
    }
}

/* `fd` is the open file, or -1. `text` is what follows the record of a link, or nullptr. */
static bool send_record(Sending *sending, RecordKind kind, const char *name,
                        const struct stat *status, int fd, const char *text) {
    AUTO_BUFFER attributes = {};
    read_attributes(fd, &attributes);
    Record record = {.kind = kind,
                     .name_length = (uint32_t)strlen(name),
                     .attributes_length = (uint32_t)attributes.length,
                     .mode = status->st_mode,
                     .uid = status->st_uid,
                     .gid = status->st_gid,
                     .size = text ? strlen(text) : (uint64_t)status->st_size,
                     .identity = folder_identity(status),
                     .times = {status->st_atim, status->st_mtim}};
    fwrite(&record, sizeof record, 1, sending->stream);
    fputs(name, sending->stream);
    fwrite(buffer_text(&attributes), 1, attributes.length, sending->stream);
    fputs(text ? text : "", sending->stream);
    return true;
}

static bool send_name(Sending *sending, RecordKind kind, const char *name) {
    return sending->seeks_moves || send_record(sending, kind, name, &(struct stat){}, -1, nullptr);
}

/* A running process may remove or replace a name at any time. It then counts as deleted. */
static bool pass_over_if_gone(Sending *sending, const char *path) {
    return errno == ENOENT || errno == ENOTDIR || errno == ELOOP ||
           fail_errno(sending->error, "%s", path);
}

/* A Visitor of the layers. No folder has left one that is still in its place and untouched. */
static bool note_origin(WalkEntry *visit, void *origins, Error *) {
    if (visit->entry.kind != ENTRY_FOLDER)
        return true;
    const char *inside = path_within(visit->entry.path, LAYER_TREE);
    AUTO_FREE char *origin =
        inside ? path_join(workspace_path(), inside) : copy_text(visit->entry.path);
    AUTO_FREE char *path = path_join("/", origin);
    uint64_t identity = visit->status.st_ino & INODE_MASK;
    DiffFile now = diff_file_stat(AT_FDCWD, path, false);
    bool is_mount = diff_file_is_mount(&now);
    visit->skip = is_mount || (folder_identity(&now.status) == identity &&
                               !diff_file_stat(INIT_UPPER_FD, origin, false).status.st_mode);
    if (!is_mount)
        map_set_once(origins, &identity, sizeof identity, origin);
    return true;
}

/* `origin` comes as the path that the folder would have had if it had not been moved. */
static bool find_origin(Sending *sending, const char *path, uint64_t identity, char **origin) {
    AUTO_CLOSE int start = *origin ? start_open_folder(*origin) : -1;
    struct stat status = {};
    if (identity == (start >= 0 && fstat(start, &status) == 0 ? status.st_ino & INODE_MASK : 0))
        return true;
    free(*origin);
    *origin = nullptr;
    if (!identity)
        return true;
    if (!sending->origins.count)
        tree_walk_in_mode(WALK_READABLE, INIT_LOWER_FD, ".", "", note_origin, &sending->origins,
                          IGNORED);
    const char *found = map_lookup(&sending->origins, &identity, sizeof identity);
    if (!found)
        return fail(sending->error, "%s: can't find where this folder was moved from", path);
    *origin = copy_text(found);
    map_put(&sending->moves, found, strlen(found), &identity, sizeof identity);
    return true;
}

static void pass_file(Sending *sending, int fd) {
    fputc(0, sending->stream);
    sending->file = fd;
    fflush(sending->stream);
    sending->file = -1;
}

/* The files of an image that have other owners are in the upper folder from the start. */
static bool has_data_of_start(const Folder *folder, const DiffFile *now) {
    DiffFile old = diff_file_stat(folder->start, now->name, false);
    return old.status.st_mode && same_time(now, &old) && same_contents(now, &old);
}

static bool send_file(Sending *sending, const Folder *folder, const char *path,
                      const DiffFile *now) {
    static char target[PATH_MAX];
    const struct stat *status = &now->status;
    struct stat upper;
    if (fstatat(folder->upper, now->name, &upper, AT_SYMLINK_NOFOLLOW) < 0)
        return pass_over_if_gone(sending, path);
    AUTO_CLOSE int fd = S_ISREG(status->st_mode)
                            ? openat(now->folder, now->name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK)
                            : -1;
    ssize_t length = S_ISLNK(status->st_mode)
                         ? readlinkat(now->folder, now->name, target, sizeof target - 1)
                         : 0;
    if (length < 0 || (S_ISREG(status->st_mode) && fd < 0))
        return pass_over_if_gone(sending, path);
    target[length] = '\0';
    uint64_t inode[] = {upper.st_dev, upper.st_ino};
    const char *first =
        upper.st_nlink > 1 ? map_set_once(&sending->linked, inode, sizeof inode, path) : nullptr;
    if (first)
        return send_record(sending, RECORD_HARD_LINK, now->name, status, -1, first);
    if (fd < 0)
        return send_record(sending, length ? RECORD_LINK : RECORD_PIPE, now->name, status, -1,
                           target);
    if (upper.st_nlink == 1 && has_data_of_start(folder, now))
        return send_record(sending, RECORD_SAME_DATA, now->name, status, fd, nullptr);
    send_record(sending, RECORD_FILE, now->name, status, fd, nullptr);
    pass_file(sending, fd);
    return true;
}

static bool send_folder(Sending *sending, const Folder *folder, const char *name,
                        const struct stat *status);

static bool send_subfolder(Sending *sending, const Folder *above, const char *path,
                           const DiffFile *now) {
    if (is_too_deep(path, above->depth + 1))
        return fail(sending->error, "%.100s…: more than %d folders deep, or too long", path,
                    TREE_DEPTH_MAX);
    AUTO_FREE char *origin = above->origin ? path_join(above->origin, now->name) : nullptr;
    if (!find_origin(sending, path, folder_identity(&now->status), &origin))
        return false;
    AUTO_CLOSE int fd = openat(above->now, now->name, FOLDER_FLAGS);
    AUTO_CLOSE int upper = fd < 0 ? -1 : openat(above->upper, now->name, FOLDER_FLAGS);
    if (upper < 0)
        return pass_over_if_gone(sending, path);
    AUTO_CLOSE int start = origin && !sending->seeks_moves ? start_open_folder(origin) : -1;
    Folder folder = {fd, upper, start, path, origin, above->depth + 1};
    return send_folder(sending, &folder, now->name, &now->status);
}

/* Sockets are left out, as nothing would listen on them. */
static bool send_changed(Sending *sending, const Folder *folder, const char *name) {
    AUTO_FREE char *path = path_join(folder->path, name);
    AUTO(diff_file_restore) DiffFile now = {.folder = folder->now, .name = name};
    if (fstatat(folder->now, name, &now.status, AT_SYMLINK_NOFOLLOW) < 0)
        return pass_over_if_gone(sending, path);
    mode_t mode = now.status.st_mode, needed = S_ISDIR(mode) ? 0500 : S_ISREG(mode) ? 0400 : 0;
    if (diff_file_is_mount(&now))
        return send_name(sending, RECORD_UNTOUCHED, name);
    if (!S_ISDIR(mode) && (sending->seeks_moves || !(needed || S_ISLNK(mode) || S_ISFIFO(mode))))
        return true;
    /* Its mode is changed for a while, which another copy of this sandbox must not see. */
    if ((mode & needed) != needed && getuid() != 0) {
        flock(sending->lock, LOCK_EX);
        now = diff_file_stat(folder->now, name, true);
        if (!now.status.st_mode)
            return pass_over_if_gone(sending, path);
    }
    return S_ISDIR(now.status.st_mode) ? send_subfolder(sending, folder, path, &now)
                                       : send_file(sending, folder, path, &now);
}

/* On ext4 and tmpfs, each subfolder's ".." is one more link to its parent. */
static bool has_no_subfolder(int upper) {
    struct stat status;
    return fstat(upper, &status) == 0 && status.st_nlink == 2;
}

static bool send_folder(Sending *sending, const Folder *folder, const char *name,
                        const struct stat *status) {
    AUTO_STRINGS names = {};
    AUTO_STRINGS changed = {};
    if (sending->seeks_moves && has_no_subfolder(folder->upper))
        return true;
    if (!folder_list(folder->upper, &changed, sending->error) ||
        !folder_list(sending->seeks_moves ? folder->upper : folder->now, &names, sending->error))
        return sending->error->code == ENOENT || fail_within(sending->error, "%s", folder->path);
    if (!sending->seeks_moves)
        send_record(sending, RECORD_FOLDER, name, status, folder->now, nullptr);
    for (size_t i = 0, next = 0; i < names.count; i++) {
        while (next < changed.count && strcmp(changed.items[next], names.items[i]) < 0)
            next++;
        if (next == changed.count || !same_text(changed.items[next], names.items[i]))
            send_name(sending, RECORD_UNTOUCHED, names.items[i]);
        else if (!send_changed(sending, folder, names.items[i]))
            return false;
    }
    return send_name(sending, RECORD_END, "");
}

/* In a file system other than the overlay, every name counts as changed. */
static bool send_tree(Sending *sending, const char *path) {
    bool is_root = same_text(path, "/");
    AUTO_CLOSE int now = open(path, FOLDER_FLAGS);
    struct stat status;
    if (now < 0 || fstat(now, &status) < 0)
        return fail_errno(sending->error, "%s", path);
    AUTO_CLOSE int start = is_root ? start_open_folder("") : -1;
    Folder top = {now, is_root ? INIT_UPPER_FD : now, start, path, is_root ? "" : nullptr, 0};
    return send_folder(sending, &top, path, &status);
}

static bool send_moves(Sending *sending) {
    sending->seeks_moves = true;
    if (!send_tree(sending, "/"))
        return false;
    sending->seeks_moves = false;
    AUTO_FREE size_t *order = map_sorted(&sending->moves);
    for (size_t i = sending->moves.count; i-- > 0;) {
        const uint64_t *identity = sending->moves.entries[order[i]].value;
        send_record(sending, RECORD_MOVED, map_key(&sending->moves, order[i]),
                    &(struct stat){.st_mode = S_IFDIR, .st_ino = *identity | ~INODE_MASK}, -1,
                    nullptr);
    }
    return true;
}

bool fork_send(const Buffer *, Error *error) {
    static char buffer[MESSAGE_MAX];
    int socket = channel_receive_descriptor();
    AUTO_CLOSE int lock = openat(INIT_UPPER_FD, ".", FOLDER_FLAGS);
    Sending sending = {.socket = socket, .file = -1, .lock = lock, .error = error};
    sending.stream = fopencookie(&sending, "w", (cookie_io_functions_t){.write = send_messages});
    if (!sending.stream)
        channel_give_up();
    setvbuf(sending.stream, buffer, _IOFBF, sizeof buffer);
    flock(lock, LOCK_SH);
    bool ok = send_moves(&sending) && send_tree(&sending, "/") && send_tree(&sending, "/dev/shm") &&
              send_name(&sending, RECORD_END, "");
    fclose(sending.stream);
    close_descriptor(&sending.socket);
    map_free(&sending.moves);
    map_free(&sending.origins);
    map_free(&sending.linked);
    return ok;
}
