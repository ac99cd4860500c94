#include "rootfs/image/sha256.h"

#include <nettle/base16.h>

Sha256 sha256_start(void) {
    Sha256 hash;
    sha256_init(&hash);
    return hash;
}

bool sha256_check(Sha256 *hash, const char *expected, Error *error) {
    uint8_t bytes[SHA256_DIGEST_SIZE];
    char found[sizeof SHA256_PREFIX + 2 * sizeof bytes] = SHA256_PREFIX;
    sha256_digest(hash, sizeof bytes, bytes);
    base16_encode_update(found + strlen(SHA256_PREFIX), sizeof bytes, bytes);
    return same_text(found, expected) ||
           fail(error, "it is damaged: its digest is %s, and should be %.100s", found, expected);
}

bool sha256_check_file(int fd, const char *expected, Error *error) {
    static uint8_t block[65536];
    Sha256 hash = sha256_start();
    ssize_t count;
    for (off_t at = 0; (count = pread(fd, block, sizeof block, at)) > 0; at += count)
        sha256_update(&hash, (size_t)count, block);
    return count < 0 ? fail_errno(error, "can't read it") : sha256_check(&hash, expected, error);
}
