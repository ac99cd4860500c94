#include "sandbox/init/batching.h"

#include <time.h>

/* Too little to fill a pipe during a rest, so no writer waits. */
#define PERIOD_MILLISECONDS 100
#define PERIOD_BYTES_MAX 16384

void pace_note(Pace *pace, size_t count) {
    struct timespec time = {0};
    clock_gettime(CLOCK_MONOTONIC, &time);
    uint64_t now = (uint64_t)time.tv_sec * 1000 + (uint64_t)time.tv_nsec / 1000000;
    pace->bytes += count;
    bool little = pace->bytes <= PERIOD_BYTES_MAX;
    if (now - pace->since >= PERIOD_MILLISECONDS)
        *pace = (Pace){.since = now, .trickles = pace->since && little};
    pace->trickles &= little;
}
