/* Spreads the sandboxes of all runs on this machine over the CPUs.
 *
 * Each CPU has numbered places, and a sandbox holds one by binding a socket to its name in the
 * abstract namespace (unix(7)). That takes no privilege, and ends with the program. Whoever takes
 * such names can only change where sandboxes go. */
#include "sandbox/internal.h"

#include <sys/socket.h>
#include <sys/un.h>

#define PLACES_MAX 256

/* This program's sockets for each CPU. Any of its sandboxes may give back any of them. */
static struct {
    int *sockets;
    size_t count;
} held[CPU_SETSIZE];

static int take_place(size_t cpu, size_t place) {
    struct sockaddr_un name = {.sun_family = AF_UNIX};
    int length =
        snprintf(name.sun_path + 1, sizeof name.sun_path - 1, "trialbox-cpu-%zu-%zu", cpu, place);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(fd, (struct sockaddr *)&name, offsetof(struct sockaddr_un, sun_path) + 1 + length) < 0)
        close_descriptor(&fd);
    return fd;
}

/* A place that was given back below one that is still held does not mean an idle CPU. */
static int take_top_place(size_t cpu, size_t place) {
    int fd = take_place(cpu, place);
    AUTO_CLOSE int above = fd < 0 ? -1 : take_place(cpu, place + 1);
    if (above < 0)
        close_descriptor(&fd);
    return fd;
}

/* Takes the least used CPUs. Ties are broken by `slot`, the sandbox's number among all on this
 * machine, which alone decides if no place can be had. */
void cpus_take(cpu_set_t *cpus, uint64_t count, uint64_t slot) {
    cpu_set_t allowed;
    size_t numbers[CPU_SETSIZE], total = 0;
    CPU_ZERO(&allowed);
    CPU_ZERO(cpus);
    sched_getaffinity(0, sizeof allowed, &allowed);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &allowed))
            numbers[total++] = cpu;
    for (size_t i = 0, left = smaller(count, total); left; i++) {
        size_t cpu = numbers[(slot * count + i) % total], place = i / total;
        if (CPU_ISSET(cpu, cpus))
            continue;
        int fd = place < PLACES_MAX ? take_top_place(cpu, place) : -1;
        if (fd < 0 && place < PLACES_MAX)
            continue;
        *APPEND(held[cpu].sockets, held[cpu].count) = fd;
        CPU_SET(cpu, cpus);
        left--;
    }
}

void cpus_give_back(const cpu_set_t *cpus) {
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, cpus))
            close_descriptor(&held[cpu].sockets[--held[cpu].count]);
}

const cpu_set_t *sandbox_cpus(const Sandbox *sandbox) {
    return &sandbox->cpus;
}
