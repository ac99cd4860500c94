/* How much of this machine is free for more work: its memory, and the CPUs that this program may
 * use. Both heed the limits of its cgroups. CPUs are judged by their idle time in /proc/stat, which
 * every kernel has, and which counts the work of all users. */
#pragma once

#include "util/memory.h"

#define LOAD_PAUSE 100 /* milliseconds between looks, at least */
/* Work that mostly waits is held to this many at once for each CPU, since all of it may wake at the
 * same time. */
#define WAITERS_PER_CPU 8

typedef struct {
    uint64_t cpus;
    double busy;   /* how many of them, between the last two looks */
    double lately; /* the same, over about ten seconds */
    uint64_t looked_at, busy_ticks, all_ticks;
} Load;

void load_start(Load *load);
/* Updates it, and is true, unless the last look was too recent. */
bool load_look(Load *load);
/* Whether work beyond one piece for each CPU would still find a CPU when it wants one. */
bool load_is_light(const Load *load);

uint64_t memory_available(void);    /* in bytes */
uint64_t cgroup_memory_limit(void); /* the least from its own cgroup up, or UNLIMITED */
