#include "unpack/unpack.h"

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
    const char *said = archive_error_string(archive);
    return fail(error, "%s", said ? said : "the archive is damaged or cut short");
}

bool copy_data(struct archive *archive, uint64_t size, FILE *to, Error *error) {
    static char block[65536];
    for (la_ssize_t count; (count = archive_read_data(archive, block, sizeof block));
         size -= (size_t)count)
        if (count < 0 || (uint64_t)count > size || fwrite(block, (size_t)count, 1, to) != 1)
            return fail_archive(archive, error);
    return !size || fail_archive(archive, error);
}
