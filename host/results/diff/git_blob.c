/* SHA-1 (RFC 3174) is spelled out here, because a shared library for it would slow down the start
 * of every command. */
#include "results/diff/git_blob.h"

#include <endian.h>
#include <zlib.h>

#define LITERAL_LINE_MAX 52

typedef struct {
    uint32_t state[5];
    uint32_t block[16];
    uint64_t length;
} Sha1;

static uint32_t rotate(uint32_t word, int bits) {
    return word << bits | word >> (32 - bits);
}

static void sha1_compress(Sha1 *sha) {
    uint32_t words[16], *state = sha->state; /* only the last 16 of the 80 words are needed */
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3], e = state[4];
#pragma GCC unroll 80
    for (int i = 0; i < 80; i++) {
        uint32_t *word = &words[i % 16];
        *word =
            i < 16
                ? be32toh(sha->block[i])
                : rotate(words[(i - 3) % 16] ^ words[(i - 8) % 16] ^ words[(i - 14) % 16] ^ *word,
                         1);
        uint32_t mix = i < 20   ? ((b & c) | (~b & d)) + 0x5a827999
                       : i < 40 ? (b ^ c ^ d) + 0x6ed9eba1
                       : i < 60 ? ((b & c) | (b & d) | (c & d)) + 0x8f1bbcdc
                                : (b ^ c ^ d) + 0xca62c1d6;
        uint32_t next = rotate(a, 5) + mix + e + *word;
        e = d, d = c, c = rotate(b, 30), b = a, a = next;
    }
    state[0] += a, state[1] += b, state[2] += c, state[3] += d, state[4] += e;
}

static void sha1_add(Sha1 *sha, const void *data, size_t length) {
    for (size_t done = 0, count; done < length; done += count) {
        count = smaller(length - done, 64 - sha->length % 64);
        memcpy((char *)sha->block + sha->length % 64, (const char *)data + done, count);
        if ((sha->length += count) % 64 == 0)
            sha1_compress(sha);
    }
}

BlobName git_blob_name(Bytes contents) {
    static const unsigned char padding[64] = {0x80};
    Sha1 sha = {.state = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476, 0xc3d2e1f0}};
    char header[32];
    sha1_add(&sha, header,
             (size_t)snprintf(header, sizeof header, "blob %zu", contents.length) + 1);
    sha1_add(&sha, contents.data, contents.length);
    uint64_t bits = htobe64(sha.length * 8);
    sha1_add(&sha, padding, 64 - (sha.length + sizeof bits) % 64);
    sha1_add(&sha, &bits, sizeof bits);
    BlobName name;
    for (size_t i = 0; i < LENGTH(sha.state); i++)
        snprintf(name.hex + 8 * i, 9, "%08x", sha.state[i]);
    return name;
}

/* git wants zlib's framing, and does not mind that nothing is compressed. */
static void add_zlib(Buffer *out, Bytes contents) {
    uLongf length = compressBound(contents.length);
    if (compress2((Bytef *)buffer_reserve(out, length), &length, (const Bytef *)contents.data,
                  contents.length, Z_NO_COMPRESSION) != Z_OK)
        abort(); /* out of memory */
    buffer_resize(out, out->length + length);
}

static void add_base85(Buffer *out, const char *data, size_t length) {
    static const char digits[] = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"
                                 "!#$%&()*+-;<=>?@^_`{|}~";
    for (size_t i = 0; i < length; i += 4) {
        uint32_t word = 0;
        char group[5];
        memcpy(&word, data + i, smaller(4, length - i));
        word = be32toh(word);
        for (int place = 4; place >= 0; place--, word /= 85)
            group[place] = digits[word % 85];
        buffer_add(out, group, sizeof group);
    }
}

void git_blob_add_literal(Buffer *out, Bytes contents) {
    AUTO_BUFFER packed = {};
    add_zlib(&packed, contents);
    buffer_printf(out, "literal %zu\n", contents.length);
    for (size_t done = 0, count; done < packed.length; done += count) {
        count = smaller(packed.length - done, LITERAL_LINE_MAX);
        buffer_add_char(out, (char)(count <= 26 ? 'A' + count - 1 : 'a' + count - 27));
        add_base85(out, packed.data + done, count);
        buffer_add_char(out, '\n');
    }
    buffer_add_char(out, '\n');
}
