/* Builds a trial's fixed mount table on a private tmpfs, the stage, and pivots into it. Names on
 * the stage are our own; whatever a user supplies is reached only through descriptors. */
#include "helper.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#define SAFE (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV)
#define READ_ONLY (SAFE | MOUNT_ATTR_RDONLY)
#define FOLDER (O_PATH | O_DIRECTORY)
#define OVERLAY "metacopy=off,index=off,nfs_export=off,xino=on"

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

/* Returns a mount that is not attached yet. `options` are separated by commas. */
int make_filesystem(const char *type, unsigned attributes, const char *options) {
    char copy[WORD_MAX];
    int context = must(fsopen(type, FSOPEN_CLOEXEC), type);
    for (char *rest = PRINT(copy, "%s", options); rest;) {
        char *value = strsep(&rest, ",");
        const char *key = strsep(&value, "=");
        must(fsconfig(context, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key, value, 0),
             key);
    }
    must(fsconfig(context, FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), type);
    int mount = must(fsmount(context, FSMOUNT_CLOEXEC, attributes), type);
    close(context);
    return mount;
}

/* Consumes `folder`. `idmap` is a user namespace, or -1. */
static int clone_read_only(int folder, unsigned recursive, int idmap) {
    unsigned flags = AT_EMPTY_PATH | recursive;
    int mount = must(open_tree(folder, "", flags | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC), "clone");
    struct mount_attr attributes = {.attr_set = READ_ONLY | (idmap < 0 ? 0 : MOUNT_ATTR_IDMAP),
                                    .userns_fd = idmap < 0 ? 0 : (uint64_t)idmap};
    must(mount_setattr(mount, "", flags, &attributes, sizeof attributes),
         idmap < 0 ? "make a mount read-only" : "idmap a layer of the store");
    close(folder);
    return mount;
}

/* Mounts at `path` below `parent`, by way of no link and no other mount. Returns `mount`. */
static int attach(int mount, int parent, const char *path) {
    int point = must(open_beneath(parent, path, FOLDER, RESOLVE_NO_XDEV), path);
    must(move_mount(mount, "", point, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH), path);
    close(point);
    return mount;
}

static void make_folder(int parent, const char *name, uid_t owner, gid_t group) {
    must(mkdirat(parent, name, 0755), name);
    must(fchownat(parent, name, owner, group, AT_SYMLINK_NOFOLLOW), name);
    must(utimensat(parent, name, (struct timespec[]){{FILE_TIME, 0}, {FILE_TIME, 0}}, 0), name);
}

static int stage(int mount, const char *name) {
    must(mkdir(name, 0700), name);
    return attach(mount, AT_FDCWD, name);
}

static void use_file_ids(uid_t uid, gid_t gid) {
    setfsgid(gid);
    setfsuid(uid);
    if ((gid_t)setfsgid((gid_t)-1) != gid || (uid_t)setfsuid((uid_t)-1) != uid)
        die("can't change the file system ids");
}

/* With the caller's rights, which also is what an NFS server with root_squash wants. */
static int open_shared(const Trial *trial, const char *wanted) {
    char name[WORD_MAX], *subfolder = PRINT(name, "%s", wanted);
    strsep(&subfolder, "/");
    const char *path = policy_shared_folder(trial->policy, trial->rule, name);
    use_file_ids(trial->caller.uid, trial->caller.gid);
    int root = must(open("/", FOLDER | O_CLOEXEC), "/");
    int top = must(open_beneath(root, path + 1, FOLDER, 0), path);
    int folder =
        must(open_beneath(top, subfolder ? subfolder : ".", FOLDER, RESOLVE_NO_XDEV), path);
    close(must(open_beneath(folder, ".", O_RDONLY | O_DIRECTORY, 0), path));
    use_file_ids(0, 0);
    close(root);
    close(top);
    return folder;
}

/* Stages the layers of one kind, and appends each one's name and a colon to `list`. */
static void stage_layers(const Trial *trial, LayerKind kind, char list[WORD_MAX]) {
    char path[WORD_MAX], name[8];
    for (size_t i = 0; i < trial->request.layer_count; i++) {
        if (trial->request.layers[i].kind != kind)
            continue;
        PRINT(path, "layers/%s", trial->request.layers[i].name);
        int layer = must(open_beneath(trial->store, path, FOLDER, RESOLVE_NO_XDEV), path);
        int idmap = kind == LAYER_BASE ? trial->root_idmap : trial->user_idmap;
        close(stage(clone_read_only(layer, 0, idmap), PRINT(name, "%zu", i)));
        print_to(list + strlen(list), WORD_MAX - strlen(list), "%s:", name);
    }
}

