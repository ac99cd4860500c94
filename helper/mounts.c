/* Builds a trial's fixed mount table on a private tmpfs, the stage, and pivots into it. Names on
 * the stage are our own; whatever a user supplies is reached only through descriptors. */
#include "helper.h"

#include <linux/openat2.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#define OVERLAY "metacopy=off,index=off,nfs_export=off,xino=on"

static const struct timespec file_times[] = {{FILE_TIME, 0}, {FILE_TIME, 0}};

/* `context` is from fsopen. `options` are separated by commas. */
void create_filesystem(int context, const char *type, const char *options) {
    char copy[WORD_MAX];
    for (char *rest = PRINT(copy, "%s", options); rest;) {
        char *value = strsep(&rest, ",");
        const char *key = strsep(&value, "=");
        must(fsconfig(context, value ? FSCONFIG_SET_STRING : FSCONFIG_SET_FLAG, key, value, 0),
             key);
    }
    must(fsconfig(context, FSCONFIG_CMD_CREATE, nullptr, nullptr, 0), type);
}

/* Returns a mount that is not attached yet. */
int make_filesystem(const char *type, unsigned attributes, const char *options) {
    int context = must(fsopen(type, FSOPEN_CLOEXEC), type);
    create_filesystem(context, type, options);
    int mount = must(fsmount(context, FSMOUNT_CLOEXEC, attributes), type);
    close(context);
    return mount;
}

/* Consumes `folder`. `idmap` is a user namespace, or -1. */
static int clone_mount(int folder, unsigned recursive, int idmap, unsigned set) {
    unsigned flags = AT_EMPTY_PATH | recursive;
    int mount = must(open_tree(folder, "", flags | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC), "clone");
    struct mount_attr attributes = {.attr_set = set | (idmap < 0 ? 0 : MOUNT_ATTR_IDMAP),
                                    .userns_fd = idmap < 0 ? 0 : (uint64_t)idmap};
    must(mount_setattr(mount, "", flags, &attributes, sizeof attributes),
         idmap < 0 ? "make a mount read-only" : "idmap a layer or a volume");
    close(folder);
    return mount;
}

int clone_read_only(int folder, unsigned recursive, int idmap) {
    return clone_mount(folder, recursive, idmap, READ_ONLY);
}

/* Mounts at `path` below `parent`, by way of no link and no other mount. Returns `mount`. */
int attach(int mount, int parent, const char *path) {
    int point = must(open_beneath(parent, path, FOLDER, RESOLVE_NO_XDEV), path);
    must(move_mount(mount, "", point, "", MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH), path);
    close(point);
    return mount;
}

void make_folder(int parent, const char *name, uid_t owner, gid_t group) {
    must(mkdirat(parent, name, 0755), name);
    must(fchownat(parent, name, owner, group, AT_SYMLINK_NOFOLLOW), name);
    must(utimensat(parent, name, file_times, 0), name);
}

int stage(int mount, const char *name) {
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
        PRINT(path, "layers/%s/%s", trial->request.layers[i].name,
              kind == LAYER_WORK ? "." : LAYER_TREE);
        int layer = must(open_beneath(trial->store, path, FOLDER, RESOLVE_NO_XDEV), path);
        int idmap = kind == LAYER_BASE ? trial->root_idmap : trial->user_idmap;
        close(stage(clone_read_only(layer, 0, idmap), PRINT(name, "%zu", i)));
        print_to(list + strlen(list), WORD_MAX - strlen(list), "%s:", name);
    }
}

/* Only where root is granted do set-id bits count, and only on this mount. */
static int make_root(const Trial *trial, int scratch, const char *layers) {
    char text[WORD_MAX];
    uid_t first = trial->first_id;
    make_folder(scratch, "work", 0, 0);
    make_folder(scratch, "upper", first, first);
    if (trial->request.workdir)
        make_folder(scratch, "upper/" LAYER_TREE, first + trial->request.uid,
                    first + trial->request.gid);
    PRINT(text,
          OVERLAY ",redirect_dir=on,volatile,upperdir=scratch/upper,workdir=scratch/work,"
                  "lowerdir=%smount-points",
          layers);
    return make_filesystem("overlay", trial->request.root ? MOUNT_ATTR_NODEV : SAFE, text);
}

