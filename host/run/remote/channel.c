#include "run/remote/channel.h"

#include "units.h"
#include "util/archive/archive.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/process.h"

#include <sys/mman.h>
#include <sys/socket.h>

#define MESSAGE_SIZE_MAX (64 * MIB)
#define TREE_ENTRIES_MAX 1000000
#define LOGIN_LINES_MAX 1000
#define STDERR_SHOWN 600
#define CLOSE_TIMEOUT (2 * SECOND)

static void shell_quote(Buffer *out, const char *word) {
    buffer_add_char(out, '\'');
    for (; *word; word++)
        buffer_add(out, *word == '\'' ? "'\\''" : word, *word == '\'' ? 4 : 1);
    buffer_add_char(out, '\'');
}

static bool read_line(Channel *channel, Buffer *line, Error *error) {
    for (int c; (c = getc_unlocked(channel->in)) != '\n'; buffer_add_char(line, (char)c))
        if (c == EOF || line->length == MESSAGE_SIZE_MAX)
            return fail(error, c == EOF ? "the connection ended" : "a message is over 64 MiB");
    return true;
}

/* Like scp, it switches off the options that suit only a login. All else is the user's
 * configuration. */
static bool start_ssh(Channel *channel, const cJSON *target, Error *error) {
    const char *on = json_text(target, "on", ""), *path = strchr(on + strlen("ssh://"), '/');
    AUTO_FREE char *host = format_text("%.*s", (int)(path ? (size_t)(path - on) : strlen(on)), on);
    AUTO_BUFFER command = {};
    shell_quote(&command, path && path[1] ? path : json_text(target, "program", "trialbox"));
    buffer_add_text(&command, " worker serve");
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(error, "can't run ssh");
    AUTO_CLOSE int theirs = ends[1];
    *channel = (Channel){.in = fdopen(ends[0], "r"),
                         .out = fdopen(fcntl(ends[0], F_DUPFD_CLOEXEC, 0), "w"),
                         .ssh_stderr = memfd_create("ssh", MFD_CLOEXEC)};
    Program ssh = {.argv = ARGV("ssh", "-T", "-x", "-oClearAllForwardings=yes",
                                "-oRemoteCommand=none", "-oPermitLocalCommand=no",
                                "-oServerAliveInterval=15", "--", host, command.data)};
    return channel->in && channel->out
               ? process_start(&ssh, (int[]){theirs, theirs, channel->ssh_stderr}, &channel->ssh,
                               error)
               : fail_errno(error, "can't run ssh");
}

/* A login's scripts may print something first. */
cJSON *channel_open(Channel *channel, const cJSON *target, Error *error) {
    if (!start_ssh(channel, target, error))
        return nullptr;
    for (int count = 0; count < LOGIN_LINES_MAX; count++) {
        AUTO_BUFFER line = {};
        if (!read_line(channel, &line, error))
            return nullptr;
        const char *greeting = strstr(buffer_text(&line), "{\"trialbox\":");
        if (greeting)
            return json_parse(greeting, strlen(greeting), error);
    }
    return fail_as(nullptr, error, "what answers there is not trialbox");
}

void channel_set_timeout(const Channel *channel, uint64_t milliseconds) {
    struct timeval time = {(time_t)(milliseconds / SECOND), 0};
    setsockopt(fileno(channel->in), SOL_SOCKET, SO_RCVTIMEO, &time, sizeof time);
}

static int hang_up(Channel *channel) {
    if (channel->in)
        shutdown(fileno(channel->in), SHUT_RDWR);
    close_file(&channel->in);
    close_file(&channel->out);
    int status = channel->ssh ? process_wait(channel->ssh, clock_now() + CLOSE_TIMEOUT) : 0;
    channel->ssh = 0;
    return status;
}

bool channel_was_lost(Channel *channel, Error *error) {
    if (!channel->ssh || channel->refused ||
        !(feof(channel->in) || ferror(channel->in) || ferror(channel->out)))
        return false;
    AUTO_CLOSE int ssh_stderr = channel->ssh_stderr;
    int status = hang_up(channel);
    char message[STDERR_SHOWN + 1] = "";
    off_t size = lseek(ssh_stderr, 0, SEEK_END);
    ssize_t length =
        pread(ssh_stderr, message, STDERR_SHOWN, size > STDERR_SHOWN ? size - STDERR_SHOWN : 0);
    while (length > 0 && strchr("\r\n", message[length - 1]))
        message[--length] = '\0';
    error_set(error, "%s%s", length > 0 ? message : "the connection was lost",
              status == 127 || status == 2 ? "; is trialbox " VERSION " installed there?" : "");
    return true;
}

void channel_close(Channel *channel) {
    if (channel->in)
        close(channel->ssh_stderr);
    hang_up(channel);
    *channel = (Channel){};
}

bool channel_send(Channel *channel, cJSON *message, Error *error) {
    json_write_line(channel->out, message);
    cJSON_Delete(message);
    return (fflush(channel->out) == 0 && !ferror(channel->out)) || fail_errno(error, "can't send");
}

cJSON *channel_receive(Channel *channel, Error *error) {
    AUTO_BUFFER line = {};
    cJSON *message = read_line(channel, &line, error)
                         ? json_parse(buffer_text(&line), line.length, error)
                         : nullptr;
    if ((channel->refused = json_get(message, "error"))) {
        error_set(error, "%s", json_text(message, "error", ""));
        json_free(&message);
    }
    return message;
}

static bool send_entry(WalkEntry *visit, void *stream, Error *error) {
    return visit->entry.kind == ENTRY_LINK ||
           walk_entry_write_as(visit, stream, TREE_MARKED, error);
}

bool channel_send_tree(Channel *channel, const char *folder, const char *const *names,
                       Error *error) {
    for (; *names; names++) {
        bool whole = same_text(*names, ".");
        AUTO_FREE char *path = path_join(folder, whole ? "" : *names);
        if (access(path, F_OK) == 0 &&
            !tree_walk(AT_FDCWD, path, whole ? "" : *names, send_entry, channel->out, error))
            return false;
    }
    return tree_write_end(channel->out, TREE_MARKED) || fail_errno(error, "can't send");
}

bool channel_receive_tree(Channel *channel, const char *folder, Error *error) {
    if (!folder_make_all(folder, 0777, error))
        return false;
    AUTO_CLOSE int root = open(folder, FOLDER_FLAGS);
    if (root < 0)
        return fail_errno(error, "%s", folder);
    AUTO(extractor_finish) Extractor extractor = extractor_start(root, true);
    Entry entry;
    int state;
    for (size_t count = 0; (state = entry_read(channel->in, TREE_MARKED, &entry, error)) > 0;
         count++) {
        if (entry.kind != ENTRY_FILE && entry.kind != ENTRY_FOLDER)
            return fail(error, "\"%s\" is not a plain file or a folder", entry.path);
        if (count == TREE_ENTRIES_MAX)
            return fail(error, "it has over %d files", TREE_ENTRIES_MAX);
        entry.mode = entry.kind == ENTRY_FILE ? 0644 : 0755;
        if (!extractor_add(&extractor, &entry, channel->in, error))
            return false;
    }
    return state == 0;
}
