#include "results/writer.h"

#include "results/run_folder.h"
#include "results/shards.h"
#include "util/files.h"

#include <errno.h>
#include <signal.h>
#include <sys/file.h>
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
    Record *record = context;
    pthread_mutex_lock(&record->lock);
    for (bool last = false; !last;) {
        struct timespec until = {time(NULL) + 1, 0};
        if (!record->ending)
            pthread_cond_timedwait(&record->changed, &record->lock, &until);
        last = record->ending;
        AUTO_STRINGS batch = record->unflushed;
        record->unflushed = (Strings){0};
        pthread_mutex_unlock(&record->lock);
        int failure = flush_files(&batch);
        if (!failure && fdatasync(record->journal) < 0)
            failure = errno;
        pthread_mutex_lock(&record->lock);
        record->flush_errno = record->flush_errno ? record->flush_errno : failure;
    }
    pthread_mutex_unlock(&record->lock);
    return NULL;
}

static bool start(Record *record, const char *folder, int flags, bool *busy, Error *error) {
    *record = (Record){.folder = copy_text(folder),
                       .lock = PTHREAD_MUTEX_INITIALIZER,
                       .changed = PTHREAD_COND_INITIALIZER};
    AUTO_FREE char *path = path_join(folder, "journal.jsonl");
    record->journal = open(path, O_RDWR | O_APPEND | O_CLOEXEC | flags, 0666);
    if (record->journal < 0)
        return fail_errno(error, "%s", path);
    if (flock(record->journal, LOCK_EX | LOCK_NB) < 0)
        return (*busy = errno == EWOULDBLOCK) ? fail(error, "%s is still running", folder)
                                              : fail_errno(error, "can't lock %s", path);
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    errno = pthread_create(&record->flusher, NULL, flush_in_batches, record);
    record->flushing = !errno;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return record->flushing || fail_errno(error, "can't start a thread");
}

bool record_create(Record *record, const char *folder, Error *error) {
    AUTO_FREE char *clean = copy_text(folder);
    for (size_t end = strlen(clean); end > 1 && clean[end - 1] == '/';)
        clean[--end] = '\0';
    AUTO_FREE char *parent = path_parent(clean);
    if (!folder_make_all(parent, 0777, error) || !folder_make_all(clean, 0700, error))
        return false;
    AUTO_CLOSE int fd = open(clean, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRINGS names = {0};
    if (fd < 0 || !folder_list(fd, &names, error))
        return fail_errno(error, "%s", clean);
    if (strings_contain(&names, "run.json"))
        return fail(error,
                    "%s holds a run already; name another folder, or finish that run with "
                    "`trialbox resume`",
                    clean);
    return (!names.count || fail(error, "%s is not empty", clean)) &&
           start(record, clean, O_CREAT | O_EXCL, &(bool){false}, error);
}

bool record_create_shard(Record *record, const char *folder, Error *error) {
    bool started = start(record, folder, O_CREAT | O_EXCL, &(bool){false}, error);
    record->is_shard = true;
    return started;
}

bool record_join(Record *record, const char *folder, bool *busy, Error *error) {
    *busy = false;
    if (!start(record, folder, 0, busy, error)) {
        record_close(record);
        return *busy;
    }
    off_t end = lseek(record->journal, 0, SEEK_END);
    for (char c = 0; end > 0 && c != '\n'; end -= c != '\n')
        if (pread(record->journal, &c, 1, end - 1) != 1)
            return fail_errno(error, "can't read the journal of %s", folder);
    return ftruncate(record->journal, end) == 0 || fail_errno(error, "can't write to %s", folder);
}

bool record_reopen(Record *record, const char *folder, Error *error) {
    AUTO_JSON *order = NULL;
    bool busy;
    if (!record_join(record, folder, &busy, error) || !order_read(folder, &order, error))
        return false;
    if (order)
        return fail(error, "%s is still running on %s; see `trialbox watch` and `trialbox cancel`",
                    folder, json_text(json_get(order, "target"), "on", ""));
    return !busy || fail(error, "%s is still running", folder);
}

bool record_is_open(const char *folder) {
    AUTO_FREE char *path = path_join(folder, "journal.jsonl");
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd >= 0 && flock(fd, LOCK_SH | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

bool record_write_plan(const Record *record, const cJSON *plan, Error *error) {
    AUTO_BUFFER text = {0};
    AUTO_FREE char *path = path_join(record->folder, "run.json");
    json_print_indented(&text, plan);
    return file_replace(path, text.data, text.length, error);
}

bool record_add_row(Record *record, const cJSON *row, const Strings *files, Error *error) {
    AUTO_BUFFER line = {0};
    AUTO_FREE char *own = record->is_shard && !files->count
                              ? run_folder_trial_path(record->folder, json_text(row, "id", ""), "")
                              : NULL;
    if (own && !folder_make_all(own, 0777, error))
        return false;
    json_print(&line, row);
    buffer_add_char(&line, '\n');
    pthread_mutex_lock(&record->lock);
    strings_add_all(&record->unflushed, files);
    /* After a failed write, another row would join the piece of that one. */
    if (!record->flush_errno && !write_all(record->journal, line.data, line.length))
        record->flush_errno = errno;
    int failure = record->flush_errno;
    pthread_mutex_unlock(&record->lock);
    return !failure || fail(error, "can't write to %s: %s", record->folder, strerror(failure));
}

bool record_finish(Record *record, Error *error) {
    if (!record->flushing)
        return true;
    pthread_mutex_lock(&record->lock);
    strings_add(&record->unflushed, record->folder);
    record->ending = true;
    pthread_cond_signal(&record->changed);
    pthread_mutex_unlock(&record->lock);
    pthread_join(record->flusher, NULL);
    record->flushing = false;
    return !record->flush_errno ||
           fail(error, "can't write to %s: %s", record->folder, strerror(record->flush_errno));
}

void record_close(Record *record) {
    Error ignored;
    if (!record->folder)
        return;
    record_finish(record, &ignored);
    close_descriptor(&record->journal);
    free(record->folder);
    *record = (Record){0};
}
