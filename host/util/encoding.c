#include "util/encoding.h"

#include "util/text.h"

#include <ctype.h>
#include <nettle/base64.h>
#include <zlib.h>

#define GZIP_ONLY (MAX_WBITS + 16)
#define BLOCK_SIZE (64 << 10)

/* Whole files pass through here. libsodium's base64 takes constant time, and so several times as
 * long as Nettle's. */
void base64_encode(Buffer *out, const void *data, size_t length, Base64 kind) {
    struct base64_encode_ctx state;
    (kind == BASE64_URL ? base64url_encode_init : base64_encode_init)(&state);
    char *text = buffer_reserve(out, BASE64_ENCODE_LENGTH(length) + BASE64_ENCODE_FINAL_LENGTH);
    size_t size = base64_encode_update(&state, text, length, data);
    size += base64_encode_final(&state, text + size);
    while (kind == BASE64_URL && size && text[size - 1] == '=')
        size--;
    buffer_resize(out, out->length + size);
}

/* The check of the length refuses white space, which Nettle passes over. */
bool base64_decode(Buffer *out, const char *text) {
    struct base64_decode_ctx state;
    base64_decode_init(&state);
    size_t length = strlen(text), size = BASE64_DECODE_LENGTH(length);
    bool ok =
        base64_decode_update(&state, &size, (uint8_t *)buffer_reserve(out, size), length, text) &&
        base64_decode_final(&state) && BASE64_ENCODE_RAW_LENGTH(size) == length;
    buffer_resize(out, out->length + (ok ? size : 0));
    return ok;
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
