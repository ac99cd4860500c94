/* BLAKE2b-256 in hex: the names of layers, and of everything else that is pinned. */
#pragma once

#include "util/buffer.h"

#include <sodium/crypto_generichash.h>

typedef struct {
    char hex[65];
} Digest;

typedef crypto_generichash_state Hasher;

Hasher hasher_new(void);
Hasher hasher_of(const char *text); /* a new one, given its first text */
void hasher_add(Hasher *hasher, const void *data, size_t length);
void hasher_add_text(Hasher *hasher, const char *text); /* with its NUL, so fields can't run on */
void hasher_add_number(Hasher *hasher, uint64_t number);
void hasher_add_strings(Hasher *hasher, const Strings *strings);
bool hasher_add_stream(Hasher *hasher, FILE *stream); /* sets errno */
Digest hasher_finish(Hasher *hasher);

Digest digest_of(const void *data, size_t length);
bool digest_parse(const char *text, Digest *digest);
