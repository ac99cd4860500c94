/* The digests of OCI images: "sha256:" and 64 digits. */
#pragma once

#include "util/error.h"

#define SHA256_PREFIX "sha256:"
#define SHA256_BYTES 32

/* Any digest but `expected` is an error. */
bool sha256_check(const unsigned char bytes[SHA256_BYTES], const char *expected, Error *error);
bool sha256_check_text(const char *text, size_t length, const char *expected, Error *error);
bool sha256_check_file(int fd, const char *expected, Error *error);
