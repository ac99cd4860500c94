/* A packfile is a header and then its objects; see gitformat-pack(5). Each has its type and size,
 * then its base if it is a delta, then a zlib stream. A delta spells out the text that is new in
 * it, so none needs to be applied. */
#include "run/pack/inflater.h"

#define GIT_HEADER_SIZE 12
#define GIT_ID_SIZE 20
#define DELTA_BY_DISTANCE 6
#define DELTA_BY_ID 7
#define GZIP_OR_ZLIB (MAX_WBITS + 32)

void inflater_start(Inflater *inflater, const char *data, size_t length) {
    inflater_free(inflater);
    inflater->is_git = length > GIT_HEADER_SIZE && memcmp(data, "PACK\0\0\0", 7) == 0;
    inflater->skip = inflater->is_git ? GIT_HEADER_SIZE : 0;
    if ((inflater->is_git || (length > 2 && memcmp(data, "\x1f\x8b", 2) == 0)) &&
        inflateInit2(&inflater->stream, GZIP_OR_ZLIB) == Z_OK)
        inflater->place = inflater->is_git ? AT_TYPE : AT_DATA;
}

/* A size or distance goes on while its bytes have their top bit set. */
static void take_header_byte(Inflater *inflater, unsigned char byte) {
    if (inflater->skip) {
        inflater->skip--;
        return;
    }
    if (inflater->place == AT_TYPE) {
        inflater->type = byte >> 4 & 7;
        inflater->place = AT_SIZE;
    }
    if (byte & 0x80)
        return;
    inflater->place =
        inflater->place == AT_SIZE && inflater->type == DELTA_BY_DISTANCE ? AT_DISTANCE : AT_DATA;
    inflater->skip = inflater->type == DELTA_BY_ID ? GIT_ID_SIZE : 0;
}

bool inflater_add(Inflater *inflater, const char *data, size_t length, SeeInflated see,
                  void *context, Error *error) {
    static unsigned char block[128 << 10];
    z_stream *stream = &inflater->stream;
    stream->next_in = (const unsigned char *)data;
    stream->avail_in = (unsigned)length;
    for (bool full = false; inflater->place != AT_NOTHING && (stream->avail_in || full);) {
        if (inflater->skip || inflater->place != AT_DATA) {
            stream->avail_in--;
            take_header_byte(inflater, *stream->next_in++);
            continue;
        }
        stream->next_out = block;
        stream->avail_out = sizeof block;
        int state = inflate(stream, Z_NO_FLUSH);
        full = state == Z_OK && !stream->avail_out;
        if (!see(context, (char *)block, sizeof block - stream->avail_out, error))
            return false;
        if (state == Z_STREAM_END && inflateReset(stream) == Z_OK)
            inflater->place = inflater->is_git ? AT_TYPE : AT_DATA;
        else if (state != Z_OK && state != Z_BUF_ERROR)
            inflater->place = AT_NOTHING;
    }
    return true;
}

void inflater_free(Inflater *inflater) {
    inflateEnd(&inflater->stream);
    *inflater = (Inflater){};
}
