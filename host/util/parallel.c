#include "util/parallel.h"

#include "util/blocking.h"
#include "util/files.h"
#include "util/progress.h"

#include <sched.h>
#include <stdatomic.h>

#define THREADS_MAX 8
#define BRANCHES_WANTED 256

typedef struct {
    size_t count, batch;
    bool (*work)(size_t index, void *context);
    void *context;
    atomic_size_t next;
    atomic_bool failed;
} Job;

static void *take_batches(void *argument) {
    Job *job = argument;
    for (size_t first;
         !job->failed && (first = atomic_fetch_add(&job->next, job->batch)) < job->count;)
        for (size_t i = first; i < smaller(first + job->batch, job->count); i++)
            if (!job->work(i, job->context))
                job->failed = true;
    return nullptr;
}

uint64_t cpu_count(void) {
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) < 0 ? 1 : (uint64_t)CPU_COUNT(&cpus);
}

static bool run_job(Job *job, size_t thread_count) {
    pthread_t threads[THREADS_MAX];
    size_t started = 0, wanted = smaller(thread_count, job->count / job->batch);
    while (started + 1 < wanted && thread_start(&threads[started], take_batches, job))
        started++;
    take_batches(job);
    while (started)
        pthread_join(threads[--started], nullptr);
    return !job->failed;
}

bool parallel_for(size_t count, size_t batch, bool (*work)(size_t index, void *context),
                  void *context) {
    Job job = {.count = count, .batch = batch, .work = work, .context = context};
    return run_job(&job, count < 2 * batch ? 1 : smaller(cpu_count(), THREADS_MAX));
}

static void add_children(const char *path, Strings *children) {
    AUTO_CLOSE int folder = open(path, FOLDER_FLAGS);
    AUTO_STRINGS names = {};
    if (folder >= 0)
        folder_list(folder, &names, IGNORED);
    for (size_t i = 0; i < names.count; i++)
        strings_take(children, path_join(path, names.items[i]));
}

typedef struct {
    const Strings *branches;
    Progress *progress;
} Removal;

static bool remove_branch(size_t index, void *context) {
    const Removal *removal = context;
    progress_add(removal->progress, 1);
    return remove_tree(AT_FDCWD, removal->branches->items[index], IGNORED);
}

/* Goes down to the first level with enough entries to share among the threads. The final
 * remove_tree takes what lies above that level, and reports any error that a thread met. */
bool parallel_remove(const char *path, Error *error) {
    AUTO_STRINGS level = {};
    strings_add(&level, path);
    while (level.count && level.count < BRANCHES_WANTED) {
        AUTO_STRINGS above = level;
        level = (Strings){};
        for (size_t i = 0; i < above.count; i++)
            add_children(above.items[i], &level);
    }
    AUTO_PROGRESS progress = {};
    if (level.count)
        progress_start(&progress, PROGRESS_ITEMS, level.count, "deleting");
    /* The threads mostly wait for the disk, so there may be more of them than CPUs. */
    Removal removal = {&level, &progress};
    run_job(&(Job){.count = level.count, .batch = 4, .work = remove_branch, .context = &removal},
            THREADS_MAX);
    return remove_tree(AT_FDCWD, path, error);
}
