#include "rootfs/image/sha256.h"

#include <sodium/crypto_hash_sha256.h>
#include <sodium/utils.h>

bool sha256_check(const unsigned char bytes[SHA256_BYTES], const char *expected, Error *error) {
    char found[sizeof SHA256_PREFIX + 2 * (size_t)SHA256_BYTES] = SHA256_PREFIX;
    sodium_bin2hex(found + strlen(SHA256_PREFIX), sizeof found - strlen(SHA256_PREFIX), bytes,
                   SHA256_BYTES);
    return same_text(found, expected) ||
           fail(error, "it is damaged: its digest is %s, and should be %.100s", found, expected);
}

bool sha256_check_text(const char *text, size_t length, const char *expected, Error *error) {
    unsigned char bytes[SHA256_BYTES];
    crypto_hash_sha256(bytes, (const unsigned char *)text, length);
    return sha256_check(bytes, expected, error);
}

bool sha256_check_file(int fd, const char *expected, Error *error) {
    static unsigned char block[65536];
    crypto_hash_sha256_state hash;
    crypto_hash_sha256_init(&hash);
    ssize_t count;
    for (off_t at = 0; (count = pread(fd, block, sizeof block, at)) > 0; at += count)
        crypto_hash_sha256_update(&hash, block, (size_t)count);
    unsigned char bytes[SHA256_BYTES];
    crypto_hash_sha256_final(&hash, bytes);
    return count < 0 ? fail_errno(error, "can't read it") : sha256_check(bytes, expected, error);
}
