#include "plan/plan.h"

#include "util/files.h"

#include <search.h>
#include <sys/statvfs.h>

typedef struct {
    void *linked; /* a search tree of the inodes with several names that were counted */
    uint64_t bytes;
} Measuring;

static int compare_inodes(const void *left, const void *right) {
    return (*(const ino_t *)left > *(const ino_t *)right) -
           (*(const ino_t *)left < *(const ino_t *)right);
}

/* Images share files with their bases. */
static bool measure(WalkEntry *visit, void *context, Error *error) {
    (void)error;
    Measuring *measuring = context;
    const struct stat *status = &visit->status;
    bool linked = visit->entry.kind != ENTRY_FOLDER && status->st_nlink > 1;
    if (linked && tfind(&status->st_ino, &measuring->linked, compare_inodes))
        return true;
    if (linked)
        tsearch(memcpy(allocate(1, sizeof(ino_t)), &status->st_ino, sizeof(ino_t)),
                &measuring->linked, compare_inodes);
    measuring->bytes += (uint64_t)status->st_blocks * S_BLKSIZE;
    return true;
}

static uint64_t stored_size(const Store *store) {
    AUTO_STRINGS layers = {0};
    Measuring measuring = {0};
    Error ignored;
    store_list_used(store, &layers);
    for (size_t i = 0; i < layers.count; i++) {
        AUTO_FREE char *path = path_join("layers", layers.items[i]);
        tree_walk(store->folder, path, ".", measure, &measuring, &ignored);
    }
    tdestroy(measuring.linked, free);
    return measuring.bytes;
}

static uint64_t largest_scratch(const Plan *plan) {
    uint64_t largest = 0;
    for (size_t i = 0; i < plan->task_count * plan->arm_count; i++) {
        AUTO_ENVIRONMENT environment = plan_environment(plan, plan->tasks[i / plan->arm_count],
                                                        plan->arms[i % plan->arm_count].treatment);
        if (environment.memory_scratch != YES && environment.limits.of[DISK] > largest)
            largest = environment.limits.of[DISK];
    }
    return largest;
}

void outlook_print(const Plan *plan, FILE *out) {
    const Outlook *outlook = &plan->outlook;
    uint64_t scratch = largest_scratch(plan);
    struct statvfs space;
    fprintf(out, "Disk\n  in your store: %s\n", format_size(stored_size(&plan->store)).text);
    if (outlook->images)
        fprintf(out, "  images to make: %zu, %s %s\n", outlook->images,
                outlook->partial ? "whose downloads and commands will add to" : "about",
                format_size(outlook->bytes).text);
    if (outlook->setups)
        fprintf(out, "  setups to run: %zu, each of which adds what it writes\n", outlook->setups);
    if (scratch)
        fprintf(out, "  scratch: up to %s for each trial that is running\n",
                format_size(scratch).text);
    if (fstatvfs(plan->store.folder, &space) < 0)
        return;
    uint64_t room = space.f_bavail * space.f_frsize;
    fprintf(out, "  free: %s%s\n", format_size(room).text,
            room < outlook->bytes + scratch ? ", which is too little" : "");
}
