/* From a hostile stream to layers. Each entry is made anew, under one plain name, in a folder that
 * this file made and has open. So nothing is overwritten, and no path leads through a link. */
#include "store/frame.h"
#include "store/manifest.h"
#include "store/staging.h"
#include "store/transfer.h"
#include "util/files.h"

#include <endian.h>
#include <errno.h>
#include <sys/sendfile.h>

#define BLOCK_SIZE (128 << 10)
#define NAME_LENGTH (sizeof(Digest) - 1)

typedef struct {
    Store *store;
    FILE *in;
    Frame frame;
    char path[PATH_MAX], block[BLOCK_SIZE];
    struct Arrival {
        Digest name;
        Staging staging;
    } * arrivals;
    size_t count;
    StringMap roots; /* a layer of the stream to its draft's path */
    /* The folders above the next entry. Each gets its mode and time as it is left. */
    struct Level {
        int fd;
        Frame frame;
    } levels[TREE_DEPTH_MAX + 2];
    size_t depth;
    char folder[PATH_MAX]; /* the last one's path; each level's is its first `path_length` bytes */
} Import;

static bool take(Import *import, void *data, size_t length, Error *error) {
    return !length || fread(data, length, 1, import->in) == 1 || fail(error, "it is cut short");
}

static bool take_text(Import *import, char *text, uint64_t length, size_t room, Error *error) {
    if (length >= room)
        return fail(error, "it has a path that is too long");
    text[length] = '\0';
    return take(import, text, length, error) &&
           (strlen(text) == length || fail(error, "it has a path with a NUL"));
}

static bool take_frame(Import *import, Error *error) {
    Frame raw;
    if (!take(import, &raw, sizeof raw, error))
        return false;
    import->frame = (Frame){le16toh(raw.kind), le16toh(raw.mode), le32toh(raw.path_length),
                            le64toh(raw.size), le64toh(raw.time)};
    return take_text(import, import->path, import->frame.path_length, PATH_MAX, error);
}

static struct timespec time_of(const Frame *frame) {
    int64_t time = (int64_t)frame->time, rest = time % 1000000000;
    return (struct timespec){time / 1000000000 - (rest < 0), rest < 0 ? rest + 1000000000 : rest};
}

/* Whatever mode is asked for, the store holds no set-id bit and nothing that its owner can't read.
 */
static bool settle(const Import *import, int fd, const Frame *frame) {
    struct timespec time = time_of(frame);
    mode_t least = frame->kind == ITEM_FOLDER ? 0500 : 0400;
    return (import->store->group == getegid() ||
            fchown(fd, (uid_t)-1, import->store->group) == 0) &&
           fchmod(fd, (frame->mode & 01777) | least) == 0 &&
           futimens(fd, (struct timespec[]){time, time}) == 0;
}

static bool leave_folder(Import *import, Error *error) {
    struct Level *level = &import->levels[--import->depth];
    AUTO_CLOSE int fd = level->fd;
    if (!import->depth)
        level->frame.time = (uint64_t)FILE_TIME * 1000000000;
    return settle(import, fd, &level->frame) || fail_errno(error, "%s", import->folder);
}

static bool enter_folder(Import *import, int fd) {
    if (fd < 0)
        return false;
    import->levels[import->depth++] = (struct Level){fd, import->frame};
    memcpy(import->folder, import->path, import->frame.path_length + 1);
    return true;
}

/* Leaves folders until the entry's own is the last. */
static bool find_parent(Import *import, const char *name, Error *error) {
    size_t length = name == import->path ? 0 : (size_t)(name - import->path) - 1;
    for (; import->depth > 1;) {
        if (import->levels[import->depth - 1].frame.path_length == length &&
            memcmp(import->folder, import->path, length) == 0)
            return true;
        if (!leave_folder(import, error))
            return false;
    }
    return (import->depth && name == import->path) ||
           fail(error, "it is in no folder of its layer");
}

static int create_file(int parent, const char *name) {
    return openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
}

static bool plant_file(Import *import, int parent, const char *name, Error *error) {
    AUTO_CLOSE int fd = create_file(parent, name);
    for (uint64_t left = import->frame.size, count; fd >= 0 && left; left -= count) {
        count = smaller(left, BLOCK_SIZE);
        if (!take(import, import->block, count, error))
            return false;
        if (!write_all(fd, import->block, count))
            return fail_errno(error, "can't write");
    }
    return (fd >= 0 && settle(import, fd, &import->frame)) || fail_errno(error, "can't make it");
}

/* Opens the folder of LAYER/PATH, in this stream or in the store, by way of no link. */
static int open_source_folder(Import *import, char *place) {
    Digest layer;
    if (strlen(place) <= NAME_LENGTH + 1 || place[NAME_LENGTH] != '/')
        return -1;
    AUTO_FREE char *inner = path_parent(place + NAME_LENGTH + 1);
    AUTO_FREE char *name = format_text("%.*s", (int)NAME_LENGTH, place);
    const char *arrived = map_get(&import->roots, name);
    if (!digest_parse(name, &layer) || (!arrived && !store_has_layer(import->store, &layer)))
        return -1;
    AUTO_FREE char *stored = store_layer_path(import->store, &layer);
    AUTO_CLOSE int root = open(arrived ? arrived : stored, FOLDER_FLAGS);
    return open_beneath(root, inner, FOLDER_FLAGS);
}

