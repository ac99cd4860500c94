/* trialbox-unpack ARCHIVE: writes an archive's entries to standard output as TREE_OWNERS
 * (util/archive/archive.h). It makes no file itself. What it can't pass on faithfully is an error.
 * trialbox-unpack --image ..., and --is-tar: see unpack.h. */
#include "rootfs/image/unpack/unpack.h"
#include "units.h"
#include "util/files.h"
#include "util/map.h"

#include <locale.h>

#define ENTRIES_MAX 2000000
#define UNPACKED_MAX (64 * GIB)

typedef struct {
    const char *path;
    uint64_t entries, bytes;
    Map sizes; /* of the files so far, by path */
} Unpacking;

static char *clean_name(const char *name, Error *error) {
    char *clean = name ? path_clean(name) : nullptr;
    if (clean && *clean != '/' && strlen(clean) < PATH_MAX)
        return clean;
    error_set(error, "the entry \"%.200s\" would land outside the fixture", name ? name : "?");
    free(clean);
    return nullptr;
}

static bool count_entry(Unpacking *unpacking, uint64_t size, Error *error) {
    return (++unpacking->entries <= ENTRIES_MAX && size <= UNPACKED_MAX &&
            (unpacking->bytes += size) <= UNPACKED_MAX) ||
           fail(error, "it unpacks to more than 2,000,000 entries or 64 GiB");
}

/* It counts as a file, since a fixture gets a copy. An archive that was given a file twice has it
 * as a link to itself. */
static bool pass_hard_link(Unpacking *unpacking, struct archive_entry *item, const char *path,
                           Error *error) {
    AUTO_FREE char *target = clean_name(archive_entry_hardlink(item), error);
    const uint64_t *known =
        target ? map_lookup(&unpacking->sizes, target, strlen(target)) : nullptr;
    if (!known)
        return target && fail(error, "\"%s\" is a hard link to no file of the archive", path);
    uint64_t size = *known;
    map_put(&unpacking->sizes, path, strlen(path), &size, sizeof size);
    if (!same_text(path, target))
        write_entry(ENTRY_HARD_LINK, path, *archive_entry_stat(item), target);
    return count_entry(unpacking, size, error);
}

static bool pass_entry(Unpacking *unpacking, struct archive *archive, struct archive_entry *item,
                       const char *path, Error *error) {
    if (archive_entry_hardlink(item))
        return pass_hard_link(unpacking, item, path, error);
    struct stat status = *archive_entry_stat(item);
    const char *target = S_ISLNK(status.st_mode) ? archive_entry_symlink(item) : nullptr;
    uint64_t size = S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
    if (!target && !S_ISDIR(status.st_mode) && !S_ISREG(status.st_mode))
        return fail(error, "\"%s\" is neither a file, a folder nor a link", path);
    if (!count_entry(unpacking, target ? strlen(target) : size, error))
        return false;
    if (!S_ISREG(status.st_mode)) {
        write_entry(target ? ENTRY_LINK : ENTRY_FOLDER, path, status, target);
        return true;
    }
    map_put(&unpacking->sizes, path, strlen(path), &size, sizeof size);
    write_entry(ENTRY_FILE, path, status, nullptr);
    return copy_data(archive, size, stdout, error);
}

static bool unpack(Unpacking *unpacking, Error *error) {
    AUTO_ARCHIVE *archive = new_archive();
    archive_read_support_format_tar(archive);
    archive_read_support_format_zip_seekable(archive);
    struct archive_entry *item;
    int state = archive_read_open_filename(archive, unpacking->path, 65536);
    while (state == ARCHIVE_OK &&
           (state = archive_read_next_header(archive, &item)) == ARCHIVE_OK) {
        AUTO_FREE char *path = clean_name(archive_entry_pathname(item), error);
        if (!path || (*path && !pass_entry(unpacking, archive, item, path, error)))
            return false;
    }
    return state == ARCHIVE_EOF || fail_archive(archive, error);
}

int main(int argc, char **argv) {
    static Unpacking unpacking;
    Error error = {.text = "trialbox-unpack: this program is run by trialbox; see trialbox(1)\n"};
    setlocale(LC_CTYPE, "C.UTF-8");
    unpacking.path = argc == 2 ? argv[1] : nullptr;
    if (argc == 2 && same_text(argv[1], "--is-tar"))
        return !input_is_tar();
    bool is_image = argc > 1 && same_text(argv[1], "--image");
    if (is_image ? unpack_image((const char *const *)argv + 2, &error)
                 : unpacking.path && unpack(&unpacking, &error))
        return fflush(stdout) != 0;
    fputs(error.text, stderr);
    return 1;
}
