/* trialbox-unpack ARCHIVE: writes an archive's entries to standard output as a tree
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
    Map links; /* a file's path to the Strings of its hard links that are yet to be written */
} Unpacking;

static char *clean_name(const char *name, Error *error) {
    char *clean = name ? path_clean(name) : nullptr;
    if (clean && *clean != '/' && strlen(clean) < PATH_MAX)
        return clean;
    error_set(error, "the entry \"%.200s\" would land outside the fixture", name ? name : "?");
    free(clean);
    return nullptr;
}

static bool start_entry(Unpacking *unpacking, EntryKind kind, const char *path,
                        const struct stat *status, Error *error) {
    Entry entry;
    entry_describe(&entry, kind, path, status);
    if (++unpacking->entries > ENTRIES_MAX || entry.size > UNPACKED_MAX ||
        (unpacking->bytes += entry.size) > UNPACKED_MAX)
        return fail(error, "it unpacks to more than 2,000,000 entries or 64 GiB");
    tree_write_entry(stdout, &entry);
    return true;
}

static bool pass_entry(Unpacking *unpacking, struct archive *archive, struct archive_entry *item,
                       const char *path, Error *error) {
    struct stat status = *archive_entry_stat(item);
    if (archive_entry_hardlink(item)) {
        AUTO_FREE char *target = clean_name(archive_entry_hardlink(item), error);
        if (!target)
            return false;
        Strings *names = map_lookup(&unpacking->links, target, strlen(target));
        names =
            names ? names
                  : map_put(&unpacking->links, target, strlen(target), &(Strings){}, sizeof *names);
        strings_add(names, path);
        return true;
    }
    if (S_ISDIR(status.st_mode))
        return start_entry(unpacking, ENTRY_FOLDER, path, &status, error);
    if (S_ISREG(status.st_mode))
        return start_entry(unpacking, ENTRY_FILE, path, &status, error) &&
               copy_data(archive, (uint64_t)status.st_size, stdout, error);
    const char *target = S_ISLNK(status.st_mode) ? archive_entry_symlink(item) : nullptr;
    if (!target)
        return fail(error, "\"%s\" is neither a file, a folder nor a link", path);
    status.st_size = (off_t)strlen(target);
    return start_entry(unpacking, ENTRY_LINK, path, &status, error) && fputs(target, stdout) >= 0;
}

/* A hard link comes after its file has gone by, so a second reading makes it a copy. */
static bool pass_copies(Unpacking *unpacking, struct archive *archive, struct archive_entry *item,
                        const char *path, Error *error) {
    Strings *names = map_lookup(&unpacking->links, path, strlen(path));
    const struct stat *status = archive_entry_stat(item);
    if (!names || archive_entry_hardlink(item) || !S_ISREG(status->st_mode))
        return true;
    AUTO_FCLOSE FILE *data = tmpfile();
    if (!data || !copy_data(archive, (uint64_t)status->st_size, data, error))
        return data ? false : fail_errno(error, "can't make a temporary file");
    for (size_t i = 0; i < names->count; i++) {
        rewind(data);
        if (!start_entry(unpacking, ENTRY_FILE, names->items[i], status, error) ||
            !tree_copy_data(data, (uint64_t)status->st_size, stdout, error))
            return false;
    }
    strings_free(names);
    return true;
}

static bool read_archive(Unpacking *unpacking, typeof(pass_entry) pass, Error *error) {
    AUTO_ARCHIVE *archive = new_archive();
    archive_read_support_format_tar(archive);
    archive_read_support_format_zip_seekable(archive);
    struct archive_entry *item;
    int state = archive_read_open_filename(archive, unpacking->path, 65536);
    while (state == ARCHIVE_OK &&
           (state = archive_read_next_header(archive, &item)) == ARCHIVE_OK) {
        AUTO_FREE char *path = clean_name(archive_entry_pathname(item), error);
        if (!path || (*path && !pass(unpacking, archive, item, path, error)))
            return false;
    }
    return state == ARCHIVE_EOF || fail_archive(archive, error);
}

static bool unpack(Unpacking *unpacking, Error *error) {
    if (!read_archive(unpacking, pass_entry, error) ||
        (unpacking->links.count && !read_archive(unpacking, pass_copies, error)))
        return false;
    for (size_t i = 0; i < unpacking->links.count; i++) {
        const Strings *names = unpacking->links.entries[i].value;
        if (names->count)
            return fail(error, "\"%s\" is a hard link to no file of the archive", names->items[0]);
    }
    return true;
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