/* For a file that has as many links as the file system allows. */
static bool copy_file(Import *import, int folder, const char *from, int parent, const char *name) {
    AUTO_CLOSE int source = openat(folder, from, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    AUTO_CLOSE int fd = create_file(parent, name);
    ssize_t count;
    while ((count = sendfile(fd, source, NULL, INT32_MAX)) > 0)
        continue;
    return count == 0 && settle(import, fd, &import->frame);
}

static bool plant_shared(Import *import, int parent, const char *name, Error *error) {
    if (!take_text(import, import->block, import->frame.size, NAME_LENGTH + 1 + PATH_MAX, error))
        return false;
    AUTO_CLOSE int folder = open_source_folder(import, import->block);
    const char *from = path_name(import->block);
    struct stat status;
    if (folder < 0 || fstatat(folder, from, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        !S_ISREG(status.st_mode))
        return fail(error, "it is a link to no file of a layer");
    return linkat(folder, from, parent, name, 0) == 0 ||
           (errno == EMLINK && copy_file(import, folder, from, parent, name)) ||
           fail_errno(error, "can't make it");
}

/* A link or a whiteout: neither can be opened. */
static bool plant_node(Import *import, int parent, const char *name, Error *error) {
    const Frame *frame = &import->frame;
    struct timespec time = time_of(frame);
    if (!take_text(import, import->block, frame->size, PATH_MAX, error))
        return false;
    bool made = frame->kind == ITEM_LINK ? symlinkat(import->block, parent, name) == 0
                                         : mknodat(parent, name, S_IFCHR, 0) == 0 &&
                                               fchmodat(parent, name, frame->mode & 0777, 0) == 0;
    return (made &&
            fchownat(parent, name, (uid_t)-1, import->store->group, AT_SYMLINK_NOFOLLOW) == 0 &&
            utimensat(parent, name, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW) == 0) ||
           fail_errno(error, "can't make it");
}

static bool plant_folder(Import *import, int parent, const char *name, Error *error) {
    if (import->depth == LENGTH(import->levels))
        return fail(error, "it is more than %d folders deep", TREE_DEPTH_MAX);
    return (mkdirat(parent, name, 0700) == 0 &&
            enter_folder(import, openat(parent, name, FOLDER_FLAGS))) ||
           fail_errno(error, "can't make it");
}

static bool plant(Import *import, Error *error) {
    static const struct {
        uint16_t kind;
        bool (*plant)(Import *import, int parent, const char *name, Error *error);
    } planters[] = {{ITEM_FILE, plant_file},
                    {FRAME_SHARED, plant_shared},
                    {ITEM_FOLDER, plant_folder},
                    {ITEM_LINK, plant_node},
                    {ITEM_WHITEOUT, plant_node}};
    const char *name = path_name(import->path);
    for (size_t i = 0; i < LENGTH(planters); i++)
        if (planters[i].kind == import->frame.kind)
            return find_parent(import, name, error) &&
                   planters[i].plant(import, import->levels[import->depth - 1].fd, name, error);
    return fail(error, "it is of no known kind");
}

/* Takes the layer's top folder too. The draft's own descriptor goes to the levels. */
static bool start_layer(Import *import, Error *error) {
    struct Arrival *arrival = APPEND(import->arrivals, import->count);
    if (!digest_parse(import->path, &arrival->name) || map_get(&import->roots, import->path))
        return fail(error, "a layer has a bad name, or comes twice");
    if (!staging_start(import->store, &arrival->staging, error) || !take_frame(import, error))
        return false;
    map_set(&import->roots, arrival->name.hex, arrival->staging.path);
    if (import->frame.kind != ITEM_FOLDER || !same_text(import->path, "."))
        return fail(error, "a layer has no top folder");
    import->frame.mode |= 0700; /* or it could not be moved */
    enter_folder(import, arrival->staging.root);
    arrival->staging.root = -1;
    return true;
}

static bool plant_all(Import *import, Error *error) {
    while (take_frame(import, error)) {
        uint16_t kind = import->frame.kind;
        while ((kind == FRAME_LAYER || kind == FRAME_END) && import->depth)
            if (!leave_folder(import, error))
                return false;
        if (kind == FRAME_END)
            return true;
        if (kind == FRAME_LAYER
                ? !start_layer(import, error)
                : !plant(import, error) && !fail_within(error, "%.200s", import->path))
            return false;
    }
    return false;
}

/* Only now, when no more links will move a ctime, so that a shared file is read once. */
static bool seal_all(Import *import, Error *error) {
    for (size_t i = 0; i < import->count; i++) {
        struct Arrival *arrival = &import->arrivals[i];
        Digest name;
        arrival->staging.root = open(arrival->staging.path, FOLDER_FLAGS);
        if (!staging_finalize(&arrival->staging, NULL, &name, error))
            return false;
        staging_discard(&arrival->staging);
        if (!same_text(name.hex, arrival->name.hex))
            return fail(error, "the files of the layer %.12s do not give its digest",
                        arrival->name.hex);
    }
    return true;
}

bool layers_import(Store *store, FILE *in, Error *error) {
    AUTO_FREE Import *import = allocate(1, sizeof *import);
    import->store = store;
    import->in = in;
    bool ok = plant_all(import, error) && seal_all(import, error);
    while (import->depth)
        close(import->levels[--import->depth].fd);
    for (size_t i = 0; i < import->count; i++)
        staging_discard(&import->arrivals[i].staging);
    free(import->arrivals);
    map_free(&import->roots);
    return ok ? store_commit(store, error) : fail_within(error, "can't take in the layers");
}
