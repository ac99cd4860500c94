#include "rootfs/image/unpack/unpack.h"

struct archive *new_archive(void) {
    struct archive *archive = archive_read_new();
    archive_read_support_filter_gzip(archive);
    archive_read_support_filter_bzip2(archive);
    archive_read_support_filter_xz(archive);
    archive_read_support_filter_lzma(archive);
    archive_read_support_filter_lzip(archive);
    archive_read_support_filter_lz4(archive);
    archive_read_support_filter_zstd(archive);
    return archive;
}

void close_archive(struct archive **archive) {
    archive_read_free(*archive);
}

bool fail_archive(struct archive *archive, Error *error) {
    const char *message = archive_error_string(archive);
    return fail(error, "%s", message ? message : "the archive is damaged or cut short");
}

void write_entry(EntryKind kind, const char *path, struct stat status, const char *target) {
    Entry entry;
    status.st_size = target ? (off_t)strlen(target) : status.st_size;
    entry_describe(&entry, kind, path, &status);
    entry_write(stdout, TREE_OWNERS, &entry);
    if (target)
        fputs(target, stdout);
}

static bool write_zeros(uint64_t count, FILE *to) {
    static const char zeros[65536];
    while (count && fwrite(zeros, smaller(count, sizeof zeros), 1, to) == 1)
        count -= smaller(count, sizeof zeros);
    return !count;
}

/* By blocks, since archive_read_data leaves out the hole at the end of a sparse file. */
bool copy_data(struct archive *archive, uint64_t size, FILE *to, Error *error) {
    uint64_t done = 0;
    for (int state = ARCHIVE_OK; state == ARCHIVE_OK;) {
        const void *block = nullptr;
        size_t length = 0;
        la_int64_t offset = (la_int64_t)done;
        state = archive_read_data_block(archive, &block, &length, &offset);
        if (state == ARCHIVE_EOF && done == size)
            return true;
        uint64_t start = (uint64_t)offset;
        if (state < ARCHIVE_OK || start < done || start > size || length > size - start ||
            !write_zeros(start - done, to) || (length && fwrite(block, length, 1, to) != 1))
            return fail_archive(archive, error);
        done = start + length;
    }
    return done == size || fail_archive(archive, error);
}
