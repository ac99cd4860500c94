/* The digests of OCI images: "sha256:" and 64 digits. */
#pragma once

#include "util/error.h"

#include <sodium/crypto_hash_sha256.h>

#define SHA256_PREFIX "sha256:"

/* Finishes it. Any digest but `expected` is an error. */
bool sha256_check(crypto_hash_sha256_state *hash, const char *expected, Error *error);
bool sha256_check_file(int fd, const char *expected, Error *error);
