#include "rootfs/inputs/system_fingerprint.h"

#include "util/files.h"
#include "util/parallel.h"

#include <glob.h>
#include <limits.h>

/* All of /usr would take longer to list than a run takes to start. */
static const struct {
    const char *pattern;
    int depth;
} places[] = {
    {"/usr/*", 1},
    {"/usr/local/*", 3},
    {"/usr/lib*/*-linux-*", 1},
    {"/usr/lib*/python3*/*-packages", 1},
    {"/usr/lib/node_modules/*", 1},
    {"/var/lib/pacman/local", 1},
    {"/var/lib/dpkg/status", 0},
    {"/lib/apk/db/installed", 0},
    {"/var/lib/rpm/rpmdb.sqlite", 0},
};

typedef struct {
    char *path;
    int depth; /* 0 for a database, which is read */
    Digest digest;
} Part;

/* Folders' times and __pycache__ are left out, as they change while the software does not. Only
 * what anyone may read counts, as only that is of use to a trial. */
static void hash_folder(Hasher *hasher, int parent, const char *path, int depth) {
    AUTO_CLOSE int folder = openat(parent, path, FOLDER_FLAGS);
    AUTO_STRINGS names = {};
    struct stat status;
    if (folder < 0 || fstat(folder, &status) < 0 || (~status.st_mode & (S_IROTH | S_IXOTH)) ||
        !folder_list(folder, &names, IGNORED))
        return;
    for (size_t i = 0; i < names.count; i++) {
        const char *name = names.items[i];
        char target[PATH_MAX];
        if (same_text(name, "__pycache__") ||
            fstatat(folder, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        hasher_add_text(hasher, name);
        if (S_ISREG(status.st_mode)) {
            hasher_add_number(hasher, (uint64_t)status.st_size << 12 | (status.st_mode & 07777));
            hasher_add_number(hasher, (uint64_t)status.st_mtime);
        } else if (S_ISLNK(status.st_mode)) {
            ssize_t length = readlinkat(folder, name, target, sizeof target);
            hasher_add(hasher, target, length < 0 ? 0 : (size_t)length);
        } else if (depth > 1) {
            hash_folder(hasher, folder, name, depth - 1);
        }
    }
}

static bool hash_part(size_t index, void *parts) {
    Part *part = (Part *)parts + index;
    AUTO_BUFFER database = {};
    Hasher hasher = hasher_of(part->path);
    if (part->depth)
        hash_folder(&hasher, AT_FDCWD, part->path, part->depth);
    else if (file_read(part->path, SIZE_MAX, &database, IGNORED))
        hasher_add(&hasher, database.data, database.length);
    part->digest = hasher_finish(&hasher);
    return true;
}

Digest system_fingerprint(void) {
    AUTO_FREE Part *parts = nullptr;
    size_t count = 0;
    for (size_t i = 0; i < LENGTH(places); i++) {
        AUTO(globfree) glob_t found = {};
        glob(places[i].pattern, 0, nullptr, &found);
        for (size_t n = 0; n < found.gl_pathc; n++)
            *APPEND(parts, count) =
                (Part){.path = copy_text(found.gl_pathv[n]), .depth = places[i].depth};
    }
    parallel_for(count, 1, hash_part, parts);
    Hasher hasher = hasher_new();
    for (size_t i = 0; i < count; i++) {
        hasher_add_text(&hasher, parts[i].digest.hex);
        free(parts[i].path);
    }
    return hasher_finish(&hasher);
}
