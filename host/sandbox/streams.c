/* Files and trees of any size, piece by piece: into a sandbox, out of it, and to its fork. */
#include "sandbox/internal.h"
#include "util/files.h"

#include <sys/socket.h>
#include <time.h>

bool sandbox_read_to(Sandbox *sandbox, const char *path, DataSink sink, void *context,
                     Error *error) {
    transfer_queue(sandbox, FRAME_READ, &(uint64_t){UINT64_MAX}, sizeof(uint64_t), path);
    return transfer_await(sandbox, UINT64_MAX, sink, context, error);
}

/* Init's data, behind a FILE. */
typedef struct {
    Sandbox *sandbox;
    Frame rest;
    int state; /* as transfer_next left it */
    Error error;
} Download;

static ssize_t download(void *cookie, char *data, size_t room) {
    Download *from = cookie;
    if (!from->rest.length && from->state > 0)
        from->state = transfer_next(from->sandbox, &from->rest, &from->error);
    if (from->state <= 0)
        return from->state;
    size_t count = smaller(room, from->rest.length);
    memcpy(data, from->rest.data, count);
    from->rest.data += count;
    from->rest.length -= count;
    return (ssize_t)count;
}

static bool pass_on_tree(FILE *stream, EntrySink on_entry, DataSink on_data, void *context,
                         Error *error) {
    AUTO_FREE char *block = reallocate(nullptr, FRAME_DATA_MAX);
    Entry entry;
    bool is_first = true;
    for (int state; (state = tree_read_entry(stream, &entry, error)); is_first = false) {
        const char *inside = state > 0 ? path_within(entry.path, TREE_TOP) : nullptr;
        if (!inside || is_first != !*inside ||
            (entry.kind != ENTRY_FOLDER && entry.kind != ENTRY_FILE && entry.kind != ENTRY_LINK))
            return fail(error, "a stream of files is damaged");
        memmove(entry.path, inside, strlen(inside) + 1);
        bool is_link = entry.kind == ENTRY_LINK;
        if ((is_link && !tree_read_text(stream, entry.size, block, PATH_MAX, true, error)) ||
            !on_entry(context, &entry, is_link ? block : nullptr, error))
            return false;
        for (uint64_t left = is_link ? 0 : entry.size, count; left; left -= count) {
            count = smaller(left, FRAME_DATA_MAX);
            if (fread(block, count, 1, stream) != 1)
                return fail(error, "a file ends early");
            if (!on_data(context, block, count, error))
                return false;
        }
    }
    return !is_first || fail_code(error, ENOENT, "it was removed during the copy");
}

bool sandbox_read_tree(Sandbox *sandbox, const char *path, EntrySink on_entry, DataSink on_data,
                       void *context, Error *error) {
    Download from = {.sandbox = sandbox, .state = 1};
    AUTO_FCLOSE FILE *stream = fopencookie(&from, "r", (cookie_io_functions_t){.read = download});
    if (!stream)
        return fail_errno(error, "can't receive files");
    transfer_queue(sandbox, FRAME_READ_TREE, nullptr, 0, path);
    bool ok = pass_on_tree(stream, on_entry, on_data, context, error);
    if (from.state < 0)
        *error = from.error;
    sandbox->lost |= from.state > 0;
    return ok;
}

void sandbox_write_begin(Sandbox *sandbox, const char *path) {
    transfer_queue(sandbox, FRAME_WRITE, nullptr, 0, path);
    sandbox->upload = (struct Upload){};
}

void sandbox_write_tree_begin(Sandbox *sandbox, const char *path) {
    transfer_queue(sandbox, FRAME_WRITE_TREE, nullptr, 0, path);
    sandbox->upload = (struct Upload){.is_tree = true};
}

static const char *find_mistake(const struct Upload *upload, const Entry *entry,
                                const char *target) {
    if (upload->owed)
        return "the file before it has less data than its size";
    if (upload->has_top == !*entry->path)
        return "the first entry, and no other, must have the path \"\"";
    if (upload->has_top && !upload->is_folder)
        return "the first entry is not a folder";
    if (entry->kind == ENTRY_LINK)
        return target && *target && strlen(target) < PATH_MAX ? nullptr : "a link needs a target";
    if (entry->kind == ENTRY_FILE)
        return entry->size <= INT64_MAX / 2 ? nullptr : "it is too large";
    return entry->kind == ENTRY_FOLDER ? nullptr : "it is no file, folder or link";
}

