/* What the two ways of unpacking share. */
#pragma once

#include "util/archive/archive.h"

#include <archive.h>
#include <archive_entry.h>

#define AUTO_ARCHIVE AUTO(close_archive) struct archive

/* One that takes the usual compressions, and no format yet. */
struct archive *new_archive(void);
void close_archive(struct archive **archive);
bool fail_archive(struct archive *archive, Error *error);
/* The data of the archive's present entry, which must be `size` bytes. */
bool copy_data(struct archive *archive, uint64_t size, FILE *to, Error *error);

/* Writes the tar archive on standard input as a full stream. `digest`, if not NULL, is the SHA-256
 * that it must have once it is decompressed. */
bool unpack_image(const char *digest, Error *error);
/* Whether standard input is a tar archive with an entry. */
bool input_is_tar(void);
