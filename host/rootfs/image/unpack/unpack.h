/* trialbox-unpack turns an archive into a stream of util/archive/archive.h: a fixture's in main.c,
 * and an image's in image.c. This is what the two share. */
#pragma once

#include "util/archive/archive.h"

#include <archive.h>
#include <archive_entry.h>

#define AUTO_ARCHIVE AUTO(close_archive) struct archive

/* A reader for the usual compressions. The caller adds the formats. */
struct archive *new_archive(void);
void close_archive(struct archive **archive);
bool fail_archive(struct archive *archive, Error *error);
/* Writes an entry to standard output, with the target of a link, or else nullptr. */
void write_entry(EntryKind kind, const char *path, struct stat status, const char *target);
/* The data of the archive's present entry, which must be `size` bytes. */
bool copy_data(struct archive *archive, uint64_t size, FILE *to, Error *error);

/* Writes the tar archive on standard input as TREE_OWNERS, but with a uint64_t after each file's
 * entry. That is 0 if the data follows, or else where in the input it lies. The arguments are:
 *
 *   (none)                   the input is a stream
 *   LENGTH                   it is a whole file, in which large files' data may stay
 *   LENGTH DIGEST [PACKED]   it is an OCI layer, with these SHA-256s after and before decompressing
 */
bool unpack_image(const char *const *arguments, Error *error);
/* Whether standard input is a tar archive with an entry. */
bool input_is_tar(void);
