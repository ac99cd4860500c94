/* Requests to init that are not commands. */
#include "sandbox/internal.h"
#include "util/blocking.h"

/* A renamed folder takes no scratch, but is sent whole. */
#define RENAMED_MAX (64 * GIB)

int transfer_next(Sandbox *sandbox, Frame *frame, Error *error) {
    int state;
    for (uint64_t deadline = clock_now() + REQUEST_TIMEOUT;
         !(state = frame_next(sandbox, frame, error));)
        if (clock_now() >= deadline ? !frame_lose(sandbox, "the sandbox no longer answers", error)
                                    : !frame_exchange(sandbox, nullptr, 0, deadline, error))
            return -1;
    if (state < 0 || frame->kind == FRAME_DONE)
        return state < 0 ? -1 : 0;
    if (frame->kind == FRAME_DATA && frame->length)
        return 1;
    frame_lose(sandbox, "the sandbox's init broke the protocol", error);
    return -1;
}

bool transfer_await(Sandbox *sandbox, uint64_t size_max, DataSink sink, void *context,
                    Error *error) {
    Frame frame;
    int state;
    while ((state = transfer_next(sandbox, &frame, error)) > 0) {
        if (frame.length > size_max || !sink)
            return frame_lose(sandbox, "the sandbox's init broke the protocol", error);
        size_max -= frame.length;
        if (!sink(context, frame.data, frame.length, error)) {
            sandbox->lost = true;
            return false;
        }
    }
    return state == 0;
}

void transfer_queue(Sandbox *sandbox, FrameKind kind, const void *head, size_t length,
                    const char *path) {
    AUTO_BUFFER payload = {};
    buffer_add(&payload, head, length);
    buffer_add(&payload, path, strnlen(path, PATH_MAX));
    frame_queue(sandbox, kind, payload.data, payload.length);
}

bool transfer_send(Sandbox *sandbox, const char *data, size_t length, Error *error) {
    for (size_t sent = 0; sent < length; sent += FRAME_DATA_MAX) {
        frame_queue(sandbox, FRAME_DATA, data + sent, smaller(length - sent, FRAME_DATA_MAX));
        for (uint64_t deadline = clock_now() + REQUEST_TIMEOUT; sandbox->outgoing.length;) {
            if (!frame_exchange(sandbox, nullptr, 0, deadline, error))
                return false;
            /* Init says nothing until the data has ended, unless it refuses a channel. */
            if (sandbox->whole && frame_next(sandbox, &(Frame){}, error) < 0)
                return false;
            if (clock_now() >= deadline || sandbox->incoming.length > sandbox->consumed)
                return frame_lose(sandbox, "the sandbox takes no more data", error);
        }
    }
    return true;
}

bool transfer_end(Sandbox *sandbox, Error *error) {
    frame_queue(sandbox, FRAME_DATA, nullptr, 0);
    return transfer_await(sandbox, 0, nullptr, nullptr, error);
}

bool sandbox_end_processes(Sandbox *sandbox, Error *error) {
    frame_queue(sandbox, FRAME_END_ALL, nullptr, 0);
    return transfer_await(sandbox, 0, nullptr, nullptr, error);
}

static bool add_to_buffer(void *buffer, const char *data, size_t length, Error *) {
    buffer_add(buffer, data, length);
    return true;
}

bool sandbox_read(Sandbox *sandbox, const char *path, uint64_t size_max, Buffer *out,
                  Error *error) {
    transfer_queue(sandbox, FRAME_READ, &size_max, sizeof size_max, path);
    return transfer_await(sandbox, size_max, add_to_buffer, out, error);
}

bool sandbox_write(Sandbox *sandbox, const char *path, const char *data, size_t length,
                   Error *error) {
    transfer_queue(sandbox, FRAME_WRITE, nullptr, 0, path);
    return transfer_send(sandbox, data, length, error) && transfer_end(sandbox, error);
}

static ssize_t write_to_sandbox(void *sandbox, const char *data, size_t length) {
    return transfer_send(sandbox, data, length, IGNORED) ? (ssize_t)length : 0;
}