bool sandbox_write_entry(Sandbox *sandbox, const Entry *entry, const char *target, Error *error) {
    struct Upload *upload = &sandbox->upload;
    AUTO_FREE char *path = format_text(TREE_TOP "%s%s", *entry->path ? "/" : "", entry->path);
    const char *mistake = entry_path_is_valid(path)
                              ? find_mistake(upload, entry, target)
                              : "its path must be relative, with no \".\" or \"..\", and not huge";
    if (mistake)
        return fail_code(error, EINVAL, "the entry \"%.200s\": %s", entry->path, mistake);
    struct stat status = {.st_mode = entry->mode};
    clock_gettime(CLOCK_REALTIME, &status.st_mtim);
    Entry sent;
    entry_describe(&sent, entry->kind, path, &status);
    target = entry->kind == ENTRY_LINK ? target : "";
    upload->owed = entry->kind == ENTRY_FILE ? entry->size : 0;
    upload->is_folder |= entry->kind == ENTRY_FOLDER;
    upload->has_top = true;
    sent.size = upload->owed + strlen(target);
    sent.time = entry->time ? entry->time : sent.time;

    AUTO_FREE char *bytes = nullptr;
    size_t length = 0;
    FILE *stream = open_memstream(&bytes, &length);
    if (!stream)
        return fail_errno(error, "can't send files");
    tree_write_entry(stream, &sent);
    fputs(target, stream);
    close_file(&stream);
    return transfer_send(sandbox, bytes, length, error);
}

bool sandbox_write_data(Sandbox *sandbox, const char *data, size_t length, Error *error) {
    struct Upload *upload = &sandbox->upload;
    if (upload->is_tree && length > upload->owed)
        return fail_code(error, EINVAL, "there is more data than the last entry's size");
    upload->owed -= upload->is_tree ? length : 0;
    return transfer_send(sandbox, data, length, error);
}

bool sandbox_write_end(Sandbox *sandbox, Error *error) {
    const struct Upload *upload = &sandbox->upload;
    bool written = transfer_end(sandbox, error);
    if (upload->owed)
        return fail_code(error, EINVAL, "the last file has less data than its size");
    return upload->is_tree && !upload->has_top ? fail_code(error, EINVAL, "there is no entry")
                                               : written;
}

static bool pass_over(void *, const char *, size_t, Error *) {
    return true;
}

/* Gives the two requests the ends of one socket, and keeps neither. */
static bool join(Sandbox *source, Sandbox *copy, Error *error) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "can't make a socket");
    AUTO_CLOSE int receiving = ends[0];
    AUTO_CLOSE int sending = ends[1];
    frame_queue(source, FRAME_FORK_SEND, nullptr, 0);
    frame_queue(copy, FRAME_FORK_APPLY, nullptr, 0);
    return frame_send_descriptor(source, sending, error) &&
           frame_send_descriptor(copy, receiving, error);
}

/* Why the source has failed explains why the fork has. It ends once the fork no longer reads. */
static bool await_both(Sandbox *source, Sandbox *copy, Error *error) {
    bool applied = transfer_await(copy, UINT64_MAX, pass_over, nullptr, error);
    return !sandbox_is_lost(copy) && transfer_await(source, 0, nullptr, nullptr, error) && applied;
}

/* The files pass from one init to the other. The fork's reads them within its own sandbox. */
bool sandbox_copy_changes(Sandbox *from, Sandbox *to, Error *error) {
    AUTO_SANDBOX *source = sandbox_open_channel(from, error);
    AUTO_SANDBOX *copy = source ? sandbox_open_channel(to, error) : nullptr;
    if (!copy)
        return false;
    log_step("%s: copying all changes to %s", source->name, copy->name);
    return (join(source, copy, error) && await_both(source, copy, error)) ||
           fail_within(error, "can't copy the sandbox's files");
}
