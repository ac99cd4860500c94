/* Gives a fork its original's files (fork_stream.h). The stream may be hostile, but no process runs
 * here yet. A folder of the layers that the original has moved is moved here too, so that it takes
 * no room and shows in a diff as it does there. */
#include "sandbox/init/fork_stream.h"

#include <inttypes.h>
#include <sys/xattr.h>

/* Where a folder waits between its two names, so that folders may trade places. */
#define WAITING_PREFIX ".trialbox-moved-"

typedef struct {
    int socket;   /* a socket */
    FILE *stream; /* from that */
    int file;     /* what came with the last message, or -1 */
    int root, waiting_room;
    Strings waiting;
    /* Folders whose modes would bar a later hard link. */
    struct Barred {
        int fd;
        mode_t mode;
    } *barred;
    size_t barred_count;
    Error *error;
} Applying;

typedef struct {
    Record record;
    char name[PATH_MAX];
    Buffer attributes;
} Item;

static void item_free(Item *item) {
    buffer_free(&item->attributes);
}

static ssize_t read_message(void *cookie, char *data, size_t room) {
    Applying *applying = cookie;
    fork_tell_host();
    close_descriptor(&applying->file);
    return descriptor_receive_with(applying->socket, data, room, &applying->file);
}

static bool fail_as_damaged(Applying *applying) {
    return fail(applying->error, "a stream of files is damaged");
}

static bool read_item(Applying *applying, Item *item) {
    Record *record = &item->record;
    if (fread(record, sizeof *record, 1, applying->stream) != 1 ||
        !tree_read_text(applying->stream, record->name_length, item->name, sizeof item->name, true,
                        applying->error) ||
        record->attributes_length > ATTRIBUTES_MAX)
        return fail_as_damaged(applying);
    size_t length = record->attributes_length;
    buffer_resize(&item->attributes, 0);
    if (fread(buffer_reserve(&item->attributes, length), 1, length, applying->stream) != length)
        return fail_as_damaged(applying);
    buffer_resize(&item->attributes, length);
    return true;
}

/* Without root, init can change only its own files. Nor can the original have changed others, but
 * for the time of a folder such as /tmp. */
static bool done_or_not_ours(int result) {
    return result == 0 || (errno == EPERM && getuid() != 0);
}

static bool make_writable(int folder, const char *name) {
    DiffFile file = diff_file_stat(folder, name, false);
    mode_t mode = file.status.st_mode;
    return getuid() == 0 || !mode || S_ISLNK(mode) || (mode & 0700) == 0700 ||
           fchmodat(folder, name, (mode & 07777) | 0700, 0) == 0;
}