typedef struct {
    Sandbox *sandbox;
    TreeSource source;
    void *context;
} Upload;

static bool upload(void *argument, Error *error) {
    const Upload *job = argument;
    FILE *stream =
        fopencookie(job->sandbox, "w", (cookie_io_functions_t){.write = write_to_sandbox});
    bool whole =
        stream ? job->source(stream, job->context, error) : fail_errno(error, "can't send files");
    close_file(&stream);
    return transfer_end(job->sandbox, whole || job->sandbox->lost ? error : IGNORED) && whole;
}

bool sandbox_extract(Sandbox *sandbox, const char *folder, bool replace_folders, TreeSource source,
                     void *context, Error *error) {
    log_step("%s: copying files into %s", sandbox->name, folder);
    transfer_queue(sandbox, FRAME_EXTRACT, &(ExtractRequest){replace_folders},
                   sizeof(ExtractRequest), folder);
    return blocking_run(upload, &(Upload){sandbox, source, context}, error);
}

bool sandbox_diff(Sandbox *sandbox, bool outside, uint64_t size_max, DataSink sink, void *context,
                  Error *error) {
    log_step("%s: collecting the %s changes", sandbox->name, outside ? "other" : "workspace's");
    frame_queue(sandbox, FRAME_CHANGES, &(DiffRequest){size_max, !outside}, sizeof(DiffRequest));
    return transfer_await(sandbox, size_max + CHANGES_OLD_MAX + CHANGES_NAMES_MAX, sink, context,
                          error);
}

bool transfer_owners(Sandbox *sandbox, const Buffer *owners, Error *error) {
    frame_queue(sandbox, FRAME_OWNERS, nullptr, 0);
    return transfer_send(sandbox, owners->data, owners->length, error) &&
           transfer_end(sandbox, error);
}

bool transfer_seed(Sandbox *sandbox, const char *path, Buffer *tree, Error *error) {
    transfer_queue(sandbox, FRAME_SEED, nullptr, 0, path);
    return transfer_await(sandbox, SEED_MAX, add_to_buffer, tree, error);
}

static bool add_to_file(void *file, const char *data, size_t length, Error *error) {
    return fwrite(data, length, 1, file) == 1 || fail_errno(error, "can't write");
}

static bool diff_into(Sandbox *sandbox, bool of_workspace, FILE *file, Error *error) {
    DiffRequest request = {sandbox->disk_limit + RENAMED_MAX, of_workspace};
    frame_queue(sandbox, FRAME_DIFF_ROOTFS, &request, sizeof request);
    return transfer_await(sandbox, request.size_max, add_to_file, file, error) &&
           (fflush(file) == 0 || fail_errno(error, "can't write"));
}

bool sandbox_diff_rootfs(Sandbox *sandbox, FILE *root, FILE *workspace, Error *error) {
    log_step("%s: collecting all changes", sandbox->name);
    return diff_into(sandbox, false, root, error) &&
           (!workspace || diff_into(sandbox, true, workspace, error));
}

bool sandbox_copy_out(Sandbox *sandbox, const Strings *patterns, uint64_t size_max, Buffer *out,
                      Error *error) {
    AUTO_BUFFER payload = {};
    buffer_add(&payload, &size_max, sizeof size_max);
    for (size_t i = 0; i < patterns->count; i++)
        buffer_add(&payload, patterns->items[i], strlen(patterns->items[i]) + 1);
    log_step("%s: copying files out", sandbox->name);
    frame_queue(sandbox, FRAME_COPY_OUT, payload.data, payload.length);
    return transfer_await(sandbox, size_max + (COPY_OUT_FILES_MAX + 1) * sizeof(Entry),
                          add_to_buffer, out, error);
}

bool sandbox_copy_tree(Sandbox *sandbox, const char *path, const Strings *exclude,
                       uint64_t size_max, DataSink sink, void *context, Error *error) {
    AUTO_BUFFER payload = {};
    buffer_add(&payload, &size_max, sizeof size_max);
    buffer_add(&payload, path, strlen(path) + 1);
    for (size_t i = 0; i < exclude->count; i++)
        buffer_add(&payload, exclude->items[i], strlen(exclude->items[i]) + 1);
    log_step("%s: copying %s", sandbox->name, path);
    frame_queue(sandbox, FRAME_COPY, payload.data, payload.length);
    return transfer_await(sandbox, size_max + CHANGES_OLD_MAX + CHANGES_NAMES_MAX, sink, context,
                          error);
}

