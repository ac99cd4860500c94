/* A root file system, or a layer of one. One reader decompresses and a second reads the tar, so
 * that the bytes between them can be hashed. */
#include "rootfs/image/sha256.h"
#include "rootfs/image/unpack/unpack.h"
#include "units.h"
#include "util/files.h"

/* More than the largest image with its headers. It ends an endless input that yields no entry. */
#define TAR_SIZE_MAX (80 * GIB)
#define TAR_BLOCK 512
/* Smaller files are passed on at once, so that the input is still read mostly in order. */
#define LEFT_IN_PLACE_MIN MIB

typedef struct {
    uint64_t unread; /* of the input */
    struct archive *compressed;
    Sha256 *hash; /* nullptr if there is no digest to check */
    bool ended;
    bool is_plain_file; /* then there is only the second reader */
    uint64_t length;
} Tar;

static la_ssize_t read_input(struct archive *archive, void *context, const void **data) {
    static char block[65536];
    Tar *tar = context;
    ssize_t count = read(STDIN_FILENO, block, smaller(tar->unread, sizeof block));
    if (count < 0)
        archive_set_error(archive, errno, "can't read it: %s", strerror(errno));
    else
        tar->unread -= (uint64_t)count;
    *data = block;
    return count;
}

/* libarchive reads what could not be skipped, and so finds an archive that is cut short. */
static la_int64_t skip_input(struct archive *, void *context, la_int64_t count) {
    Tar *tar = context;
    if ((uint64_t)count > tar->unread || lseek(STDIN_FILENO, count, SEEK_CUR) < 0)
        return 0;
    tar->unread -= (uint64_t)count;
    return count;
}

/* It leaves the input where it was. */
static bool check_input(Tar tar, const char *expected, Error *error) {
    Sha256 hash = sha256_start();
    off_t start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    const void *data;
    la_ssize_t count;
    while ((count = read_input(tar.compressed, &tar, &data)) > 0)
        sha256_update(&hash, (size_t)count, data);
    lseek(STDIN_FILENO, start, SEEK_SET);
    return count < 0 ? fail_archive(tar.compressed, error) : sha256_check(&hash, expected, error);
}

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
    if (tar->hash)
        sha256_update(tar->hash, length, *data);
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

static bool pass_data(struct archive *archive, uint64_t size, bool may_stay, Error *error) {
    uint64_t start =
        may_stay && size >= LEFT_IN_PLACE_MIN ? (uint64_t)archive_filter_bytes(archive, 0) : 0;
    fwrite(&start, sizeof start, 1, stdout);
    if (!start)
        return copy_data(archive, size, stdout, error);
    uint64_t end = start + (size + TAR_BLOCK - 1) / TAR_BLOCK * TAR_BLOCK;
    return (archive_read_data_skip(archive) == ARCHIVE_OK &&
            (uint64_t)archive_filter_bytes(archive, 0) == end) ||
           fail_archive(archive, error);
}

/* A device or pipe is left out, but still takes the place of what was there. */
static bool pass_entry(struct archive *archive, struct archive_entry *item, const Tar *tar,
                       Error *error) {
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
    status.st_uid = narrow_id(archive_entry_uid(item));
    status.st_gid = narrow_id(archive_entry_gid(item));
    write_entry(kind, path, status, target);
    bool may_stay = tar->is_plain_file && !archive_entry_sparse_count(item);
    return kind != ENTRY_FILE || pass_data(archive, (uint64_t)status.st_size, may_stay, error);
}

static bool pass_entries(struct archive *archive, Tar *tar, Error *error) {
    struct archive_entry *item;
    archive_read_support_format_tar(archive);
    archive_read_support_format_empty(archive);
    int state = tar->is_plain_file
                    ? archive_read_open2(archive, tar, nullptr, read_input, skip_input, nullptr)
                    : archive_read_open(archive, tar, nullptr, read_tar, nullptr);
    if (state != ARCHIVE_OK)
        return fail(error, "it is not a tar archive, or is damaged");
    /* A warning is about a name that is not UTF-8, or an attribute that we drop anyway. */
    while ((state = archive_read_next_header(archive, &item)) == ARCHIVE_OK ||
           state == ARCHIVE_WARN)
        if (!pass_entry(archive, item, tar, error))
            return false;
    /* To the very end, where a compression has its checksum. */
    for (const void *padding; state == ARCHIVE_EOF && !tar->ended && !tar->is_plain_file;)
        state = read_tar(archive, tar, &padding) < 0 ? ARCHIVE_FATAL : state;
    return state == ARCHIVE_EOF || fail_archive(archive, error);
}

bool unpack_image(const char *const *arguments, Error *error) {
    static char buffer[65536];
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    uint64_t length = arguments[0] ? strtoull(arguments[0], nullptr, 10) : UINT64_MAX;
    const char *digest = arguments[0] ? arguments[1] : nullptr;
    AUTO_ARCHIVE *compressed = new_archive();
    Sha256 hash = sha256_start();
    Tar tar = {.unread = length, .compressed = compressed, .hash = digest ? &hash : nullptr};
    if (digest && arguments[2] && !check_input(tar, arguments[2], error))
        return false;
    AUTO_ARCHIVE *archive = archive_read_new();
    struct archive_entry *whole;
    archive_read_support_format_raw(compressed);
    archive_read_support_format_empty(compressed);
    int state = archive_read_open(compressed, &tar, nullptr, read_input, nullptr);
    if (state == ARCHIVE_OK)
        state = archive_read_next_header(compressed, &whole);
    if (!(tar.ended = state == ARCHIVE_EOF) && state != ARCHIVE_OK)
        return fail_archive(compressed, error);
    if (arguments[0] && !digest && archive_filter_code(compressed, 0) == ARCHIVE_FILTER_NONE &&
        lseek(STDIN_FILENO, 0, SEEK_SET) == 0)
        tar = (Tar){.unread = length, .is_plain_file = true};
    return pass_entries(archive, &tar, error) && (!digest || sha256_check(&hash, digest, error));
}

bool input_is_tar(void) {
    AUTO_ARCHIVE *archive = new_archive();
    struct archive_entry *item;
    archive_read_support_format_tar(archive);
    int state = archive_read_open_fd(archive, STDIN_FILENO, 65536);
    state = state == ARCHIVE_OK ? archive_read_next_header(archive, &item) : ARCHIVE_FATAL;
    return state == ARCHIVE_OK || state == ARCHIVE_WARN;
}
