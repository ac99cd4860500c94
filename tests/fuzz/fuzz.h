/* What libFuzzer calls, and how a target reports a broken promise. */
#pragma once

#include "util/buffer.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define REQUIRE(condition) require(condition, #condition)

static inline void require(bool holds, const char *condition) {
    if (!holds) {
        fprintf(stderr, "does not hold: %s\n", condition);
        abort();
    }
}

/* Written apart from the code under test: no part of the path is empty, "." or "..". */
static inline bool stays_beneath(const char *path) {
    AUTO_FREE char *framed = format_text("/%s/", path);
    return !strstr(framed, "//") && !strstr(framed, "/./") && !strstr(framed, "/../");
}
