/* trialbox-unpack ARCHIVE: writes an archive's entries to standard output as a tree
 * (util/archive/archive.h). It makes no file itself. What it can't pass on faithfully is an error.
 * trialbox-unpack --image [DIGEST], and --is-tar: see unpack.h. */
#include "rootfs/image/unpack/unpack.h"
#include "units.h"
#include "util/files.h"

#include <locale.h>

#define ENTRIES_MAX 2000000
#define UNPACKED_MAX (64 * GIB)

typedef struct {
    char *path, *target;
} HardLink;

typedef struct {
    const char *path;
    uint64_t entries, bytes;
    HardLink *links;
    size_t link_count;
} Unpacking;

static char *clean_name(const char *name, Error *error) {
    char *clean = name ? path_clean(name) : NULL;
    if (clean && *clean != '/' && strlen(clean) < PATH_MAX)
        return clean;
    error_set(error, "the entry \"%.200s\" would land outside the fixture", name ? name : "?");
    free(clean);
    return NULL;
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
        char *target = clean_name(archive_entry_hardlink(item), error);
        if (target)
            *APPEND(unpacking->links, unpacking->link_count) = (HardLink){copy_text(path), target};
        return target;
    }
    if (S_ISDIR(status.st_mode))
        return start_entry(unpacking, ENTRY_FOLDER, path, &status, error);
    if (S_ISREG(status.st_mode))
        return start_entry(unpacking, ENTRY_FILE, path, &status, error) &&
               copy_data(archive, (uint64_t)status.st_size, stdout, error);
    const char *target = S_ISLNK(status.st_mode) ? archive_entry_symlink(item) : NULL;
    if (!target)
        return fail(error, "\"%s\" is neither a file, a folder nor a link", path);
    status.st_size = (off_t)strlen(target);
    return start_entry(unpacking, ENTRY_LINK, path, &status, error) && fputs(target, stdout) >= 0;
}

static int compare_targets(const void *left, const void *right) {
    return strcmp(((const HardLink *)left)->target, ((const HardLink *)right)->target);
}

/* A hard link comes after its file has gone by, so a second reading makes it a copy. */
static bool pass_copies(Unpacking *unpacking, struct archive *archive, struct archive_entry *item,
                        const char *path, Error *error) {
    HardLink key = {.target = (char *)path}, *end = unpacking->links + unpacking->link_count;
    HardLink *link =
        bsearch(&key, unpacking->links, unpacking->link_count, sizeof key, compare_targets);
    const struct stat *status = archive_entry_stat(item);
    if (!link || archive_entry_hardlink(item) || !S_ISREG(status->st_mode))
        return true;
    while (link > unpacking->links && compare_targets(link - 1, &key) == 0)
        link--;
    AUTO_FCLOSE FILE *data = tmpfile();
    if (!data || !copy_data(archive, (uint64_t)status->st_size, data, error))
        return data ? false : fail_errno(error, "can't make a temporary file");
    for (; link < end && compare_targets(link, &key) == 0; link++) {
        rewind(data);
        if (link->path && !(start_entry(unpacking, ENTRY_FILE, link->path, status, error) &&
                            tree_copy_data(data, (uint64_t)status->st_size, stdout, error)))
            return false;
        free(link->path);
        link->path = NULL;
    }
    return true;
}

static bool read_archive(Unpacking *unpacking, __typeof__(pass_entry) pass, Error *error) {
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
    if (!read_archive(unpacking, pass_entry, error))
        return false;
    if (!unpacking->link_count)
        return true;
    qsort(unpacking->links, unpacking->link_count, sizeof(HardLink), compare_targets);
    if (!read_archive(unpacking, pass_copies, error))
        return false;
    for (size_t i = 0; i < unpacking->link_count; i++)
        if (unpacking->links[i].path)
            return fail(error, "\"%s\" is a hard link to no file of the archive",
                        unpacking->links[i].path);
    return true;
}

int main(int argc, char **argv) {
    static Unpacking unpacking;
    Error error = {"trialbox-unpack: this program is run by trialbox; see trialbox(1)\n"};
    setlocale(LC_CTYPE, "C.UTF-8");
    unpacking.path = argc == 2 ? argv[1] : NULL;
    if (argc == 2 && same_text(argv[1], "--is-tar"))
        return !input_is_tar();
    bool is_image = argc > 1 && same_text(argv[1], "--image");
    if (is_image ? unpack_image(argv[2], &error) : unpacking.path && unpack(&unpacking, &error))
        return fflush(stdout) != 0;
    fputs(error.text, stderr);
    return 1;
}
