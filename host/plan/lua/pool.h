/* The memory of a Lua state. Lua makes and drops small blocks by the million, and with malloc a
 * large plan takes a fifth more time. So they are cut from chunks, and a free one waits in a list
 * for its size. */
#pragma once

#include <stddef.h>

#define POOL_SPARE_BYTES 8 /* that each block has after its end */
#ifdef __SANITIZE_ADDRESS__
#define POOLED_GRAINS 1 /* no block, so that the sanitizer sees each */
#else
#define POOLED_GRAINS 32
#endif

typedef struct {
    void *free_blocks[POOLED_GRAINS]; /* by their size in grains of 16 bytes */
    void *chunks;                     /* the newest first */
    size_t chunk_left;
} Pool;

/* As realloc, but a size of 0 frees the block. */
void *pool_resize(Pool *pool, void *block, size_t old_size, size_t size);
void pool_free(Pool *pool);
