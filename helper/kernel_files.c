/* What a trial sees of the kernel: /dev, /proc and /sys, less what Docker hides of them. */
#include "helper.h"

#include <inttypes.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

static const struct {
    const char *name;
    unsigned major, minor;
} devices[] = {{"null", 1, 3},   {"zero", 1, 5},    {"full", 1, 7},
               {"random", 1, 8}, {"urandom", 1, 9}, {"tty", 5, 0}};

static const char *const device_links[][2] = {{"fd", "/proc/self/fd"},
                                              {"stdin", "/proc/self/fd/0"},
                                              {"stdout", "/proc/self/fd/1"},
                                              {"stderr", "/proc/self/fd/2"},
                                              {"ptmx", "pts/ptmx"}};

/* What else Docker hides only the host's root can read. */
static const char *const hidden_folders[] = {"proc/acpi",
                                             "proc/asound",
                                             "proc/scsi",
                                             "sys/firmware",
                                             "sys/devices/virtual/powercap",
                                             "sys/fs/cgroup/cpuset"};
static const char *const hidden_files[] = {"proc/interrupts", "proc/keys", "proc/latency_stats"};

/* It belongs to the trial's root, who may add a socket such as /dev/log, but can make no device. */
static void make_dev(const Trial *trial) {
    char options[WORD_MAX];
    uid_t first = trial->first_id;
    PRINT(options, "mode=755,size=64m,uid=%u,gid=%u", first, first);
    int dev = stage(make_filesystem("tmpfs", MOUNT_ATTR_NOSUID, options), "dev");
    for (size_t i = 0; i < LENGTH(devices); i++) {
        const char *name = devices[i].name;
        must(mknodat(dev, name, S_IFCHR | 0666, makedev(devices[i].major, devices[i].minor)), name);
        must(fchownat(dev, name, first, first, 0), name);
    }
    for (size_t i = 0; i < LENGTH(device_links); i++)
        must(symlinkat(device_links[i][1], dev, device_links[i][0]), device_links[i][0]);
    make_folder(dev, "pts", 0, 0);
    PRINT(options, "ptmxmode=666,mode=620,gid=%u,max=256", first + 5); /* the group tty */
    attach(make_filesystem("devpts", MOUNT_ATTR_NOSUID, options), dev, "pts");
    make_folder(dev, "shm", 0, 0);
    PRINT(options, "mode=1777,uid=%u,gid=%u,size=%" PRIu64, first, first,
          trial->request.limits.of[MEMORY] / 2 + 1);
    attach(make_filesystem("tmpfs", SAFE, options), dev, "shm");
    make_folder(dev, "mqueue", 0, 0);
    attach(make_filesystem("mqueue", SAFE | MOUNT_ATTR_NOEXEC, "source=mqueue"), dev, "mqueue");
}

/* Both paths are on the stage, so no user has a say in where they lead. */
static void hide(const char *path, const char *cover) {
    if (exists(path))
        must(mount(cover, path, nullptr, MS_BIND, nullptr), path);
}

static void hide_all(void) {
    char path[WORD_MAX];
    for (size_t i = 0; i < LENGTH(hidden_folders); i++)
        hide(hidden_folders[i], "empty");
    for (size_t i = 0; i < LENGTH(hidden_files); i++)
        hide(hidden_files[i], "dev/null");
    for (int cpu = 0; exists(PRINT(path, "sys/devices/system/cpu/cpu%d", cpu)); cpu++)
        hide(PRINT(path, "sys/devices/system/cpu/cpu%d/thermal_throttle", cpu), "empty");
}

void kernel_files_stage(const Trial *trial, const Cgroup *cgroup) {
    char groups[32];
    make_dev(trial);
    int proc = stage(make_filesystem("proc", SAFE | MOUNT_ATTR_NOEXEC, "source=proc"), "proc");
    must(write_at(proc, "sys/net/ipv4/ip_unprivileged_port_start", "0"), "open the low ports");
    PRINT(groups, "%u %u", trial->first_id, trial->first_id + BLOCK_SIZE_IDS - 1);
    must(write_at(proc, "sys/net/ipv4/ping_group_range", groups), "allow ping");
    int sys = stage(make_filesystem("sysfs", SAFE, "source=sysfs"), "sys");
    cgroup_show(cgroup, sys);
    hide_all();
    struct mount_attr locked = {.attr_set = READ_ONLY | MOUNT_ATTR_NOEXEC};
    must(mount_setattr(sys, "", AT_EMPTY_PATH | AT_RECURSIVE, &locked, sizeof locked),
         "make /sys read-only");
}
