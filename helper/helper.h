/* The steps of the setuid helper, in the order in which main.c takes them. None returns an error:
 * whatever fails ends the process, and the kernel or a later sweep takes back what it held. */
#pragma once

#include "request.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mount.h>
#include <unistd.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define CGROUPS_MAX 4
#define CGROUP_PATH_MAX 512

/* What the steps have settled so far about the trial being started. */
typedef struct {
    Identity caller;
    const Policy *policy;
    const Rule *rule;
    Request request;
    int store_root, store; /* the site's folder, and the caller's in it */
    int slot, slot_lock;
    uid_t keeper_id, first_id;
    int user_namespace, root_idmap, user_idmap;
    int scratch;           /* from fsopen */
    int upper, lower, tun; /* for init */
} Trial;

/* fatal.c */
[[noreturn, gnu::format(printf, 1, 2)]] void die(const char *format, ...);
int must(long result, const char *step);
[[gnu::format(printf, 3, 4)]] char *print_to(char *text, size_t size, const char *format, ...);
#define PRINT(array, ...) print_to(array, sizeof(array), __VA_ARGS__)

/* prologue.c */
Identity prologue(void);
void close_all_but(const int *keep, size_t count);

/* paths.c */
int open_beneath(int folder, const char *path, int flags, uint64_t resolve);
int open_roots(const char *path, int flags);
bool exists(const char *path);
int open_roots_folder(const char *path, mode_t mode);
size_t read_all(int fd, char *text, size_t size);
int write_at(int folder, const char *path, const char *text);

/* grant.c */
void grant_find_rule(Trial *trial);
void grant_open_store(Trial *trial);
void grant_check_request(const Trial *trial, const char *fault);
void grant_log(const Trial *trial);

/* cgroup.c */
typedef struct {
    char of[CGROUPS_MAX][CGROUP_PATH_MAX]; /* one per hierarchy; the rest are empty */
} CgroupPaths;

typedef struct {
    CgroupPaths paths;
    int clone_into; /* v2's folder, or -1 */
    int tasks[CGROUPS_MAX];
    size_t task_count;
    int counters[CGROUPS_MAX];
    const char *counter_names[CGROUPS_MAX];
    size_t counter_count;
} Cgroup;

void cgroup_choose_paths(const Trial *trial, CgroupPaths *paths);
void cgroup_make(const Trial *trial, Cgroup *cgroup);
void cgroup_join(const Cgroup *cgroup);
void cgroup_show(const Cgroup *cgroup, int sys);
bool cgroup_remove(const CgroupPaths *paths);

/* slot.c */
void slot_take(Trial *trial);
void slot_note_cgroup(const Trial *trial, const CgroupPaths *paths);
int slot_sweep(void);
void slot_list(const Trial *trial);
void slot_kill(Trial *trial, const char *word);

/* identity.c */
void identity_make_namespaces(Trial *trial);
void identity_become_keeper(const Trial *trial);
void identity_become_init(const Trial *trial); /* in the trial's user namespace */

/* network.c */
void network_make(Trial *trial);

/* scratch.c */
void scratch_create(const Trial *trial, int link);
int scratch_mount(const Trial *trial, int link);
int scratch_mount_other(const Trial *trial);

/* mounts.c */
#define SAFE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define READ_ONLY (SAFE | MOUNT_ATTR_RDONLY)
#define FOLDER (O_PATH | O_DIRECTORY)

void create_filesystem(int context, const char *type, const char *options);
int make_filesystem(const char *type, unsigned attributes, const char *options);
int clone_read_only(int folder, unsigned recursive, int idmap);
int attach(int mount, int parent, const char *path);
int stage(int mount, const char *name); /* attaches it under that name on the stage */
void make_folder(int parent, const char *name, uid_t owner, gid_t group);
void mounts_build(Trial *trial, const Cgroup *cgroup, int link);

/* kernel_files.c */
void kernel_files_stage(const Trial *trial, const Cgroup *cgroup); /* as dev, proc and sys */

/* keeper.c */
[[noreturn]] void keep(const Trial *trial, const Cgroup *cgroup, int init, int link);
