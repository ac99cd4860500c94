#include "sandbox/init/init.h"

#include <time.h>

/* Too little to fill a pipe during a pause, so no writer waits. */
#define PERIOD_MILLISECONDS 100
#define PERIOD_BYTES_MAX 16384

void batching_note_read(Batching *batching, size_t count) {
    struct timespec time = {};
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t now = (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000;
    batching->bytes += count;
    bool little = batching->bytes <= PERIOD_BYTES_MAX;
    if (now - batching->since >= PERIOD_MILLISECONDS)
        *batching = (Batching){.since = now, .slow = batching->since && little};
    batching->slow &= little;
}
