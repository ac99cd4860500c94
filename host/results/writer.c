#include "results/writer.h"

#include "results/run_folder.h"
#include "results/shards.h"
#include "util/blocking.h"

#include <limits.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <time.h>

/* Starting every write first lets the file system commit them together. */
static int flush_files(const Strings *paths) {
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < paths->count; i++) {
            AUTO_CLOSE int fd = open(paths->items[i], O_RDONLY | O_CLOEXEC);
            if (fd >= 0 && !pass)
                sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WRITE);
            if (fd >= 0 && pass && fsync(fd) < 0)
                return errno;
        }
    }
    return 0;
}

static void *flush_in_batches(void *context) {
    RunWriter *writer = context;
    pthread_mutex_lock(&writer->lock);
    for (bool last = false; !last;) {
        struct timespec until = {time(nullptr) + 1, 0};
        if (!writer->ending)
            pthread_cond_timedwait(&writer->changed, &writer->lock, &until);
        last = writer->ending;
        AUTO_STRINGS batch = writer->unflushed;
        writer->unflushed = (Strings){};
        pthread_mutex_unlock(&writer->lock);
        int failure = flush_files(&batch);
        if (!failure && fdatasync(writer->journal) < 0)
            failure = errno;
        pthread_mutex_lock(&writer->lock);
        writer->flush_errno = writer->flush_errno ? writer->flush_errno : failure;
    }
    pthread_mutex_unlock(&writer->lock);
    return nullptr;
}

static bool start(RunWriter *writer, const char *folder, int flags, bool *busy, Error *error) {
    *writer = (RunWriter){.folder = allocate(PATH_MAX, 1),
                          .name = copy_text(folder),
                          .held = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC),
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER};
    snprintf(writer->folder, PATH_MAX, "%s", folder);
    AUTO_FREE char *path = path_join(folder, "journal.jsonl");
    writer->journal = open(path, O_RDWR | O_APPEND | O_CLOEXEC | flags, 0666);
    if (writer->journal < 0)
        return fail_errno(error, "%s", path);
    if (flock(writer->journal, LOCK_EX | LOCK_NB) < 0)
        return (*busy = errno == EWOULDBLOCK) ? fail(error, "%s is still running", folder)
                                              : fail_errno(error, "can't lock %s", path);
    writer->flushing = thread_start(&writer->flusher, flush_in_batches, writer);
    return writer->flushing || fail_errno(error, "can't start a thread");
}

