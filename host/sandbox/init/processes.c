/* Ending all that a worker's command has started. */
#include "sandbox/init/init.h"

#include "util/files.h"
#include "util/map.h"

#include <signal.h>

typedef struct {
    pid_t pid, parent, group;
    bool is_alive;
} Process;

static int compare_pids(const void *left, const void *right) {
    return ((const Process *)left)->pid - ((const Process *)right)->pid;
}

/* A process chooses its name, which ends at the last bracket. */
pid_t process_read_stat(int folder, const char *name, uint64_t fields[static STAT_COUNT]) {
    char text[1024] = "";
    AUTO_FREE char *path = path_join(name, "stat");
    pid_t pid = (pid_t)strtol(name, nullptr, 10);
    AUTO_CLOSE int fd = pid > 0 ? openat(folder, path, O_RDONLY | O_CLOEXEC) : -1;
    char *rest = fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : nullptr;
    if (!rest || strlen(rest) < strlen(") R "))
        return 0;
    fields[STAT_STATE] = (uint64_t)rest[2];
    rest += strlen(") R ");
    for (size_t i = STAT_STATE + 1; i < STAT_COUNT; i++)
        fields[i] = strtoull(rest, &rest, 10);
    return pid;
}

/* One whose first thread has ended shows as a zombie. */
static bool read_process(int proc, const char *name, Process *process) {
    uint64_t fields[STAT_COUNT] = {};
    pid_t pid = process_read_stat(proc, name, fields);
    *process = (Process){pid, (pid_t)fields[STAT_PARENT], (pid_t)fields[STAT_GROUP],
                         fields[STAT_STATE] != 'Z' || fields[STAT_THREAD_COUNT] > 1};
    return pid > 1;
}

/* All but pid 1, in the order of their ids. The caller frees them. */
static Process *list_processes(size_t *count) {
    AUTO_CLOSE int proc = open("/proc", FOLDER_FLAGS);
    AUTO_STRINGS names = {};
    folder_list(proc, &names, IGNORED);
    Process *processes = allocate(names.count + 1, sizeof *processes);
    *count = 0;
    for (size_t i = 0; i < names.count; i++)
        *count += read_process(proc, names.items[i], &processes[*count]);
    qsort(processes, *count, sizeof *processes, compare_pids);
    return processes;
}

/* Returns how many it found, dead or alive. One with a lower id than its parent is missed, but is
 * our own child once that parent has died. A command has a session of its own, so the process
 * group of a descendant holds nothing else, and no fork slips past a signal to a group. */
static size_t kill_descendants(bool *any_alive) {
    size_t count;
    AUTO_FREE Process *processes = list_processes(&count);
    AUTO_MAP family = {};
    pid_t own_group = getpgrp();
    map_add(&family, &(pid_t){getpid()}, sizeof(pid_t));
    *any_alive = false;
    for (const Process *process = processes; process < processes + count; process++) {
        if (map_find(&family, &process->parent, sizeof(pid_t)) == MAP_ABSENT)
            continue;
        map_add(&family, &process->pid, sizeof(pid_t));
        if (process->group > 1 && process->group != own_group)
            kill(-process->group, SIGKILL);
        *any_alive |= kill(process->pid, SIGKILL) == 0 && process->is_alive;
    }
    return family.count - 1;
}

/* A worker adopts its orphans, and here reaps none. So their ids stay taken, a fork bomb runs out
 * of them, and a process that keeps moving to a new id shows by the zombies that it leaves. */
void processes_end_descendants(void) {
    bool any_alive;
    for (size_t before = 0, found; (found = kill_descendants(&any_alive)) != before || any_alive;
         before = found)
        poll(nullptr, 0, any_alive);
}
