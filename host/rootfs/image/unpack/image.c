/* A root file system, or a layer of one. One reader decompresses and a second reads the tar, so
 * that the bytes between them can be hashed. */
#include "rootfs/image/sha256.h"
#include "rootfs/image/unpack/unpack.h"
#include "units.h"
#include "util/files.h"

/* More than the largest image with its headers. It ends an endless input that yields no entry. */
#define TAR_SIZE_MAX (80 * GIB)

typedef struct {
    struct archive *compressed;
    crypto_hash_sha256_state hash;
    bool hashing, ended;
    uint64_t length;
} Tar;

static la_ssize_t read_tar(struct archive *archive, void *context, const void **data) {
    Tar *tar = context;
    size_t length = 0;
    la_int64_t offset;
    int state =
        tar->ended ? ARCHIVE_EOF : archive_read_data_block(tar->compressed, data, &length, &offset);
    if ((tar->ended = state == ARCHIVE_EOF))
        return 0;
    if (state != ARCHIVE_OK || (tar->length += length) > TAR_SIZE_MAX) {
        const char *message = archive_error_string(tar->compressed);
        archive_set_error(archive, EIO, "%s",
                          state == ARCHIVE_OK ? "it unpacks to more than 80 GiB"
                          : message           ? message
                                              : "the archive is damaged or cut short");
        return -1;
    }
    if (tar->hashing)
        crypto_hash_sha256_update(&tar->hash, *data, length);
    return (la_ssize_t)length;
}

/* An absolute name is one in the image. */
static char *image_path(const char *name, Error *error) {
    char *clean = name ? path_clean(name + strspn(name, "/")) : nullptr;
    if (!clean)
        error_set(error, "the entry \"%.200s\" would land outside the image", name ? name : "?");
    if (!clean || !*clean || entry_path_is_valid(clean))
        return clean;
    error_set(error, "%.100s…: more than %d folders deep, or too long", clean, TREE_DEPTH_MAX);
    free(clean);
    return nullptr;
}

static uint32_t narrow_id(la_int64_t id) {
    return (uint32_t)smaller((uint64_t)id, UINT32_MAX);
}

/* A device or pipe is left out, but still takes the place of what was there. */
static bool pass_entry(struct archive *archive, struct archive_entry *item, Error *error) {
    AUTO_FREE char *path = image_path(archive_entry_pathname(item), error);
    const char *linked = archive_entry_hardlink(item);
    AUTO_FREE char *first = path && linked ? image_path(linked, error) : nullptr;
    if (!path || (linked && !first))
        return false;
    if (!*path || (linked && starts_with(path, "dev/")))
        return true;
    struct stat status = *archive_entry_stat(item);
    EntryKind kind = linked                    ? ENTRY_HARD_LINK
                     : S_ISDIR(status.st_mode) ? ENTRY_FOLDER
                     : S_ISREG(status.st_mode) ? ENTRY_FILE
                     : S_ISLNK(status.st_mode) ? ENTRY_LINK
                                               : ENTRY_DELETED;
    const char *target = kind == ENTRY_LINK ? archive_entry_symlink(item) : first;
    if ((linked || kind == ENTRY_LINK) && (!target || !*target || strlen(target) >= PATH_MAX))
        return fail(error, "the link \"%.200s\" has no target, or too long a one", path);
    Entry entry;
    status.st_size = target ? (off_t)strlen(target) : status.st_size;
    status.st_uid = narrow_id(archive_entry_uid(item));
    status.st_gid = narrow_id(archive_entry_gid(item));
    entry_describe(&entry, kind, path, &status);
    entry_write(stdout, TREE_OWNERS, &entry);
    if (target)
        fputs(target, stdout);
    return kind != ENTRY_FILE || copy_data(archive, entry.size, stdout, error);
}

static bool pass_entries(struct archive *archive, Tar *tar, Error *error) {
    struct archive_entry *item;
    archive_read_support_format_tar(archive);
    archive_read_support_format_empty(archive);
    if (archive_read_open(archive, tar, nullptr, read_tar, nullptr) != ARCHIVE_OK)
        return fail(error, "it is not a tar archive, or is damaged");
    /* A warning is about a name that is not UTF-8, or an attribute that we drop anyway. */
    int state;
    while ((state = archive_read_next_header(archive, &item)) == ARCHIVE_OK ||
           state == ARCHIVE_WARN)
        if (!pass_entry(archive, item, error))
            return false;
    /* To the very end, where a compression has its checksum. */
    for (const void *padding; state == ARCHIVE_EOF && !tar->ended;)
        state = read_tar(archive, tar, &padding) < 0 ? ARCHIVE_FATAL : state;
    return state == ARCHIVE_EOF || fail_archive(archive, error);
}

bool unpack_image(const char *digest, Error *error) {
    static char buffer[65536];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    AUTO_ARCHIVE *compressed = new_archive();
    Tar tar = {.compressed = compressed, .hashing = digest};
    AUTO_ARCHIVE *archive = archive_read_new();
    struct archive_entry *whole;
    crypto_hash_sha256_init(&tar.hash);
    archive_read_support_format_raw(compressed);
    archive_read_support_format_empty(compressed);
    int state = archive_read_open_fd(compressed, STDIN_FILENO, sizeof buffer);
    if (state == ARCHIVE_OK)
        state = archive_read_next_header(compressed, &whole);
    if (!(tar.ended = state == ARCHIVE_EOF) && state != ARCHIVE_OK)
        return fail_archive(compressed, error);
    return pass_entries(archive, &tar, error) &&
           (!digest || sha256_check(&tar.hash, digest, error));
}

bool input_is_tar(void) {
    AUTO_ARCHIVE *archive = new_archive();
    struct archive_entry *item;
    archive_read_support_format_tar(archive);
    int state = archive_read_open_fd(archive, STDIN_FILENO, 65536);
    state = state == ARCHIVE_OK ? archive_read_next_header(archive, &item) : ARCHIVE_FATAL;
    return state == ARCHIVE_OK || state == ARCHIVE_WARN;
}
