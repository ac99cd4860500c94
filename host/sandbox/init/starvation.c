/* How long the sandbox has gone without a CPU that it wanted, because others had it.
 *
 * At random moments init looks at how many CPUs the sandbox could use just then, and sets that
 * against the CPU time that it got since the last look. Processes that wait for each other add
 * nothing, as the sandbox then has its CPU. Nor does a thread that has lowered its priority.
 * The kernel's own figure for this, cpu.pressure, is not there on cgroup v1, and is often off. */
#include "sandbox/init/init.h"

#include "util/files.h"

#include <sys/resource.h>
#include <time.h>

#define MEAN_PAUSE 100
/* With many processes, the pause grows so that looking takes a hundredth of a CPU. */
#define PAUSE_PER_COST 100

typedef struct {
    uint64_t time;
    uint64_t cpu_time;   /* of the processes in /proc, and of those that they have waited for */
    uint64_t busy_time;  /* of the sandbox's CPUs, whoever had them */
    uint64_t init_delay; /* how long init has waited for a CPU */
    unsigned free_count; /* of threads that want a CPU, and may run on any of the sandbox's */
    cpu_set_t bound_to;  /* the CPUs that other such threads wait for */
} Look;

static cpu_set_t cpus;
static Look last;
static uint64_t next_look, cpu_time, unseen_cpu_time;
static int64_t starved;

static uint64_t read_clock(clockid_t clock, uint64_t per_second) {
    struct timespec time = {};
    clock_gettime(clock, &time);
    return (uint64_t)time.tv_sec * per_second + (uint64_t)time.tv_nsec / (1000000000 / per_second);
}

uint64_t milliseconds_now(void) {
    return read_clock(CLOCK_MONOTONIC, 1000);
}

static uint64_t from_ticks(uint64_t ticks) {
    return ticks * 1000 / (uint64_t)sysconf(_SC_CLK_TCK);
}

/* The start of a file, until the next call. It is empty if the process has gone. */
static char *read_text(const char *folder, const char *name) {
    static char text[65536];
    AUTO_FREE char *path = path_join(folder, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    text[length < 0 ? 0 : length] = '\0';
    return text;
}

static void read_fields(char *text, uint64_t *fields, size_t count) {
    for (size_t i = 0; i < count; i++)
        fields[i] = strtoull(text, &text, 10);
}

static void note_wish(Look *look, pid_t thread, uint64_t processor) {
    cpu_set_t allowed;
    if (sched_getaffinity(thread, sizeof allowed, &allowed) == 0 && CPU_EQUAL(&allowed, &cpus))
        look->free_count++;
    else
        CPU_SET(processor, &look->bound_to);
}

/* Init has the priority that the agent began with, which is a low one if the whole run has that. */
static bool has_lowered_priority(const uint64_t *fields) {
    return (int64_t)fields[STAT_NICENESS] > getpriority(PRIO_PROCESS, 0) ||
           (fields[STAT_POLICY] == SCHED_IDLE && sched_getscheduler(0) != SCHED_IDLE);
}

/* `folder` is /proc, or the folder of one process's threads. */
static void look_into(const char *folder, bool of_threads, Look *look) {
    AUTO_CLOSE int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    AUTO_STRINGS names = {};
    folder_list(fd, &names, IGNORED);
    for (size_t i = 0; i < names.count; i++) {
        uint64_t fields[STAT_COUNT];
        pid_t pid = process_read_stat(fd, names.items[i], fields);
        if (!pid)
            continue;
        for (size_t field = STAT_USER_TIME; !of_threads && field <= STAT_CHILDREN_SYSTEM_TIME;
             field++)
            look->cpu_time += from_ticks(fields[field]);
        if (!of_threads && fields[STAT_THREAD_COUNT] > 1) {
            AUTO_FREE char *threads = format_text("/proc/%d/task", pid);
            look_into(threads, true, look);
        } else if (fields[STAT_STATE] == 'R' && pid != 1 && !has_lowered_priority(fields)) {
            note_wish(look, pid, fields[STAT_PROCESSOR]);
        }
    }
}

/* Time that a hypervisor gave to another guest counts as busy. */
static uint64_t read_busy_time(void) {
    enum { CPU, USER, NICE, SYSTEM, IDLE, WAITING, IRQ, SOFT_IRQ, STOLEN, COUNT };
    uint64_t ticks = 0, of[COUNT];
    for (char *line = read_text("/proc", "stat"); (line = strstr(line, "\ncpu"));) {
        read_fields(line += strlen("\ncpu"), of, COUNT);
        if (CPU_ISSET(of[CPU], &cpus))
            ticks += of[USER] + of[NICE] + of[SYSTEM] + of[IRQ] + of[SOFT_IRQ] + of[STOLEN];
    }
    return from_ticks(ticks);
}

static uint64_t read_init_delay(void) {
    uint64_t nanoseconds[2]; /* on a CPU, and waiting for one */
    read_fields(read_text("/proc/self", "schedstat"), nanoseconds, LENGTH(nanoseconds));
    return nanoseconds[1] / 1000000;
}

static void plan_next_look(uint64_t cost) {
    uint64_t mean = larger(MEAN_PAUSE, cost * PAUSE_PER_COST / 1000);
    next_look = milliseconds_now() + mean / 2 + arc4random_uniform((uint32_t)mean);
}

void starvation_watch(const cpu_set_t *allowed) {
    if (last.time)
        return;
    cpus = *allowed;
    cpu_time = read_clock(CLOCK_THREAD_CPUTIME_ID, 1000); /* of setting the sandbox up */
    last.time = milliseconds_now();
    plan_next_look(0);
}

uint64_t starvation_next_look(void) {
    return last.time ? next_look : UINT64_MAX;
}

/* One look may err either way, and the errors cancel out. They are left out altogether while
 * nobody else is about: no other program has the sandbox's CPUs, and no quota holds init up. */
void starvation_look(uint64_t true_cpu_time) {
    uint64_t began = read_clock(CLOCK_THREAD_CPUTIME_ID, 1000000);
    Look look = {
        .time = milliseconds_now(), .busy_time = read_busy_time(), .init_delay = read_init_delay()};
    look_into("/proc", false, &look);
    /* /proc forgets the time of a process that nobody waits for. */
    if (true_cpu_time)
        unseen_cpu_time = less_by(true_cpu_time, look.cpu_time);
    uint64_t got = less_by(look.cpu_time + unseen_cpu_time, cpu_time), span = look.time - last.time;
    uint64_t wanted = smaller(look.free_count + CPU_COUNT(&look.bound_to), CPU_COUNT(&cpus));
    uint64_t to_others = last.busy_time ? less_by(look.busy_time - last.busy_time, got) : 0;
    if (larger(to_others, look.init_delay - last.init_delay) > span / 5)
        starved += (int64_t)(wanted ? span : 0) - (int64_t)(got / larger(wanted, 1));
    starved = starved < 0 ? 0 : starved;
    cpu_time += got;
    last = look;
    plan_next_look(read_clock(CLOCK_THREAD_CPUTIME_ID, 1000000) - began);
}

uint64_t starvation_total(void) {
    return (uint64_t)starved;
}

uint64_t starvation_time_had(void) {
    return cpu_time / larger(CPU_COUNT(&cpus), 1);
}