bool sandbox_ask_service(Sandbox *sandbox, ServiceRequest request, ServiceReply *reply,
                         Buffer *output, Error *error) {
    buffer_resize(output, 0);
    frame_queue(sandbox, FRAME_SERVICE, &request, sizeof request);
    if (!transfer_await(sandbox, sizeof *reply + request.tail, add_to_buffer, output, error))
        return false;
    if (output->length < sizeof *reply)
        return frame_lose(sandbox, "the sandbox's init broke the protocol", error);
    memcpy(reply, output->data, sizeof *reply);
    buffer_drop_front(output, sizeof *reply);
    return true;
}

bool transfer_scratch_device(Sandbox *sandbox, Buffer *device, Error *error) {
    frame_queue(sandbox, FRAME_SCRATCH, nullptr, 0);
    return transfer_await(sandbox, sizeof(dev_t), add_to_buffer, device, error);
}

bool sandbox_make_private(Sandbox *sandbox, const char *path, bool hides, Error *error) {
    transfer_queue(sandbox, FRAME_PRIVATE, &(uint8_t){hides}, 1, path);
    return transfer_await(sandbox, 0, nullptr, nullptr, error);
}

bool sandbox_watch(Sandbox *sandbox, bool always, const char *paths, size_t length, Buffer *written,
                   Error *error) {
    AUTO_BUFFER payload = {};
    buffer_add_char(&payload, always);
    buffer_add(&payload, paths, smaller(length, FRAME_REQUEST_MAX - 1));
    frame_queue(sandbox, FRAME_WATCH, payload.data, payload.length);
    return transfer_await(sandbox, (uint64_t)WRITTEN_MAX * 2 * PATH_MAX, add_to_buffer, written,
                          error);
}

bool sandbox_set_aside(Sandbox *sandbox, const char *path, Error *error) {
    transfer_queue(sandbox, FRAME_SET_ASIDE, nullptr, 0, path);
    return transfer_await(sandbox, 0, nullptr, nullptr, error);
}

bool sandbox_put_back(Sandbox *sandbox, Error *error) {
    frame_queue(sandbox, FRAME_PUT_BACK, nullptr, 0);
    return transfer_await(sandbox, 0, nullptr, nullptr, error);
}

bool transfer_peer(Sandbox *sandbox, uint8_t address, const Strings *names, int link,
                   Error *error) {
    AUTO_BUFFER payload = {};
    buffer_add(&payload, &address, sizeof address);
    for (size_t i = 0; i < names->count; i++)
        buffer_add(&payload, names->items[i], strlen(names->items[i]) + 1);
    frame_queue(sandbox, FRAME_PEER, payload.data, payload.length);
    if (link >= 0 && !frame_send_descriptor(sandbox, link, error))
        return fail_within(error, "can't link the trial's sandboxes");
    return transfer_await(sandbox, 0, nullptr, nullptr, error);
}

bool sandbox_forward(Sandbox *sandbox, uint16_t port, const char *peer, Error *error) {
    AUTO_BUFFER payload = {};
    buffer_add(&payload, &port, sizeof port);
    buffer_add_text(&payload, peer);
    frame_queue(sandbox, FRAME_FORWARD, payload.data, payload.length);
    return transfer_await(sandbox, 0, nullptr, nullptr, error);
}

int transfer_listener(Sandbox *sandbox, uint16_t port, Error *error) {
    frame_queue(sandbox, FRAME_LISTEN, &port, sizeof port);
    if (!transfer_await(sandbox, 0, nullptr, nullptr, error))
        return -1;
    int fd = sandbox->passed;
    sandbox->passed = -1;
    if (fd < 0)
        error_set(error, "a sandbox can hand out sockets only before its first command");
    return fd;
}
