#include "plan/plan.h"

#include "util/files.h"

#include <sys/statvfs.h>

typedef struct {
    Map linked; /* the inodes with several names that were counted */
    uint64_t bytes;
} Measuring;

/* Images share files with their bases. */
static bool measure(WalkEntry *visit, void *context, Error *error) {
    (void)error;
    Measuring *measuring = context;
    const struct stat *status = &visit->status;
    bool linked = visit->entry.kind != ENTRY_FOLDER && status->st_nlink > 1;
    if (linked && map_set_once(&measuring->linked, &status->st_ino, sizeof status->st_ino, ""))
        return true;
    measuring->bytes += (uint64_t)status->st_blocks * S_BLKSIZE;
    return true;
}

static uint64_t stored_size(const Store *store) {
    AUTO_STRINGS layers = {};
    Measuring measuring = {};
    Error ignored;
    store_list_used(store, &layers);
    for (size_t i = 0; i < layers.count; i++) {
        AUTO_FREE char *path = path_join("layers", layers.items[i]);
        tree_walk(store->folder, path, ".", measure, &measuring, &ignored);
    }
    map_free(&measuring.linked);
    return measuring.bytes;
}

void disk_estimate_print(const Plan *plan, FILE *out) {
    const DiskEstimate *estimate = &plan->estimate;
    uint64_t scratch = json_count(json_get(plan->summary, "largest"), "disk");
    struct statvfs space;
    fprintf(out, "Disk\n  in your store: %s\n", format_size(stored_size(&plan->store)).text);
    if (estimate->images)
        fprintf(out, "  images to make: %zu, %s %s\n", estimate->images,
                estimate->partial ? "whose downloads and commands will add to" : "about",
                format_size(estimate->bytes).text);
    if (estimate->setups)
        fprintf(out, "  setups to run: %zu, each of which adds what it writes\n", estimate->setups);
    if (scratch)
        fprintf(out, "  scratch: up to %s for each trial that is running\n",
                format_size(scratch).text);
    if (fstatvfs(plan->store.folder, &space) < 0)
        return;
    uint64_t room = space.f_bavail * space.f_frsize;
    fprintf(out, "  free: %s%s\n", format_size(room).text,
            room < estimate->bytes + scratch ? ", which is too little" : "");
}
