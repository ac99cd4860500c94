/* The file system that takes all of a trial's writes. It has no name anywhere, so it goes with the
 * trial's last process. */
#include "helper.h"

#include <inttypes.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/statvfs.h>

#define ATTRIBUTES (MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOATIME)
#define EXT4_OPTIONS "source=%s,noinit_itable,nobarrier,no_prefetch_block_bitmaps"
/* Only root can name a loop device. The first id of the policy tells one install from another. */
#define LOOP_NAME(trial) "trialbox %u %" PRIu64, (trial)->caller.uid, (trial)->policy->first_id
#define SMALLEST_TEMPLATE 24
#define BLOCK 4096

/* Direct I/O, or the image's page cache would escape the trial's memory limit. */
static int attach_loop(const Trial *trial, int image, char device[32]) {
    struct loop_config config = {.fd = (uint32_t)image, .block_size = BLOCK};
    config.info.lo_flags = LO_FLAGS_AUTOCLEAR | LO_FLAGS_DIRECT_IO;
    print_to((char *)config.info.lo_file_name, LO_NAME_SIZE, LOOP_NAME(trial));
    int control = must(open("/dev/loop-control", O_RDWR | O_CLOEXEC), "/dev/loop-control");
    for (int attempt = 0; attempt < BLOCKS_MAX; attempt++) {
        int number = must(ioctl(control, LOOP_CTL_GET_FREE), "find a loop device");
        int loop = open(print_to(device, 32, "/dev/loop%d", number), O_RDWR | O_CLOEXEC);
        if (loop >= 0 && ioctl(loop, LOOP_CONFIGURE, &config) == 0) {
            must(ioctl(loop, LOOP_GET_STATUS64, &config.info), device);
            if (!(config.info.lo_flags & LO_FLAGS_DIRECT_IO))
                die("the store's file system has no direct I/O, which disk scratch needs");
            return loop;
        }
        /* Another process took the device first, or it is still being cleared. */
        must(errno == EBUSY || errno == ENXIO ? 0 : -1, device);
        if (loop >= 0)
            close(loop);
    }
    die("every loop device stayed busy");
}

/* Template N is an empty ext4 with room for 2^N bytes, in an image that is an eighth larger. Its
 * file lists the blocks that are not zero, each after its offset, and the superblock last. They are
 * written through the device, since attaching an image syncs it, which is quickest while it is
 * empty. The device stays open until the keeper closes all that it does not need. */
static void fill_device(const Trial *trial, char device[32]) {
    int order = SMALLEST_TEMPLATE;
    while (UINT64_C(1) << order < trial->request.limits.of[DISK])
        order++;
    char path[PATH_MAX];
    int template = open_roots(PRINT(path, PROGRAM_DIR "/scratch/%d", order), O_RDONLY);
    int image = must(openat(trial->store_root, ".", O_TMPFILE | O_EXCL | O_RDWR | O_CLOEXEC, 0600),
                     "make the scratch image");
    must(ftruncate(image, ((off_t)1 << order) / 8 * 9), "size the scratch image");
    int loop = attach_loop(trial, image, device);
    /* Until it is filled, no other call can mount it for a volume. */
    int claim = must(open(device, O_RDONLY | O_EXCL | O_CLOEXEC), device);
    struct {
        uint64_t offset;
        char data[BLOCK];
    } block;
    for (int count; (count = must(read(template, &block, sizeof block), path));)
        if (count != sizeof block || pwrite(loop, block.data, BLOCK, (off_t)block.offset) != BLOCK)
            die("can't copy %s to %s", path, device);
    must(sync_file_range(loop, 0, 0, SYNC_FILE_RANGE_WRITE_AND_WAIT), "fill the scratch image");
    close(claim);
}

/* Templates come in powers of two. A file that holds no data takes up the rest. */
static void add_ballast(int scratch, uint64_t wanted) {
    struct statvfs space;
    must(fstatvfs(scratch, &space), "measure the scratch");
    uint64_t available = space.f_bavail * space.f_frsize;
    if (available <= wanted)
        return;
    int ballast = must(openat(scratch, "ballast", O_WRONLY | O_CREAT | O_CLOEXEC, 0), "ballast");
    must(fallocate(ballast, 0, 0, (off_t)(available - wanted)), "trim the scratch");
    close(ballast);
}

/* This mostly waits for the disk, so the keeper does it while its child makes the other mounts. */
void scratch_create(const Trial *trial, int link) {
    char options[WORD_MAX], device[32];
    if (trial->request.memory_scratch) {
        PRINT(options, "mode=700,size=%" PRIu64, trial->request.limits.of[DISK]);
    } else {
        fill_device(trial, device);
        PRINT(options, EXT4_OPTIONS, device);
    }
    create_filesystem(trial->scratch, "make the scratch", options);
    must(write(link, "", 1), "hand over the scratch");
}

/* Waits for scratch_create, which has said why if it fails. The mount is not attached yet. */
int scratch_mount(const Trial *trial, int link) {
    if (read(link, &(char){}, 1) != 1)
        _exit(HELPER_FAILED);
    int scratch = must(fsmount(trial->scratch, FSMOUNT_CLOEXEC, ATTRIBUTES), "mount the scratch");
    if (!trial->request.memory_scratch)
        add_ballast(scratch, trial->request.limits.of[DISK]);
    return scratch;
}

/* A second mount of a scratch of the caller's. The device stays open until init starts, and while
 * it is open it can't pass to another image. */
int scratch_mount_other(const Trial *trial) {
    char text[WORD_MAX], device[32];
    struct loop_info64 info;
    int loop = open(PRINT(device, "/dev/loop%s", trial->request.loop), O_RDONLY | O_CLOEXEC);
    if (ioctl(loop, LOOP_GET_STATUS64, &info) < 0 ||
        strcmp((char *)info.lo_file_name, PRINT(text, LOOP_NAME(trial))) != 0)
        die("%s is not a scratch of yours", device);
    return make_filesystem("ext4", ATTRIBUTES, PRINT(text, EXT4_OPTIONS, device));
}
