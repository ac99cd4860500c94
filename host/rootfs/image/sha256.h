/* The digests of OCI images: "sha256:" and 64 digits. */
#pragma once

#include "util/error.h"

#include <sodium/crypto_hash_sha256.h>

#define SHA256_PREFIX "sha256:"

typedef crypto_hash_sha256_state Sha256;

void sha256_start(Sha256 *hash);
void sha256_add(Sha256 *hash, const void *data, size_t length);
/* Finishes it. Any digest but `expected` is an error. */
bool sha256_check(Sha256 *hash, const char *expected, Error *error);
bool sha256_check_file(int fd, const char *expected, Error *error);
