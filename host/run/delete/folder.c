#include "run/delete/folder.h"

#include "results/run_folder.h"
#include "run/lock.h"
#include "util/files.h"
#include "util/parallel.h"

#include <sys/file.h>

#define JOURNAL "journal.jsonl"
#define PLAN "run.json"

bool run_folder_open(const char *path, RunFolder *folder, Error *error) {
    struct stat status;
    *folder = (RunFolder){.path = realpath(path, nullptr), .journal = -1};
    if (!folder->path || stat(folder->path, &status) < 0)
        return fail_errno(error, "%s", path);
    if (!S_ISDIR(status.st_mode))
        return fail(error,
                    "%s is not a run's folder; for all runs of an experiment, use --experiment",
                    path);
    if (!(folder->recorded = run_folder_read_plan(path, error)))
        return false;
    if (!lock_check(folder->recorded, error))
        return fail_within(error, "%s", path);
    return status.st_uid == getuid() || fail(error, "%s belongs to another user", path);
}

/* A removal that was cut short may have left no journal. */
bool run_folder_lock(RunFolder *folder, Error *error) {
    AUTO_FREE char *path = path_join(folder->path, JOURNAL);
    folder->journal = open(path, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (folder->journal < 0 && errno == EACCES)
        folder->journal = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (folder->journal < 0)
        return errno == ENOENT || fail_errno(error, "%s", path);
    return flock(folder->journal, LOCK_EX | LOCK_NB) == 0 ||
           (errno == EWOULDBLOCK ? fail(error, "%s is still running", folder->path)
                                 : fail_errno(error, "can't lock %s", path));
}

double run_folder_time(const RunFolder *folder) {
    AUTO_FREE char *journal = path_join(folder->path, JOURNAL);
    struct stat status;
    return stat(journal, &status) == 0 || stat(folder->path, &status) == 0
               ? (double)status.st_mtime + (double)status.st_mtim.tv_nsec / 1e9
               : 0;
}

/* run.json goes last, so that a folder whose removal was interrupted is still a run, and can be
 * removed again. The journal is closed before its folder goes, as NFS keeps open files. */
bool run_folder_delete(RunFolder *folder, Error *error) {
    AUTO_CLOSE int fd = chmod(folder->path, 0700) < 0 ? -1 : open(folder->path, FOLDER_FLAGS);
    AUTO_STRINGS names = {};
    bool removed = fd >= 0 ? folder_list(fd, &names, error) : fail_errno(error, "can't open it");
    for (size_t i = 0; removed && i < names.count; i++) {
        AUTO_FREE char *path = path_join(folder->path, names.items[i]);
        removed = same_text(names.items[i], PLAN) || same_text(names.items[i], JOURNAL) ||
                  parallel_remove(path, error);
    }
    removed = removed && remove_tree(fd, JOURNAL, error);
    close_descriptor(&folder->journal);
    return (removed && remove_tree(fd, PLAN, error) &&
            remove_tree(AT_FDCWD, folder->path, error)) ||
           fail_within(error, "%s", folder->path);
}

void run_folder_release(RunFolder *folder) {
    if (folder->path)
        close_descriptor(&folder->journal);
    json_free(&folder->recorded);
    free(folder->path);
    *folder = (RunFolder){};
}
