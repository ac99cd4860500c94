#include "rootfs/build_pause.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

typedef struct {
    atomic_int pauses, under_way;
} Counts;

static Counts unshared, *counts = &unshared;

void builds_share_pause(void) {
    counts =
        mmap(nullptr, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (counts == MAP_FAILED)
        abort(); /* as for any other allocation */
}

/* It counts itself first, so either it sees a new pause, or whoever pauses sees it. */
bool build_begin(void) {
    counts->under_way++;
    if (!counts->pauses)
        return true;
    build_end();
    return false;
}

void build_end(void) {
    counts->under_way--;
}

void builds_pause(void) {
    counts->pauses++;
}

void builds_resume(void) {
    counts->pauses--;
}

bool builds_are_paused(void) {
    return counts->pauses;
}

bool builds_are_under_way(void) {
    return counts->under_way > 0;
}