/* Those of a security module are not the sandbox's to set. */
static bool set_attributes(int folder, const char *name, const Buffer *attributes) {
    make_writable(folder, name);
    AUTO_CLOSE int fd = openat(folder, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    uint32_t size;
    for (size_t at = 0; at < attributes->length; at += size) {
        const char *key = attributes->data + at;
        at += strlen(key) + 1 + sizeof size;
        errno = EINVAL;
        if (at > attributes->length)
            return false;
        memcpy(&size, attributes->data + at - sizeof size, sizeof size);
        if (size > attributes->length - at ||
            (fsetxattr(fd, key, attributes->data + at, size, 0) < 0 && starts_with(key, "user.")))
            return false;
    }
    return true;
}

/* In this order, since a new owner clears set-id bits and capabilities. Sets errno. */
static bool set_owner_and_mode(int folder, const char *name, const Item *item, mode_t mode) {
    const Record *record = &item->record;
    struct stat status;
    if (fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return false;
    bool has_owner = status.st_uid == record->uid && status.st_gid == record->gid;
    bool has_mode = has_owner && !item->attributes.length && status.st_mode == mode;
    return (has_owner || done_or_not_ours(fchownat(folder, name, record->uid, record->gid,
                                                   AT_SYMLINK_NOFOLLOW))) &&
           (!item->attributes.length || set_attributes(folder, name, &item->attributes)) &&
           (has_mode || S_ISLNK(status.st_mode) ||
            done_or_not_ours(fchmodat(folder, name, mode & 07777, 0)));
}

static bool settle(int folder, const char *name, const Item *item, mode_t mode) {
    return set_owner_and_mode(folder, name, item, mode) &&
           done_or_not_ours(utimensat(folder, name, item->record.times, AT_SYMLINK_NOFOLLOW));
}

static char *waiting_name(uint64_t identity) {
    return format_text(WAITING_PREFIX "%" PRIu64, identity);
}

static bool move_away(Applying *applying, const Item *item) {
    if (!entry_path_is_valid(item->name))
        return fail_as_damaged(applying);
    if (applying->waiting_room < 0)
        applying->waiting_room = open(access("/", W_OK) == 0 ? "/" : "/tmp", FOLDER_FLAGS);
    AUTO_FREE char *above = path_parent(item->name);
    AUTO_CLOSE int parent = open_beneath(applying->root, above, O_PATH | O_DIRECTORY);
    strings_take(&applying->waiting, waiting_name(item->record.identity));
    make_writable(parent, ".");
    make_writable(parent, path_name(item->name));
    return renameat2(parent, path_name(item->name), applying->waiting_room,
                     applying->waiting.items[applying->waiting.count - 1], RENAME_NOREPLACE) == 0 ||
           fail_errno(applying->error, "can't move /%s", item->name);
}

/* A write clears set-id bits and capabilities, so such a file is filled first. Sets errno. */
static bool write_file(Applying *applying, int folder, const Item *item) {
    const Record *record = &item->record;
    errno = EINVAL;
    if (fgetc(applying->stream) == EOF || applying->file < 0)
        return false;
    FileCopy copy = {
        .from = applying->file,
        .to = openat(folder, item->name, O_WRONLY | O_CREAT | O_EXCL, record->mode & 0777),
        .size = record->size,
        .times = {record->times[0], record->times[1]}};
    if (copy.to < 0)
        return false;
    applying->file = -1;
    if (record->mode & SET_ID || item->attributes.length)
        return fork_data_copy(copy) && settle(folder, item->name, item, record->mode);
    return set_owner_and_mode(folder, item->name, item, record->mode) && fork_data_copy_soon(copy);
}

/* Sets errno. */
static bool make_file(Applying *applying, int folder, const Item *item) {
    static char target[PATH_MAX];
    RecordKind kind = item->record.kind;
    if (kind == RECORD_PIPE)
        return mkfifoat(folder, item->name, 0600) == 0;
    errno = EINVAL;
    if ((kind != RECORD_LINK && kind != RECORD_HARD_LINK) ||
        !tree_read_text(applying->stream, item->record.size, target, sizeof target, true, IGNORED))
        return false;
    if (kind == RECORD_LINK)
        return symlinkat(target, folder, item->name) == 0;
    AUTO_FREE char *above = path_parent(target + (*target == '/'));
    AUTO_CLOSE int from = open_beneath(applying->root, above, O_PATH | O_DIRECTORY);
    return linkat(from, path_name(target), folder, item->name, 0) == 0;
}

static bool fill_folder(Applying *applying, int folder, const Item *own, int depth);

static bool apply_folder(Applying *applying, int above, const Item *item, int depth) {
    DiffFile there = diff_file_stat(above, item->name, false);
    uint64_t identity = item->record.identity;
    if (depth > TREE_DEPTH_MAX)
        return fail_as_damaged(applying);
    if (!S_ISDIR(there.status.st_mode) || folder_identity(&there.status) != identity) {
        AUTO_FREE char *waiting = waiting_name(identity);
        if (identity && !strings_contain(&applying->waiting, waiting))
            return fail_code(applying->error, EAGAIN, "it was moved during the copy");
        if (!remove_tree(above, item->name, applying->error))
            return false;
        if (identity ? renameat(applying->waiting_room, waiting, above, item->name) < 0
                     : mkdirat(above, item->name, 0700) < 0)
            return fail_errno(applying->error, "can't make it");
    }
    make_writable(above, item->name);
    AUTO_CLOSE int folder = openat(above, item->name, FOLDER_FLAGS);
    return fill_folder(applying, folder, item, depth);
}

static bool apply_item(Applying *applying, int folder, const Item *item, bool is_there, int depth) {
    RecordKind kind = item->record.kind;
    if (!*item->name || strchr(item->name, '/') || same_text(item->name, ".") ||
        same_text(item->name, ".."))
        return fail_as_damaged(applying);
    if (kind == RECORD_UNTOUCHED)
        return true;
    if (kind == RECORD_FOLDER)
        return apply_folder(applying, folder, item, depth + 1);
    if (is_there && kind != RECORD_SAME_DATA && !remove_tree(folder, item->name, applying->error))
        return false;
    if (kind == RECORD_FILE)
        return write_file(applying, folder, item) || fail_errno(applying->error, "can't make it");
    return ((kind == RECORD_SAME_DATA || make_file(applying, folder, item)) &&
            (kind == RECORD_HARD_LINK || settle(folder, item->name, item, item->record.mode))) ||
           fail_errno(applying->error, "can't make it");
}

static bool fill_folder(Applying *applying, int folder, const Item *own, int depth) {
    AUTO_STRINGS names = {};
    AUTO(item_free) Item item = {};
    if (!folder_list(folder, &names, applying->error))
        return false;
    for (size_t next = 0;;) {
        if (!read_item(applying, &item))
            return false;
        bool is_end = item.record.kind == RECORD_END;
        for (; next < names.count && (is_end || strcmp(names.items[next], item.name) <= 0); next++)
            if (!same_text(names.items[next], item.name) &&
                !starts_with(names.items[next], WAITING_PREFIX) &&
                !remove_tree(folder, names.items[next], applying->error))
                return false;
        if (is_end)
            break;
        bool is_there = next && same_text(names.items[next - 1], item.name);
        if (!apply_item(applying, folder, &item, is_there, depth))
            return fail_within(applying->error, "%s", item.name);
    }
    mode_t mode = own->record.mode;
    if (getuid() != 0 && !(mode & S_IXUSR)) {
        *APPEND(applying->barred, applying->barred_count) = (struct Barred){dup(folder), mode};
        mode |= S_IXUSR;
    }
    return settle(folder, ".", own, mode) || fail_errno(applying->error, "can't set its mode");
}

static bool apply_all(Applying *applying) {
    AUTO(item_free) Item item = {};
    while (read_item(applying, &item)) {
        if (item.record.kind == RECORD_END)
            return true;
        if (item.record.kind == RECORD_MOVED) {
            if (!move_away(applying, &item))
                return false;
            continue;
        }
        if (item.record.kind != RECORD_FOLDER || *item.name != '/')
            return fail_as_damaged(applying);
        AUTO_CLOSE int top =
            open_beneath(applying->root, item.name[1] ? item.name + 1 : ".", FOLDER_FLAGS);
        if (!fill_folder(applying, top, &item, 0))
            return fail_within(applying->error, "%s", item.name);
    }
    return false;
}

bool fork_apply(const Buffer *, Error *error) {
    static char buffer[MESSAGE_MAX];
    AUTO_CLOSE int socket = channel_receive_descriptor();
    Applying applying = {.socket = socket, .file = -1, .waiting_room = -1, .error = error};
    AUTO_FCLOSE FILE *stream = applying.stream =
        fopencookie(&applying, "r", (cookie_io_functions_t){.read = read_message});
    if (!stream)
        return fail_errno(error, "can't receive files");
    setvbuf(stream, buffer, _IOFBF, sizeof buffer);
    /* Most files are the user's, and so get their owner as they are made. */
    set_file_access(AS_USER_WITH_CAPABILITIES);
    AUTO_CLOSE int root = applying.root = open("/", O_PATH | O_DIRECTORY);
    fork_data_begin();
    bool ok = apply_all(&applying);
    if (!fork_data_end() && ok)
        ok = fail_errno(error, "can't write a file");
    for (size_t i = 0; i < applying.barred_count; i++) {
        ok = ok &&
             (done_or_not_ours(fchmod(applying.barred[i].fd, applying.barred[i].mode & 07777)) ||
              fail_errno(error, "can't set a folder's mode"));
        close_descriptor(&applying.barred[i].fd);
    }
    /* The original has deleted these since it began to send. */
    for (size_t i = 0; ok && i < applying.waiting.count; i++)
        ok = remove_tree(applying.waiting_room, applying.waiting.items[i], error);
    free(applying.barred);
    strings_free(&applying.waiting);
    close_descriptor(&applying.waiting_room);
    close_descriptor(&applying.file);
    return ok;
}
