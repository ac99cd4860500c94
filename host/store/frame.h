/* The parts of a stream of layers: a header in little-endian order, a path, and `size` bytes. */
#pragma once

#include "util/memory.h"

/* Beside these, each kind of a manifest's items is a frame. */
typedef enum {
    FRAME_LAYER = 'L',  /* its path is the layer's name; its items follow, as in its manifest */
    FRAME_SHARED = 'h', /* a hard link; its data is LAYER/PATH of a file that came before */
    FRAME_END = 'E',
} FrameKind;

typedef struct {
    uint16_t kind, mode;
    uint32_t path_length;
    uint64_t size, time;
} Frame;
