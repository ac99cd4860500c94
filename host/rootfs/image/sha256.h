/* The digests of OCI images, downloads and LFS files: "sha256:" and 64 digits. */
#pragma once

#include "util/error.h"

#include <nettle/sha2.h>

#define SHA256_PREFIX "sha256:"

typedef struct sha256_ctx Sha256;

/* Give it data with sha256_update. */
Sha256 sha256_start(void);
/* Any digest but `expected` is an error. */
bool sha256_check(Sha256 *hash, const char *expected, Error *error);
bool sha256_check_file(int fd, const char *expected, Error *error);
