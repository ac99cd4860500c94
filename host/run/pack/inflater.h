/* Inflating a gzip file or one of git's packfiles as its blocks go by, to search what it holds. An
 * Inflater starts as {}, and serves one file after another. */
#pragma once

#include "util/error.h"

#define ZLIB_CONST
#include <zlib.h>

typedef struct {
    z_stream stream;
    enum { AT_NOTHING, AT_TYPE, AT_SIZE, AT_DISTANCE, AT_DATA } place; /* what the next byte is */
    bool is_git;
    int type;    /* of git's object */
    size_t skip; /* bytes that come before that place */
} Inflater;

typedef bool (*SeeInflated)(void *context, const char *data, size_t length, Error *error);

/* Tells a file's kind by its first block. One of another kind inflates to nothing. */
void inflater_start(Inflater *inflater, const char *data, size_t length);
/* Takes each block, also the first. It fails only if `see` does: damage just ends the file. */
bool inflater_add(Inflater *inflater, const char *data, size_t length, SeeInflated see,
                  void *context, Error *error);
void inflater_free(Inflater *inflater);