static int make_overlay(int scratch, const char *name, uid_t owner, gid_t group,
                        const char *layers) {
    char text[WORD_MAX];
    make_folder(scratch, name, owner, group);
    make_folder(scratch, PRINT(text, "%s.work", name), 0, 0);
    PRINT(text,
          OVERLAY ",redirect_dir=on,volatile,lowerdir=%sempty,"
                  "upperdir=scratch/%s,workdir=scratch/%s.work",
          layers, name, name);
    return make_filesystem("overlay", SAFE, text);
}

/* An overlay with no upper folder needs two lower ones. */
static int view_lower(const char *layers) {
    char text[WORD_MAX];
    PRINT(text, OVERLAY ",redirect_dir=nofollow,lowerdir=%sempty:void", layers);
    return make_filesystem("overlay", READ_ONLY, text);
}

static int view_upper(int scratch, const char *name) {
    return clone_read_only(must(open_beneath(scratch, name, FOLDER, 0), "upper"), 0, -1);
}

static void mount_devices(const Trial *trial, int root) {
    char options[WORD_MAX];
    int dev = attach(make_filesystem("tmpfs", MOUNT_ATTR_NOSUID, "mode=755"), root, "dev");
    for (size_t i = 0; i < LENGTH(devices); i++)
        must(mknodat(dev, devices[i].name, S_IFCHR | 0666,
                     makedev(devices[i].major, devices[i].minor)),
             devices[i].name);
    for (size_t i = 0; i < LENGTH(device_links); i++)
        must(symlinkat(device_links[i][1], dev, device_links[i][0]), device_links[i][0]);
    make_folder(dev, "pts", 0, 0);
    make_folder(dev, "shm", 0, 0);
    attach(make_filesystem("devpts", MOUNT_ATTR_NOSUID, "ptmxmode=666,mode=600,max=32"), dev,
           "pts");
    PRINT(options, "mode=1777,size=%" PRIu64, trial->request.limits.of[MEMORY] / 2 + 1);
    attach(make_filesystem("tmpfs", SAFE, options), dev, "shm");
}

static void mount_proc(int root) {
    int proc =
        attach(make_filesystem("proc", SAFE | MOUNT_ATTR_NOEXEC, "source=proc"), root, "proc");
    must(write_at(proc, "sys/net/ipv4/ip_unprivileged_port_start", "0"), "open the low ports");
}

static void pivot_into(int root) {
    must(fchdir(root), "enter the new root");
    must(syscall(SYS_pivot_root, ".", "."), "pivot");
    must(umount2(".", MNT_DETACH), "detach the host's mounts");
}

void mounts_build(Trial *trial) {
    const Request *request = &trial->request;
    /* First, while what an automounter mounts on the host still arrives here. */
    int shared[SHARED_MAX] = {};
    for (size_t i = 0; i < request->shared_count; i++)
        shared[i] = open_shared(trial, request->shared[i]);
    must(mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr), "make mounts private");
    /* A mount can be cloned only through a descriptor that was opened in this namespace. */
    grant_open_store(trial);
    for (size_t i = 0; i < request->shared_count; i++)
        shared[i] = clone_read_only(shared[i], 0, -1);
    int usr = request->system ? clone_read_only(open_roots("/usr", FOLDER), AT_RECURSIVE, -1) : -1;
    int scratch = scratch_make(trial);

    int state = open_roots(STATE_DIR, FOLDER);
    must(fchdir(attach(make_filesystem("tmpfs", SAFE, "mode=700"), state, ".")), "enter the stage");
    stage(scratch, "scratch");
    make_folder(AT_FDCWD, "empty", 0, 0);
    make_folder(AT_FDCWD, "void", 0, 0);
    char root_layers[WORD_MAX] = "", work_layers[WORD_MAX] = "", text[WORD_MAX + 8];
    stage_layers(trial, LAYER_BASE, root_layers);
    stage_layers(trial, LAYER_HOME, root_layers);
    stage_layers(trial, LAYER_WORK, work_layers);

    uid_t first = trial->first_id;
    int root = stage(make_overlay(scratch, "root", first, first, root_layers), "root");
    attach(
        make_overlay(scratch, "workspace", first + request->uid, first + request->gid, work_layers),
        root, request->workdir + 1);
    if (request->system)
        attach(usr, root, "usr");
    mount_proc(root);
    mount_devices(trial, root);
    for (size_t i = 0; i < request->shared_count; i++)
        attach(shared[i], root, PRINT(text, "shared/%s", request->shared[i]));

    trial->lower = view_lower(work_layers);
    trial->upper = view_upper(scratch, "workspace");
    if (request->whole) {
        trial->root_lower = view_lower(root_layers);
        trial->root_upper = view_upper(scratch, "root");
    }
    pivot_into(root);
}
