#include "rootfs/image/import.h"

#include "rootfs/image/unpacker.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/progress.h"

#define WHITEOUT ".wh."
#define OPAQUE ".wh..wh..opq"

typedef struct {
    MemTree *memtree;
    bool is_layer;
    int input;
    uint64_t start, length; /* of the archive within the input; a stream has no length */
    Progress progress;
} Unpacking;

static void apply_whiteout(MemTree *memtree, const char *path) {
    AUTO_FREE char *parent = path_parent(path);
    const char *name = path_name(path);
    Node *folder = memtree_find(memtree, parent, true);
    if (!folder || folder->kind != ENTRY_FOLDER)
        return;
    Node *hidden = same_text(name, OPAQUE) ? folder : node_child(folder, name + strlen(WHITEOUT));
    for (Node *above = folder; above; above = above->parent)
        above->touched = memtree->layer_index;
    if (hidden)
        memtree_hide(memtree, hidden);
}

static bool apply(Unpacking *unpacking, Entry *entry, FILE *stream, Error *error) {
    /* The unpacker's input shares its offset with ours. */
    if (unpacking->length && !(unpacking->memtree->entries % 64))
        unpacking->progress.done =
            (uint64_t)lseek(unpacking->input, 0, SEEK_CUR) - unpacking->start;
    uint64_t offset = 0;
    if (entry->kind == ENTRY_FILE && fread(&offset, sizeof offset, 1, stream) != 1)
        return fail(error, "it is cut short");
    if (offset)
        return memtree_add_in_archive(unpacking->memtree, entry, unpacking->input, offset, error);
    if (unpacking->is_layer && starts_with(path_name(entry->path), WHITEOUT)) {
        apply_whiteout(unpacking->memtree, entry->path);
        return tree_copy_data(stream, entry->size, nullptr, error);
    }
    return memtree_add(unpacking->memtree, entry, stream, error);
}

static bool apply_all(FILE *stream, void *unpacking, Error *error) {
    Entry entry;
    int state;
    for (size_t count = 1; (state = entry_read(stream, TREE_OWNERS, &entry, error)) > 0; count++) {
        if (count > IMAGE_ENTRIES_MAX)
            return fail(error, "it has more than 2,000,000 entries");
        if (!apply(unpacking, &entry, stream, error))
            return false;
    }
    return state == 0;
}

/* `argv` is the unpacker's. */
static bool unpack(Unpacking *unpacking, const char *const *argv, Error *error) {
    progress_start(&unpacking->progress, PROGRESS_BYTES, unpacking->length, "unpacking %s",
                   unpacking->is_layer ? "a layer" : "the archive");
    unpacking->memtree->layer_index++;
    bool ok = read_program(&(Program){.argv = argv}, unpacking->input, apply_all, unpacking, error);
    progress_end(&unpacking->progress);
    return ok;
}

static uint64_t length_of(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISREG(status.st_mode) ? (uint64_t)status.st_size : 0;
}

bool memtree_unpack(MemTree *memtree, int fd, Error *error) {
    return unpack(&(Unpacking){.memtree = memtree, .input = fd, .length = length_of(fd)},
                  ARGV(UNPACK_PATH, "--image"), error);
}

/* Large files stay in the archive, so a layer that the store has already is never read. */
static bool unpack_in_place(MemTree *memtree, int fd, Error *error) {
    Unpacking unpacking = {.memtree = memtree, .input = fd, .length = length_of(fd)};
    AUTO_FREE char *length = format_text("%ju", (uintmax_t)unpacking.length);
    return unpack(&unpacking, ARGV(UNPACK_PATH, "--image", unpacking.length ? length : nullptr),
                  error);
}

bool memtree_unpack_layer(MemTree *memtree, const Node *file, const char *digest,
                          const char *packed_digest, Error *error) {
    AUTO_CLOSE int fd = node_open(file, error);
    AUTO_FREE char *length = format_text("%ju", (uintmax_t)file->size);
    return fd >= 0 && unpack(&(Unpacking){memtree, true, fd, file->offset, file->size, {}},
                             ARGV(UNPACK_PATH, "--image", length, digest, packed_digest), error);
}

bool is_tar_archive(int fd) {
    pid_t pid;
    Program program = {.argv = ARGV(UNPACK_PATH, "--is-tar")};
    bool is =
        process_start(&program, (int[]){fd, -1, -1}, &pid, IGNORED) && !process_wait(pid, NEVER);
    return lseek(fd, 0, SEEK_SET) == 0 && is;
}

/* A root file system that a user has unpacked belongs to that user, so their files are taken to be
 * root's. */
static bool keep_other_owners(WalkEntry *visit, void *) {
    visit->entry.uid = visit->status.st_uid == getuid() ? 0 : visit->status.st_uid;
    visit->entry.gid = visit->status.st_gid == getgid() ? 0 : visit->status.st_gid;
    visit->skip = same_text(visit->entry.path, "proc") || same_text(visit->entry.path, "dev") ||
                  same_text(visit->entry.path, "sys");
    return true;
}

static bool import_files(MemTree *files, Import *import, Image *image, Error *error) {
    if (!files->root->children)
        return fail(error, "it is empty");
    if (oci_is_there(files))
        return oci_import(files, import, image, error);
    if (import->choice)
        return fail(error, "it is one root file system, so there is no image to choose");
    return memtree_finalize(files, import->cache_key, image, error);
}

/* A writer may put the file's time back, but not its ctime. That also moves when the file gains or
 * loses a name, as when a new archive is moved over it, which does no harm. */
static bool is_unwritten_since(int fd, const struct stat *before) {
    struct stat now;
    return fstat(fd, &now) == 0 &&
           memcmp(&now.st_mtim, &before->st_mtim, sizeof now.st_mtim) == 0 &&
           (now.st_nlink != before->st_nlink ||
            memcmp(&now.st_ctim, &before->st_ctim, sizeof now.st_ctim) == 0);
}

static bool import_path(MemTree *files, const char *path, Import *import, Image *image,
                        Error *error) {
    if (same_text(path, "-"))
        return memtree_unpack(files, STDIN_FILENO, error) &&
               import_files(files, import, image, error);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat before;
    if (fd < 0 || fstat(fd, &before) < 0)
        return fail_errno(error, "can't read it");
    AUTO_FREE char *folder = path_join(path, ".");
    bool read = S_ISDIR(before.st_mode)
                    ? memtree_add_outside(files, folder, "", keep_other_owners, nullptr, error)
                    : unpack_in_place(files, fd, error);
    if (!read || !import_files(files, import, image, error))
        return false;
    return !S_ISREG(before.st_mode) || is_unwritten_since(fd, &before) ||
           fail(error, "it changed while the image was made");
}

bool image_import(Store *store, const char *path, Import *import, Image *image, Error *error) {
    AUTO_MEMTREE files = memtree_empty(store);
    return import_path(&files, path, import, image, error) ||
           fail_within(error, "%s", same_text(path, "-") ? "standard input" : path);
}
