#include "rootfs/image/sha256.h"

#include <sodium/utils.h>

bool sha256_check(crypto_hash_sha256_state *hash, const char *expected, Error *error) {
    unsigned char bytes[crypto_hash_sha256_BYTES];
    char found[sizeof SHA256_PREFIX + 2 * sizeof bytes] = SHA256_PREFIX;
    crypto_hash_sha256_final(hash, bytes);
    sodium_bin2hex(found + strlen(SHA256_PREFIX), 2 * sizeof bytes + 1, bytes, sizeof bytes);
    return same_text(found, expected) ||
           fail(error, "it is damaged: its digest is %s, and should be %.100s", found, expected);
}

bool sha256_check_file(int fd, const char *expected, Error *error) {
    static unsigned char block[65536];
    crypto_hash_sha256_state hash;
    crypto_hash_sha256_init(&hash);
    ssize_t count;
    for (off_t at = 0; (count = pread(fd, block, sizeof block, at)) > 0; at += count)
        crypto_hash_sha256_update(&hash, block, (size_t)count);
    return count < 0 ? fail_errno(error, "can't read it") : sha256_check(&hash, expected, error);
}
