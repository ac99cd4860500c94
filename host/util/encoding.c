#include "util/encoding.h"

#include "util/text.h"

#include <ctype.h>
#include <zlib.h>

#define GZIP_ONLY (MAX_WBITS + 16)
#define BLOCK_SIZE (64 << 10)

/* libsodium's takes constant time, and so several times as long. Whole files pass through here. */
static const char base64_digits[][65] = {
    [BASE64_PLAIN] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/",
    [BASE64_URL] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"};

void base64_encode(Buffer *out, const void *data, size_t length, Base64 kind) {
    const unsigned char *bytes = data;
    size_t size = (length + 2) / 3 * 4, padding = (3 - length % 3) % 3;
    char *text = buffer_reserve(out, size);
    for (size_t i = 0; i < length; i += 3) {
        uint32_t group = (uint32_t)(bytes[i] << 16 | (i + 1 < length ? bytes[i + 1] << 8 : 0) |
                                    (i + 2 < length ? bytes[i + 2] : 0));
        for (int shift = 18; shift >= 0; shift -= 6)
            *text++ = base64_digits[kind][group >> shift & 63];
    }
    memset(text - padding, '=', padding);
    buffer_resize(out, out->length + size - (kind == BASE64_URL ? padding : 0));
}

bool base64_decode(Buffer *out, const char *text) {
    size_t count = strspn(text, base64_digits[BASE64_PLAIN]), padding = -count % 4;
    if (padding > 2 || !same_text(text + count, &"=="[2 - padding]))
        return false;
    unsigned char values[256] = {};
    for (unsigned char value = 0; value < 64; value++)
        values[(unsigned char)base64_digits[BASE64_PLAIN][value]] = value;
    char *bytes = buffer_reserve(out, (count + padding) / 4 * 3);
    for (const unsigned char *at = (const void *)text; *at; at += 4) {
        int group = values[at[0]] << 18 | values[at[1]] << 12 | values[at[2]] << 6 | values[at[3]];
        for (int shift = 16; shift >= 0; shift -= 8)
            *bytes++ = (char)(group >> shift);
    }
    buffer_resize(out, out->length + count * 3 / 4);
    return true;
}

void percent_encode(Buffer *out, const char *text, size_t length, const char *kept) {
    for (size_t i = 0; i < length; i++) {
        bool stays = text[i] && (strchr(ALPHANUMERIC "-._~", text[i]) || strchr(kept, text[i]));
        buffer_printf(out, stays ? "%c" : "%%%02X", (unsigned char)text[i]);
    }
}

void percent_decode(Buffer *out, const char *text, size_t length) {
    for (size_t i = 0; i < length; i++) {
        bool is_escape = text[i] == '%' && i + 2 < length && isxdigit((unsigned char)text[i + 1]) &&
                         isxdigit((unsigned char)text[i + 2]);
        long code = is_escape ? strtol((char[]){text[i + 1], text[i + 2], 0}, nullptr, 16) : 0;
        buffer_add_char(out, (char)(code ? code : text[i]));
        i += code ? 2 : 0;
    }
}

void gzip_encode(Buffer *out, const void *data, size_t length) {
    z_stream stream = {.next_in = (Bytef *)data, .avail_in = (uInt)length};
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_ONLY, MAX_MEM_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        abort(); /* for lack of memory */
    stream.avail_out = (uInt)deflateBound(&stream, length);
    stream.next_out = (Bytef *)buffer_reserve(out, stream.avail_out);
    deflate(&stream, Z_FINISH);
    buffer_resize(out, out->length + stream.total_out);
    deflateEnd(&stream);
}

bool gzip_decode(Buffer *out, const void *data, size_t length, size_t size_max) {
    z_stream stream = {.next_in = (Bytef *)data, .avail_in = (uInt)length};
    int state = inflateInit2(&stream, GZIP_ONLY);
    while (state == Z_OK && out->length <= size_max) {
        stream.next_out = (Bytef *)buffer_reserve(out, BLOCK_SIZE);
        stream.avail_out = BLOCK_SIZE;
        state = inflate(&stream, Z_NO_FLUSH);
        buffer_resize(out, out->length + BLOCK_SIZE - stream.avail_out);
    }
    inflateEnd(&stream);
    return state == Z_STREAM_END && !stream.avail_in;
}
