#include "rootfs/inputs/lfs.h"

#include "rootfs/image/sha256.h"
#include "rootfs/inputs/git.h"
#include "store/staging.h"
#include "util/files.h"
#include "util/text.h"

#define POINTER_SIZE_MAX 1024
#define ID_KEY "\noid " SHA256_PREFIX
#define ID_DIGITS 64
#define FILES_NAMED 10

typedef struct {
    const char *path;
    char id[ID_DIGITS + 1];
    bool filled;
} Pointer;

static bool read_pointer(int folder, const char *path, Pointer *pointer) {
    char text[POINTER_SIZE_MAX + 1] = "";
    AUTO_CLOSE int fd = open_beneath(folder, path, O_RDONLY);
    ssize_t length = fd < 0 ? -1 : read(fd, text, POINTER_SIZE_MAX);
    const char *key = length < POINTER_SIZE_MAX && starts_with(text, LFS_POINTER_START)
                          ? strstr(text, ID_KEY)
                          : nullptr;
    if (!key || strspn(key + strlen(ID_KEY), "0123456789abcdef") != ID_DIGITS)
        return false;
    *pointer = (Pointer){.path = path};
    memcpy(pointer->id, key + strlen(ID_KEY), ID_DIGITS);
    return true;
}

bool lfs_is_pointer(const WalkEntry *visit) {
    return visit->entry.kind == ENTRY_FILE && visit->entry.size < POINTER_SIZE_MAX &&
           read_pointer(visit->folder, visit->name, &(Pointer){});
}

static char *object_path(const char *git_folder, const char *id) {
    return format_text("%s/lfs/objects/%.2s/%.2s/%s", git_folder, id, id + 2, id);
}

static bool copy_object(FILE *object, const char *path, Error *error) {
    AUTO_FREE char *parent = path_parent(path);
    AUTO_FCLOSE FILE *out = folder_make_all(parent, 0755, error) ? fopen(path, "we") : nullptr;
    struct stat status;
    rewind(object);
    return (out && fstat(fileno(object), &status) == 0 &&
            tree_copy_data(object, (uint64_t)status.st_size, out, error) && fflush(out) == 0 &&
            !ferror(out)) ||
           fail_errno(error, "can't write %s", path);
}

/* Does nothing unless `git_folder` has a valid copy. The checkout's own .git gets one too, so that
 * `git checkout` can bring the file back. */
static bool fill_from(const char *git_folder, const char *folder, Pointer *pointer, Error *error) {
    AUTO_FREE char *source = object_path(git_folder, pointer->id);
    AUTO_FREE char *digest = format_text(SHA256_PREFIX "%s", pointer->id);
    AUTO_FCLOSE FILE *object = pointer->filled ? nullptr : fopen(source, "re");
    if (!object || !sha256_check_file(fileno(object), digest, IGNORED))
        return true;
    AUTO_FREE char *file = path_join(folder, pointer->path);
    AUTO_FREE char *own = path_join(folder, ".git");
    AUTO_FREE char *kept = object_path(own, pointer->id);
    pointer->filled = true;
    return copy_object(object, file, error) && copy_object(object, kept, error);
}

/* The checkout may have borrowed its objects too, and git-lfs does not follow that. Were it given
 * the origin's own path, it would take the LFS files there on trust. */
static bool borrow_from_origin(const RepoPin *pin, const char *scratch, Error *error) {
    AUTO_FREE char *objects = path_join(pin->common, "objects");
    AUTO_FREE char *lender = path_join(scratch, "origin");
    AUTO_FREE char *link = path_join(lender, "objects");
    return folder_make_all(lender, 0700, error) &&
           (symlink(objects, link) == 0 || fail_errno(error, "%s", link)) &&
           git_borrow_objects(scratch, lender, error);
}

/* git-lfs writes hooks and settings into the repo that it runs in, so it gets one to throw away. It
 * puts the files below `git_folder`. A failed download only leaves some missing. */