bool writer_create(RunWriter *writer, const char *folder, Error *error) {
    AUTO_FREE char *clean = copy_text(folder);
    for (size_t end = strlen(clean); end > 1 && clean[end - 1] == '/';)
        clean[--end] = '\0';
    AUTO_FREE char *parent = path_parent(clean);
    if (!folder_make_all(parent, 0777, error) || !folder_make_all(clean, 0700, error))
        return false;
    AUTO_CLOSE int fd = open(clean, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRINGS names = {};
    if (fd < 0 || !folder_list(fd, &names, error))
        return fail_errno(error, "%s", clean);
    if (strings_contain(&names, "run.json"))
        return fail(error,
                    "%s holds a run already; name another folder, or finish that run with "
                    "`trialbox resume`",
                    clean);
    return (!names.count || fail(error, "%s is not empty", clean)) &&
           start(writer, clean, O_CREAT | O_EXCL, &(bool){false}, error);
}

bool writer_create_shard(RunWriter *writer, const char *folder, Error *error) {
    bool started = start(writer, folder, O_CREAT | O_EXCL, &(bool){false}, error);
    writer->is_shard = true;
    return started;
}

bool writer_join(RunWriter *writer, const char *folder, bool *busy, Error *error) {
    *busy = false;
    if (!start(writer, folder, 0, busy, error)) {
        writer_close(writer);
        return *busy;
    }
    off_t end = lseek(writer->journal, 0, SEEK_END);
    for (char c = 0; end > 0 && c != '\n'; end -= c != '\n')
        if (pread(writer->journal, &c, 1, end - 1) != 1)
            return fail_errno(error, "can't read the journal of %s", folder);
    return ftruncate(writer->journal, end) == 0 || fail_errno(error, "can't write to %s", folder);
}

bool writer_reopen(RunWriter *writer, const char *folder, Error *error) {
    AUTO_JSON *job_spec = nullptr;
    bool busy;
    if (!writer_join(writer, folder, &busy, error) || !job_spec_read(folder, &job_spec, error))
        return false;
    if (job_spec)
        return fail(error, "%s is still running on %s; see `trialbox watch` and `trialbox cancel`",
                    folder, json_text(json_get(job_spec, "target"), "on", ""));
    return !busy || fail(error, "%s is still running", folder);
}

static bool leads_to_folder(const RunWriter *writer, const char *path) {
    struct stat held, found;
    return fstat(writer->held, &held) == 0 && stat(path, &found) == 0 &&
           held.st_dev == found.st_dev && held.st_ino == found.st_ino;
}

/* Other programs can enter only a dumpable process's part of /proc. */
void writer_follow_folder(RunWriter *writer) {
    AUTO_FREE char *link = format_text("/proc/%d/fd/%d", getpid(), writer->held);
    if (prctl(PR_GET_DUMPABLE) == 1 && leads_to_folder(writer, link))
        snprintf(writer->folder, PATH_MAX, "%s", link);
}

bool writer_name_folder(RunWriter *writer, Error *error) {
    AUTO_FREE char *link = copy_text(writer->folder);
    AUTO_FREE char *now = leads_to_folder(writer, writer->name) ? nullptr : realpath(link, nullptr);
    snprintf(writer->folder, PATH_MAX, "%s", now ? now : writer->name);
    const char *at = error ? strstr(error->text, link) : nullptr;
    if (at) {
        AUTO_FREE char *text = format_text("%.*s%s%s", (int)(at - error->text), error->text,
                                           writer->folder, at + strlen(link));
        error_set_code(error, error->code, "%s", text);
    }
    return now;
}

bool writer_is_open(const char *folder) {
    AUTO_FREE char *path = path_join(folder, "journal.jsonl");
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

typedef struct {
    RunWriter *writer;
    const Strings *files;
    char *folder; /* to make first, or nullptr */
    Buffer line;
} Addition;

static bool append_row(void *context, Error *error) {
    const Addition *addition = context;
    RunWriter *writer = addition->writer;
    if (addition->folder && !folder_make_all(addition->folder, 0777, error))
        return false;
    pthread_mutex_lock(&writer->lock);
    strings_add_all(&writer->unflushed, addition->files);
    /* After a failed write, another row would join the piece of that one. */
    if (!writer->flush_errno &&
        !write_all(writer->journal, addition->line.data, addition->line.length))
        writer->flush_errno = errno;
    int failure = writer->flush_errno;
    pthread_mutex_unlock(&writer->lock);
    return !failure || fail(error, "can't write to %s: %s", writer->folder, strerror(failure));
}

bool writer_add_row(RunWriter *writer, const cJSON *row, const Strings *files, Error *error) {
    AUTO_BUFFER line = {};
    AUTO_FREE char *own = writer->is_shard && !files->count
                              ? run_folder_trial_path(writer->folder, json_text(row, "id", ""), "")
                              : nullptr;
    json_print_line(&line, row);
    return blocking_run(append_row, &(Addition){writer, files, own, line}, error);
}

bool writer_finish(RunWriter *writer, Error *error) {
    if (!writer->flushing)
        return true;
    pthread_mutex_lock(&writer->lock);
    strings_add(&writer->unflushed, writer->folder);
    writer->ending = true;
    pthread_cond_signal(&writer->changed);
    pthread_mutex_unlock(&writer->lock);
    pthread_join(writer->flusher, nullptr);
    writer->flushing = false;
    return !writer->flush_errno ||
           fail(error, "can't write to %s: %s", writer->folder, strerror(writer->flush_errno));
}

void writer_close(RunWriter *writer) {
    if (!writer->folder)
        return;
    writer_finish(writer, IGNORED);
    close_descriptor(&writer->journal);
    close_descriptor(&writer->held);
    free(writer->folder);
    free(writer->name);
    *writer = (RunWriter){};
}
