/* A stream of changes, as a hostile init could send it. It is copied and compared as the host does,
 * and extracted as a verifier's init does: nothing may land outside the folder, whatever links it
 * makes. */
#include "results/diff/changes.h"
#include "jail.h"
#include "util/archive/archive.h"
#include "util/files.h"

#include <sys/mman.h>

static bool check_entry(const Entry *entry, void *unused) {
    (void)unused;
    REQUIRE(stays_beneath(entry->path) && !(entry->mode & ~01777U));
    return true;
}

static void copy(const uint8_t *data, size_t size) {
    Error error;
    AUTO_FREE char *copied = nullptr;
    size_t length;
    AUTO_FCLOSE FILE *from = fmemopen((void *)data, size, "r");
    FILE *to = open_memstream(&copied, &length);
    bool whole = tree_copy(from, to, check_entry, nullptr, &error);
    fclose(to);
    REQUIRE(!whole || length == size);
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
    extractor_add_all(&extractor, stream, &error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (!size)
        return 0;
    copy(data, size);
    compare(data, size);
    jail_visit();
    extract(data, size, false);
    extract(data, size, true);
    jail_leave();
    return 0;
}
