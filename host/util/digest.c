#include "util/digest.h"

#include <endian.h>
#include <sodium/core.h>
#include <sodium/utils.h>

#define DIGEST_BYTES 32
#define BLOCK_SIZE (64 << 10)

Hasher hasher_new(void) {
    Hasher hasher;
    crypto_generichash_init(&hasher, nullptr, 0, DIGEST_BYTES);
    return hasher;
}

Hasher hasher_of(const char *text) {
    Hasher hasher = hasher_new();
    hasher_add_text(&hasher, text);
    return hasher;
}

void hasher_add(Hasher *hasher, const void *data, size_t length) {
    crypto_generichash_update(hasher, data, length);
}

void hasher_add_text(Hasher *hasher, const char *text) {
    hasher_add(hasher, text, strlen(text) + 1);
}

void hasher_add_number(Hasher *hasher, uint64_t number) {
    number = htole64(number);
    hasher_add(hasher, &number, sizeof number);
}

void hasher_add_strings(Hasher *hasher, const Strings *strings) {
    hasher_add_number(hasher, strings->count);
    for (size_t i = 0; i < strings->count; i++)
        hasher_add_text(hasher, strings->items[i]);
}

bool hasher_add_stream(Hasher *hasher, FILE *stream) {
    AUTO_FREE char *block = reallocate(nullptr, BLOCK_SIZE);
    /* Picks the processor's fastest code, which only files are large enough to need. */
    if (sodium_init() < 0)
        return false;
    for (size_t count; (count = fread(block, 1, BLOCK_SIZE, stream));)
        hasher_add(hasher, block, count);
    return !ferror(stream);
}

Digest hasher_finish(Hasher *hasher) {
    unsigned char bytes[DIGEST_BYTES];
    Digest digest;
    crypto_generichash_final(hasher, bytes, sizeof bytes);
    sodium_bin2hex(digest.hex, sizeof digest.hex, bytes, sizeof bytes);
    return digest;
}

Digest digest_of(const void *data, size_t length) {
    Hasher hasher = hasher_new();
    hasher_add(&hasher, data, length);
    return hasher_finish(&hasher);
}

bool digest_parse(const char *text, Digest *digest) {
    size_t length = sizeof digest->hex - 1;
    if (strspn(text, "0123456789abcdef") != length || text[length])
        return false;
    memcpy(digest->hex, text, sizeof digest->hex);
    return true;
}
