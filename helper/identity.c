/* Who the keeper and the trial are: user namespaces, and the two drops of privilege. */
#include "helper.h"

#include <grp.h>
#include <linux/capability.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define BIT(capability) (UINT64_C(1) << (capability))

/* Docker's. They count only in the trial's user namespace, so the last four allow nothing: they are
 * there because a program that is marked as needing one, as ping is, would not start without. */
#define ROOT_CAPABILITIES                                                                          \
    (BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER) | BIT(CAP_FSETID) | BIT(CAP_KILL) |  \
     BIT(CAP_SETGID) | BIT(CAP_SETUID) | BIT(CAP_SYS_CHROOT) | BIT(CAP_SETFCAP) |                  \
     BIT(CAP_SETPCAP) | BIT(CAP_NET_RAW) | BIT(CAP_NET_BIND_SERVICE) | BIT(CAP_MKNOD) |            \
     BIT(CAP_AUDIT_WRITE))

static int exit_at_once(void *) {
    return 0;
}

/* Returns a child that has made a user namespace and ended. Until reaped, it can be mapped. */
static pid_t spawn_namespace(void) {
    static _Alignas(16) char stack[16 * KIB];
    int flags = CLONE_NEWUSER | CLONE_VM | CLONE_VFORK | SIGCHLD;
    return must(clone(exit_at_once, stack + sizeof stack, flags, nullptr), "make a user namespace");
}

static int map_namespace(pid_t child, uid_t uid, gid_t gid, uid_t host_uid, gid_t host_gid,
                         unsigned count) {
    char text[64];
    int folder = must(open(PRINT(text, "/proc/%d", child), O_PATH | O_CLOEXEC), "/proc");
    must(write_at(folder, "uid_map", PRINT(text, "%u %u %u", uid, host_uid, count)), "map uids");
    must(write_at(folder, "gid_map", PRINT(text, "%u %u %u", gid, host_gid, count)), "map gids");
    int namespace = must(openat(folder, "ns/user", O_RDONLY | O_CLOEXEC), "open a user namespace");
    close(folder);
    must(waitpid(child, nullptr, 0), "reap");
    return namespace;
}

/* The keeper's id makes the namespaces. So it may kill the trial, the caller may not, and the
 * kernel's per-user counts, RLIMIT_NPROC among them, are the trial's own. */
void identity_make_namespaces(Trial *trial) {
    /* Room for the keeper and the three children, and for the pids controller to refuse first. */
    rlim_t processes = trial->request.limits.of[PIDS] + 4;
    must(setrlimit(RLIMIT_NPROC, &(struct rlimit){processes, processes}), "limit processes");
    uid_t keeper = trial->keeper_id;
    /* Some sites let only CAP_SYS_ADMIN make user namespaces, so keep it through the switch. */
    must(prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP), "keep capabilities");
    must(setresgid(keeper, keeper, 0), "borrow the keeper's gid");
    must(setresuid(keeper, keeper, 0), "borrow the keeper's uid");
    pid_t own = spawn_namespace(), as_root = spawn_namespace(), as_user = spawn_namespace();
    must(setresuid(0, 0, 0), "become root");
    must(setresgid(0, 0, 0), "become root");
    must(prctl(PR_SET_SECUREBITS, 0), "reset the secure bits");
    must(prctl(PR_SET_DUMPABLE, 0), "forbid dumps");

    struct stat store;
    must(fstat(trial->store, &store), "read the store's owner");
    uid_t first = trial->first_id;
    trial->user_namespace = map_namespace(own, 0, 0, first, first, BLOCK_SIZE_IDS);
    trial->root_idmap = map_namespace(as_root, store.st_uid, store.st_gid, first, first, 1);
    trial->user_idmap = map_namespace(as_user, store.st_uid, store.st_gid,
                                      first + trial->request.uid, first + trial->request.gid, 1);
}

static struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};

static void read_back(uid_t uid, gid_t gid, uint32_t capabilities) {
    struct __user_cap_data_struct sets[2];
    uid_t uids[3];
    gid_t gids[3];
    must(syscall(SYS_capget, &header, sets), "read back the capabilities");
    must(getresuid(&uids[0], &uids[1], &uids[2]), "read back the uid");
    must(getresgid(&gids[0], &gids[1], &gids[2]), "read back the gid");
    bool dropped = getgroups(0, nullptr) == 0 && prctl(PR_GET_DUMPABLE) == 0 &&
                   (sets[0].permitted | (uint64_t)sets[1].permitted << 32) == capabilities &&
                   !sets[0].inheritable && !sets[1].inheritable;
    for (size_t i = 0; i < LENGTH(uids); i++)
        dropped = dropped && uids[i] == uid && gids[i] == gid;
    if (!dropped)
        die("privileges were not dropped");
}

static void drop_to(uid_t uid, gid_t gid, uint32_t granted) {
    must(setgroups(0, nullptr), "drop the groups");
    must(setresgid(gid, gid, gid), "drop the gid");
    must(setresuid(uid, uid, uid), "drop the uid");
    must(prctl(PR_SET_DUMPABLE, 0), "forbid dumps");
    struct __user_cap_data_struct sets[2] = {{.effective = granted, .permitted = granted}};
    must(syscall(SYS_capset, &header, sets), "drop the capabilities");
    read_back(uid, gid, granted);
}

/* The bounding set stays, because the keeper ends by calling the helper to sweep. */
void identity_become_keeper(const Trial *trial) {
    drop_to(trial->keeper_id, trial->keeper_id, 0);
}

void identity_become_init(const Trial *trial) {
    uint32_t capabilities = trial->request.root ? ROOT_CAPABILITIES : 0;
    /* EINVAL ends the list. */
    for (unsigned capability = 0; capability < 64; capability++)
        if (!(capabilities & BIT(capability)) && prctl(PR_CAPBSET_DROP, capability) < 0)
            must(errno == EINVAL && capability > CAP_CHECKPOINT_RESTORE ? 0 : -1,
                 "drop the bounding set");
    const Request *request = &trial->request;
    drop_to(request->root ? 0 : request->uid, request->root ? 0 : request->gid, capabilities);
    /* With root, a set-id file leads only to an id of the trial's, and to the bounding set. */
    if (!request->root)
        must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "set no_new_privs");
    bool bound = request->root || prctl(PR_GET_NO_NEW_PRIVS, 0, 0, 0, 0) == 1;
    for (unsigned capability = 0; capability <= CAP_CHECKPOINT_RESTORE; capability++)
        bound = bound && prctl(PR_CAPBSET_READ, capability) == !!(capabilities & BIT(capability));
    if (!bound)
        die("privileges were not dropped");
}