static bool download(const LfsCheckout *checkout, const char *scratch, const char *git_folder,
                     Error *error) {
    const RepoPin *pin = checkout->pin;
    AUTO_FREE char *upstream = repo_upstream(pin);
    AUTO_FREE char *remote =
        format_text("remote.origin.url=%s%s", url_is_remote(upstream) ? "" : "file://", upstream);
    AUTO_FREE char *storage = path_join(git_folder, "lfs");
    AUTO_FREE char *own = path_join(checkout->folder, ".git");
    if (pin->local && same_text(upstream, pin->origin))
        return true;
    if (!git_init_bare(scratch, "main", strlen(pin->commit) > 40, error) ||
        !git_borrow_objects(scratch, own, error) || !borrow_from_origin(pin, scratch, error) ||
        !git_plain(scratch, ARGV("config", "lfs.storage", storage), nullptr, error) ||
        !git_plain(scratch, ARGV("update-ref", "HEAD", pin->commit), nullptr, error))
        return false;
    if (!git_run(GIT_AS_USER, scratch,
                 ARGV("-c", "safe.bareRepository=all", "-c", remote, "lfs", "fetch",
                      "--include=", "--exclude=", "origin", pin->commit),
                 nullptr, nullptr, error))
        text_print(stderr, "trialbox: can't download LFS files: %s\n", error->text);
    return true;
}

/* git-lfs is not required, since a sandbox may lack it. The index is read anew, as it has the
 * pointers' sizes, by which git would take the files for changed. */
static bool tell_git(const char *folder, Error *error) {
    return git_plain(folder, ARGV("config", "filter.lfs.clean", "git-lfs clean -- %f"), nullptr,
                     error) &&
           git_plain(folder, ARGV("config", "filter.lfs.smudge", "git-lfs smudge -- %f"), nullptr,
                     error) &&
           git_plain(folder, ARGV("read-tree", "HEAD"), nullptr, error);
}

/* The repo is untrusted, so an object must be a plain file with the digest that names it. */
static bool carry_object(int from, const char *folder, const char *digest, Error *error) {
    AUTO_FREE char *path = object_path(".", digest + strlen(SHA256_PREFIX));
    AUTO_FREE char *kept = format_text("%s/.git/%s", folder, path);
    AUTO_FCLOSE FILE *object = fdopen(open_beneath(from, path, O_RDONLY | O_NONBLOCK), "r");
    struct stat status;
    return !object || fstat(fileno(object), &status) < 0 || !S_ISREG(status.st_mode) ||
           !sha256_check_file(fileno(object), digest, IGNORED) || copy_object(object, kept, error);
}

bool lfs_carry_over(int from, const char *folder, Error *error) {
    AUTO_BUFFER lines = {};
    /* Grep fails if it finds nothing. */
    if (faccessat(from, "lfs", F_OK, AT_SYMLINK_NOFOLLOW) < 0 ||
        !git_plain(folder,
                   ARGV("grep", "--cached", "--text", "-hoE", "^oid sha256:[0-9a-f]{64}$", "--",
                        ":(attr:filter=lfs)"),
                   &lines, IGNORED))
        return true;
    for (char *rest = lines.data; rest;)
        if (!carry_object(from, folder, strsep(&rest, "\n") + strlen("oid "), error))
            return false;
    return tell_git(folder, error);
}

bool lfs_fill(Store *store, const LfsCheckout *checkout, Strings *missing, Error *error) {
    const char *folder = checkout->folder;
    AUTO_CLOSE int top = open(folder, FOLDER_FLAGS);
    AUTO_BUFFER files = {};
    AUTO_STAGING scratch = {};
    const char *downloads = nullptr;
    bool any = false;
    if (!git_plain(folder, ARGV("ls-files", "-z", ":(attr:filter=lfs)"), &files, error))
        return false;
    for (size_t at = 0; at < files.length; at += strlen(files.data + at) + 1) {
        AUTO_FREE char *whole = path_join(checkout->within, files.data + at);
        Pointer pointer;
        if (!filter_keeps(checkout->filter, whole) || !read_pointer(top, files.data + at, &pointer))
            continue;
        if (!fill_from(checkout->pin->common, folder, &pointer, error))
            return false;
        if (!pointer.filled && !downloads) {
            if (!staging_start(store, &scratch, error))
                return false;
            /* A mirror keeps them for other commits. The user's own repo is never written to. */
            downloads = checkout->pin->local ? scratch.path : checkout->pin->common;
            if (!download(checkout, scratch.path, downloads, error))
                return false;
        }
        if (!pointer.filled && !fill_from(downloads, folder, &pointer, error))
            return false;
        if (!pointer.filled)
            strings_add(missing, whole);
        any |= pointer.filled;
    }
    return !any || tell_git(folder, error);
}

void lfs_name_files(Buffer *text, const Strings *paths) {
    for (size_t i = 0; i < smaller(paths->count, FILES_NAMED); i++)
        buffer_printf(text, "%s%s", i ? ", " : "", paths->items[i]);
    if (paths->count > FILES_NAMED)
        buffer_printf(text, " and %zu more", paths->count - FILES_NAMED);
}
