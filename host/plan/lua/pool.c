#include "plan/lua/pool.h"

#include "units.h"
#include "util/memory.h"

#define CHUNK_SIZE (64 * KIB)
#define GRAIN 16

static size_t grains_of(size_t size) {
    return (size + POOL_SPARE_BYTES + GRAIN - 1) / GRAIN;
}

static void push_block(void **list, void *block) {
    *(void **)block = *list;
    *list = block;
}

static void *pop_block(void **list) {
    void *block = *list;
    *list = *(void **)block;
    return block;
}

static void *take_block(Pool *pool, size_t grains) {
    if (grains >= POOLED_GRAINS)
        return malloc(grains * GRAIN);
    if (pool->free_blocks[grains])
        return pop_block(&pool->free_blocks[grains]);
    if (pool->chunk_left < grains * GRAIN) {
        void *chunk = malloc(CHUNK_SIZE);
        if (!chunk)
            return nullptr;
        push_block(&pool->chunks, chunk);
        pool->chunk_left = CHUNK_SIZE - GRAIN;
    }
    pool->chunk_left -= grains * GRAIN;
    return (char *)pool->chunks + GRAIN + pool->chunk_left;
}

void *pool_resize(Pool *pool, void *block, size_t old_size, size_t size) {
    size_t had = grains_of(old_size), wanted = grains_of(size);
    if (block && size && had >= POOLED_GRAINS && wanted >= POOLED_GRAINS)
        return realloc(block, wanted * GRAIN);
    void *resized = size ? take_block(pool, wanted) : nullptr;
    if (!block || (size && !resized))
        return resized;
    if (size)
        memcpy(resized, block, smaller(size, old_size));
    if (had >= POOLED_GRAINS)
        free(block);
    else
        push_block(&pool->free_blocks[had], block);
    return resized;
}

void pool_free(Pool *pool) {
    while (pool->chunks)
        free(pop_block(&pool->chunks));
}
