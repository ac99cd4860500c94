/* Layers as a stream, for packs and for other machines. docs/pins.md gives the bytes.
 *
 * Modes, times and contents are exact. Files that are hard links of one another, within a layer or
 * between layers, are sent once and are hard links again. Names are digests in hex. The stream
 * marks its own end, so more may follow it. Both calls block. */
#pragma once

#include "store/store.h"

/* Is shown each file's data in blocks, the first at offset 0, and fails to end the export. A path
 * and a link's target are each shown like a small file. */
typedef struct Inspector {
    bool (*inspect)(struct Inspector *self, uint64_t offset, const char *data, size_t length,
                    Error *error);
} Inspector;

/* `had` are layers that the receiver has. It and `inspector` may be nullptr. Each file is checked
 * as it is read. */
bool layers_export(Store *store, const Strings *wanted, const Strings *had, Inspector *inspector,
                   FILE *out, Error *error);

/* The stream may be hostile. Commits its layers only if each has the digest that names it. */
bool layers_import(Store *store, FILE *in, Error *error);
