/* A stream of changes, as a hostile init could send it. It is listed and compared as the host does,
 * and extracted as a verifier's init does: nothing may land outside the folder, whatever links it
 * makes. */
#include "results/diff/changes.h"
#include "jail.h"
#include "run/changes.h"
#include "util/files.h"

#include <sys/mman.h>

static void list(const uint8_t *data, size_t size) {
    AUTO(changes_discard) ExactChanges changes = {};
    buffer_add(&changes.memory, data, size);
    if (!changes_list(&changes, IGNORED))
        return;
    REQUIRE(changes.length == size);
    for (size_t i = 0; i < changes.count; i++) {
        const ExactChange *change = &changes.items[i];
        REQUIRE(stays_beneath(change->path) &&
                !(change->mode & ~(change->kind == ENTRY_FOLDER ? 03777U : 01777U)));
        REQUIRE(change->data + change->size <= size && change->first_name <= i);
    }
}

/* As `trialbox show` reads it. */
static void compare(const uint8_t *data, size_t size) {
    Error error;
    AUTO(changes_free) Changes changes = {};
    AUTO_FCLOSE FILE *file = fdopen(memfd_create("changes", 0), "r");
    REQUIRE(file && pwrite(fileno(file), data, size, 0) == (ssize_t)size);
    if (!changes_read(file, size, &changes, &error))
        return;
    changes_find_renames(&changes);
    for (size_t i = 0; i < changes.count; i++) {
        const Change *change = &changes.items[i];
        AUTO_BUFFER hunks = {};
        if (change->old.mode && change->now.mode)
            line_diff(&hunks, change->old.contents, change->now.contents);
    }
}

static void extract(const uint8_t *data, size_t size, bool replace_folders) {
    Error error;
    AUTO_FCLOSE FILE *stream = fmemopen((void *)data, size, "r");
    AUTO_CLOSE int root = open("/in", FOLDER_FLAGS);
    AUTO(extractor_finish) Extractor extractor = extractor_start(root, replace_folders);
    Entry entry;
    while (entry_read(stream, TREE_CHANGES, &entry, &error) > 0 &&
           extractor_add(&extractor, &entry, stream, &error))
        continue;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size)
        return 0;
    list(data, size);
    compare(data, size);
    jail_visit();
    extract(data, size, false);
    extract(data, size, true);
    jail_leave();
    return 0;
}