/* An overlay shows each layer from its top, and the workspace must be on the same overlay as the
 * rest. So work layers are mounted from one folder above their files, and that folder is renamed
 * within the overlay. That makes the folders on its way in the upper layer, and copies no file.
 * What had its place goes where /proc will cover it. */
static void place_workspace(int root, const char *workdir) {
    char path[WORD_MAX + 1], *name = strrchr(PRINT(path, ".%s", workdir), '/');
    *name++ = '\0';
    int parent = must(open_beneath(root, path, FOLDER, RESOLVE_NO_XDEV), workdir);
    int proc = must(open_beneath(root, "proc", FOLDER, RESOLVE_NO_XDEV), "proc");
    /* While it is open, that name stays a folder whatever becomes of the layers. */
    must(open_beneath(parent, name, FOLDER, RESOLVE_NO_XDEV), workdir);
    struct stat was;
    must(fstat(parent, &was), workdir);
    must(renameat2(root, LAYER_TREE, parent, name, RENAME_EXCHANGE), workdir);
    must(renameat(root, LAYER_TREE, proc, LAYER_TREE), workdir);
    must(utimensat(parent, ".", (struct timespec[]){was.st_atim, was.st_mtim}, 0), workdir);
    must(utimensat(root, ".", file_times, 0), "/");
}

/* On disk a volume's files have the ids that its sandboxes see, and each mount maps those into one
 * sandbox's block. Only the scratch's maker makes `volumes`, when the scratch has its final size.
 */
static void attach_volumes(const Trial *trial, int scratch, int root) {
    const Request *request = &trial->request;
    if (request->loop)
        scratch = stage(scratch_mount_other(trial), "other");
    else if (request->volume_count)
        make_folder(scratch, "volumes", 0, 0);
    for (size_t i = 0; i < request->volume_count; i++) {
        char text[WORD_MAX], name[WORD_MAX], *path = PRINT(text, "%s", request->volumes[i]);
        unsigned set = strcmp(strsep(&path, "/"), "rw") == 0 ? SAFE : READ_ONLY;
        PRINT(name, "volumes/%s", strsep(&path, "/"));
        must(mkdirat(scratch, name, 0777) < 0 && errno != EEXIST ? -1 : 0, name);
        int folder = must(open_beneath(scratch, name, FOLDER, RESOLVE_NO_XDEV), name);
        attach(clone_mount(folder, 0, trial->user_namespace, set), root, path);
    }
}

static void pivot_into(int root) {
    must(fchdir(root), "enter the new root");
    must(syscall(SYS_pivot_root, ".", "."), "pivot");
    must(umount2(".", MNT_DETACH), "detach the host's mounts");
}

void mounts_build(Trial *trial, const Cgroup *cgroup, int link) {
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

    int state = open_roots(STATE_DIR, FOLDER);
    must(fchdir(attach(make_filesystem("tmpfs", SAFE, "mode=700"), state, ".")), "enter the stage");
    const char *const folders[] = {"empty", "mount-points", "mount-points/proc", "mount-points/dev",
                                   "mount-points/sys"};
    for (size_t i = 0; i < LENGTH(folders); i++)
        make_folder(AT_FDCWD, folders[i], 0, 0);
    char layers[WORD_MAX] = "", text[WORD_MAX + 8];
    for (LayerKind kind = 0; kind < LAYER_KIND_COUNT; kind++)
        stage_layers(trial, kind, layers);
    kernel_files_stage(trial, cgroup);
    PRINT(text, OVERLAY ",redirect_dir=nofollow,lowerdir=%smount-points", layers);
    trial->lower = make_filesystem("overlay", READ_ONLY, text);

    int scratch = stage(scratch_mount(trial, link), "scratch");
    int root = stage(make_root(trial, scratch, layers), "root");
    if (request->workdir)
        place_workspace(root, request->workdir);
    if (request->system)
        attach(usr, root, "usr");
    for (const char *const *name = (const char *[]){"dev", "proc", "sys", nullptr}; *name; name++)
        attach(must(open(*name, FOLDER | O_CLOEXEC), *name), root, *name);
    for (size_t i = 0; i < request->shared_count; i++)
        attach(shared[i], root, PRINT(text, "shared/%s", request->shared[i]));
    attach_volumes(trial, scratch, root);
    trial->upper = clone_read_only(must(open_beneath(scratch, "upper", FOLDER, 0), "upper"), 0, -1);
    pivot_into(root);
}
