#include "results/diff/git_blob.h"

#include <endian.h>
#include <nettle/base16.h>
#include <nettle/sha1.h>
#include <zlib.h>

#define LITERAL_LINE_MAX 52

BlobName git_blob_name(Bytes contents) {
    AUTO_FREE char *header = format_text("blob %zu", contents.length);
    struct sha1_ctx sha;
    uint8_t digest[SHA1_DIGEST_SIZE];
    BlobName name = {};
    sha1_init(&sha);
    sha1_update(&sha, strlen(header) + 1, (const uint8_t *)header);
    sha1_update(&sha, contents.length, (const uint8_t *)contents.data);
    sha1_digest(&sha, sizeof digest, digest);
    base16_encode_update(name.hex, sizeof digest, digest);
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
