#include "site/load.h"

#include "site/site.h"
#include "units.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/parallel.h"

#include <sched.h>

#define LATELY (10 * SECOND)
/* Shares of the CPUs. At half, work that wakes seldom has to queue. */
#define LIGHT_NOW 0.75
#define LIGHT_LATELY 0.5

/* The number that is the file's first or second word. "max" and -1 are UNLIMITED. */
static uint64_t read_number(const char *folder, const char *name, bool second) {
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_BUFFER text = {};
    uint64_t number;
    char *rest = file_read(path, KIB, &text, IGNORED) ? text.data : nullptr;
    const char *word = strsep(&rest, " \n");
    word = second ? strsep(&rest, " \n") : word;
    return word && parse_count(word, &number) && number ? number : UNLIMITED;
}

static uint64_t read_memory(const char *folder, bool is_v2) {
    return read_number(folder, is_v2 ? "memory.max" : "memory.limit_in_bytes", false);
}

static uint64_t read_cpus(const char *folder, bool is_v2) {
    uint64_t quota = read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_quota_us", false);
    if (quota == UNLIMITED)
        return quota;
    return larger(quota / read_number(folder, is_v2 ? "cpu.max" : "cpu.cfs_period_us", is_v2), 1);
}

/* A line of /proc/self/cgroup is ID:CONTROLLERS:PATH, with no controllers on v2. In a container the
 * topmost cgroup has the limits. */
static uint64_t least_limit(const char *controller, uint64_t (*read)(const char *, bool)) {
    AUTO_BUFFER own = {};
    AUTO_FREE char *wanted = format_text(",%s,", controller);
    uint64_t least = UNLIMITED;
    file_read("/proc/self/cgroup", MIB, &own, IGNORED);
    for (char *rest = own.data, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        AUTO_FREE char *list = line ? format_text(",%s,", controllers) : nullptr;
        if (!line || (*controllers && !strstr(list, wanted)))
            continue;
        for (char *end = strchr(line, '\0'); end; end = strrchr(line, '/')) {
            *end = '\0';
            AUTO_FREE char *folder = format_text("/sys/fs/cgroup/%s%s", controllers, line);
            least = smaller(least, read(folder, !*controllers));
        }
    }
    return least;
}

uint64_t cgroup_memory_limit(void) {
    return least_limit("memory", read_memory);
}

uint64_t memory_available(void) {
    AUTO_BUFFER text = {};
    file_read("/proc/meminfo", MIB, &text, IGNORED);
    const char *line = strstr(buffer_text(&text), "MemAvailable:");
    uint64_t bytes = line ? strtoull(strchr(line, ':') + 1, nullptr, 10) * KIB : 0;
    return smaller(bytes, less_by(cgroup_memory_limit(), JOB_RESERVE));
}

/* Time that a hypervisor gave to another guest counts as busy. */
static void count_ticks(uint64_t *busy, uint64_t *all) {
    enum { CPU, IDLE = 4, WAITING, STOLEN = 8 };
    AUTO_BUFFER text = {};
    cpu_set_t allowed = {};
    sched_getaffinity(0, sizeof allowed, &allowed);
    file_read("/proc/stat", 16 * MIB, &text, IGNORED);
    *busy = *all = 0;
    for (char *line = text.data; line && (line = strstr(line, "\ncpu"));) {
        uint64_t cpu = strtoull(line + strlen("\ncpu"), &line, 10);
        for (int field = CPU + 1; field <= STOLEN && CPU_ISSET(cpu, &allowed); field++) {
            uint64_t ticks = strtoull(line, &line, 10);
            *all += ticks;
            *busy += field == IDLE || field == WAITING ? 0 : ticks;
        }
    }
}

void load_start(Load *load) {
    *load = (Load){.cpus = smaller(cpu_count(), least_limit("cpu", read_cpus)),
                   .looked_at = clock_real()};
    count_ticks(&load->busy_ticks, &load->all_ticks);
}

/* CPUs that can't be measured count as busy. */
bool load_look(Load *load) {
    Load last = *load;
    uint64_t span = clock_real() - last.looked_at;
    if (span < LOAD_PAUSE)
        return false;
    load->looked_at += span;
    count_ticks(&load->busy_ticks, &load->all_ticks);
    double all = (double)less_by(load->all_ticks, last.all_ticks);
    double busy = (double)less_by(load->busy_ticks, last.busy_ticks);
    load->busy = (double)cpu_count() * (all > 0 ? busy / all : 1);
    load->lately += (load->busy - load->lately) * (double)span / (double)(span + LATELY);
    return true;
}

bool load_is_light(const Load *load) {
    return load->busy < LIGHT_NOW * (double)load->cpus &&
           load->lately < LIGHT_LATELY * (double)load->cpus;
}
