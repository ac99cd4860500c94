/* Arithmetic on amounts that can't be negative, such as spans of time. */
#pragma once

#include "util/memory.h"

static inline uint64_t larger(uint64_t a, uint64_t b) {
    return a > b ? a : b;
}

/* a - b, or 0 if b is larger. */
static inline uint64_t less_by(uint64_t a, uint64_t b) {
    return a - smaller(a, b);
}
