/* The lines that differ between two texts, as the hunks of a unified diff. */
#pragma once

#include "util/buffer.h"

typedef struct {
    const char *data;
    size_t length;
} Bytes;

/* The diff is always exact. It is the shortest too, unless finding that would take long. */
void line_diff(Buffer *out, Bytes old, Bytes now);
/* Takes the first line off `text`, with its newline. */
Bytes bytes_take_line(Bytes *text);
