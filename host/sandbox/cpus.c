/* Spreads this program's sandboxes over the CPUs that it may use. */
#include "sandbox/internal.h"

static unsigned users[CPU_SETSIZE];

/* Takes the least used CPUs. Ties are broken by `slot`, the sandbox's number among all on this
 * machine, so separate runs tend to land on separate CPUs. */
void cpus_take(cpu_set_t *cpus, uint64_t count, uint64_t slot) {
    cpu_set_t allowed;
    size_t numbers[CPU_SETSIZE], total = 0;
    CPU_ZERO(&allowed);
    CPU_ZERO(cpus);
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            numbers[total++] = cpu;
    for (uint64_t taken = 0; taken < count && taken < total; taken++) {
        size_t best = CPU_SETSIZE;
        for (size_t i = 0; i < total; i++) {
            size_t cpu = numbers[(slot * count + i) % total];
            if (!CPU_ISSET(cpu, cpus) && (best == CPU_SETSIZE || users[cpu] < users[best]))
                best = cpu;
        }
        if (best == CPU_SETSIZE)
            return;
        CPU_SET(best, cpus);
        users[best]++;
    }
}

void cpus_give_back(const cpu_set_t *cpus) {
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, cpus))
            users[cpu]--;
}
