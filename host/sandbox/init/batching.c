#include "sandbox/init/init.h"

/* Too little to fill a pipe during a pause, so no writer waits. */
#define PERIOD_MILLISECONDS 100
#define PERIOD_BYTES_MAX 16384

void batching_note_read(Batching *batching, size_t count) {
    uint64_t now = milliseconds_now();
    batching->bytes += count;
    bool little = batching->bytes <= PERIOD_BYTES_MAX;
    if (now - batching->since >= PERIOD_MILLISECONDS)
        *batching = (Batching){.since = now, .slow = batching->since && little};
    batching->slow &= little;
}
