#include "rootfs/inputs/fixture.h"

#include "rootfs/image/unpacker.h"
#include "rootfs/inputs/fixture_repos.h"
#include "rootfs/inputs/lfs.h"
#include "store/staging.h"
#include "store/text_layers.h"
#include "util/files.h"
#include "util/progress.h"

#include <fnmatch.h>
#include <time.h>

/* Raise it when what this file makes changes. */
#define CACHE_VERSION "4"
/* A file up to this size is read about as quickly as its layer would be found and checked. */
#define TINY_FILE (16 * KIB)

/* A part is walked once with `hasher`, for the cache key, and on a miss again with `staging`. */
typedef struct {
    const FixturePart *part;
    Hasher *hasher;
    uint64_t *size; /* of the files that the first walk has met */
    Staging *staging;
    Strings *pointers;
    FixtureRepos *repos; /* those in the folder that is being walked */
    size_t files;
} Pass;

bool path_is_archive(const char *path) {
    return fnmatch("*.@(zip|tar|tgz|tbz2|txz|tar.gz|tar.bz2|tar.xz|tar.zst)", path,
                   FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

bool just_changed(const struct stat *status) {
    struct timespec now;
    return clock_gettime(CLOCK_REALTIME, &now) < 0 || status->st_ctime + 1 >= now.tv_sec;
}

void hash_if_just_changed(Hasher *hasher, const struct stat *status) {
    if (just_changed(status))
        hasher_add_number(hasher, (uint64_t)arc4random() << 32 | arc4random());
}

static void hash_status(Hasher *hasher, const struct stat *status) {
    hash_if_just_changed(hasher, status);
    uint64_t fields[] = {status->st_ino,
                         status->st_mode,
                         (uint64_t)status->st_size,
                         (uint64_t)status->st_mtime,
                         (uint64_t)status->st_mtim.tv_nsec,
                         (uint64_t)status->st_ctime,
                         (uint64_t)status->st_ctim.tv_nsec};
    hasher_add(hasher, fields, sizeof fields);
}

/* Changes an entry's path in the fixture to its path in the layer. */
static bool place(const FixturePart *part, Entry *entry, Error *error) {
    AUTO_FREE char *path = path_join(part->at, entry->path);
    if (strlen(path) >= sizeof entry->path)
        return fail(error, "%.100s…: the path is too long", path);
    memcpy(entry->path, path, strlen(path) + 1);
    return true;
}

static bool hash_visit(WalkEntry *visit, void *hasher, Error *) {
    hasher_add_text(hasher, visit->entry.path);
    if (visit->entry.kind != ENTRY_FOLDER)
        hash_status(hasher, &visit->status);
    return true;
}

/* An archive's files are in the store already, and need no second copy. But those with several
 * names are copied, since gzip and its like refuse such a file. */
static bool visit_file(WalkEntry *visit, void *context, Error *error) {
    Pass *pass = context;
    if (!pass->staging) {
        *pass->size += pass->part->kind == FIXTURE_ARCHIVE ? 0 : visit->entry.size;
        return hash_visit(visit, pass->hasher, error);
    }
    if (pass->part->executable)
        visit->entry.mode |= 0100;
    if (lfs_is_pointer(visit))
        strings_add(pass->pointers, visit->entry.path);
    if (pass->part->kind != FIXTURE_ARCHIVE || visit->entry.kind != ENTRY_FILE ||
        visit->status.st_nlink > 1)
        return staging_add_visit(visit, pass->staging, error);
    return (fchmodat(visit->folder, visit->name, visit->entry.mode, 0) == 0 ||
            fail_errno(error, "%s", visit->entry.path)) &&
           extractor_link(&pass->staging->extractor, visit->entry.path, visit->folder, visit->name,
                          error);
}

/* A repo's history is kept or left out as a whole. */
static bool visit_in_folder(WalkEntry *visit, void *context, Error *error) {
    Pass *pass = context;
    const FixturePart *part = pass->part;
    const char *path = visit->entry.path;
    bool kept = filter_keeps(part->filter, path), is_git = same_text(visit->name, ".git");
    visit->skip = globs_match(&part->filter->exclude, path);
    if (!visit->skip && !part->keeps_history && (is_git || visit->entry.kind == ENTRY_FOLDER) &&
        !fixture_repos_look_at(pass->repos, visit->folder, visit->name, path, kept, &visit->skip,
                               error))
        return false;
    pass->files += kept && visit->skip && !is_git;
    if (!kept || visit->skip)
        return true;
    pass->files += visit->entry.kind != ENTRY_FOLDER;
    return place(part, &visit->entry, error) && visit_file(visit, pass, error);
}

static bool pass_over_repos(Pass *pass, Error *error) {
    if (pass->staging) {
        AUTO_FREE char *to = path_join(pass->staging->path, pass->part->at);
        return fixture_repos_prune(pass->staging->store, pass->repos, pass->part->filter, to,
                                   error);
    }
    for (size_t i = 0; i < pass->repos->count; i++) {
        const struct FixtureRepo *repo = &pass->repos->items[i];
        hasher_add_text(pass->hasher, repo->path);
        if (!tree_walk(AT_FDCWD, repo->history.common, repo->history.own, hash_visit, pass->hasher,
                       error))
            return false;
    }
    return true;
}

/* The folder is `top` within `root`. It may itself be a bare repo. */
static bool pass_over_folder(Pass pass, const char *root, const char *top, Error *error) {
    const FixturePart *part = pass.part;
    AUTO(fixture_repos_free)
    FixtureRepos repos = {.root = root, .top = top, .drops_tags = part->drops_tags};
    AUTO_FREE char *folder = path_join(root, top + 1);
    bool bare = false;
    pass.repos = &repos;
    return (!pass.staging || !*part->at ||
            staging_add_folder(pass.staging, part->at, 0755, error)) &&
           (part->keeps_history ||
            fixture_repos_look_at(&repos, AT_FDCWD, folder, "", true, &bare, error)) &&
           (bare || tree_walk(AT_FDCWD, folder, "", visit_in_folder, &pass, error)) &&
           (pass.files || bare || filter_is_empty(part->filter) ||
            fail(error, "`include` and `exclude` leave no file of it")) &&
           pass_over_repos(&pass, error);
}

static bool extract_unpacked(FILE *stream, void *staging, Error *error) {
    Entry entry;
    int state;
    while ((state = entry_read(stream, TREE_OWNERS, &entry, error)) > 0)
        if (!extractor_add(&((Staging *)staging)->extractor, &entry, stream, error))
            return false;
    return state == 0;
}

/* It is unpacked whole, since a repo in it is known only by all its files. */
static bool pass_over_archive(const Pass *pass, Error *error) {
    AUTO_STAGING unpacked = {};
    return staging_start(pass->staging->store, &unpacked, error) &&
           read_program(&(Program){.argv = ARGV(UNPACK_PATH, pass->part->path)}, -1,
                        extract_unpacked, &unpacked, error) &&
           staging_normalize(&unpacked, FILE_TIME, error) &&
           pass_over_folder(*pass, unpacked.path, "/", error);
}

static bool pass_over(Pass *pass, Error *error) {
    const FixturePart *part = pass->part;
    if (part->kind == FIXTURE_TEXT && pass->staging)
        return staging_add_file(pass->staging, part->at, part->text->data, part->text->length,
                                part->executable ? 0755 : 0644, error);
    if (part->kind == FIXTURE_TEXT) {
        hasher_add_number(pass->hasher, part->text->length);
        hasher_add(pass->hasher, buffer_text(part->text), part->text->length);
        return true;
    }
    AUTO_FREE char *path = realpath(part->path, nullptr);
    if (!path)
        return fail_errno(error, "%s", part->path);
    if (part->kind == FIXTURE_FILE || (part->kind == FIXTURE_ARCHIVE && !pass->staging))
        return tree_walk(AT_FDCWD, path, *part->at ? part->at : ".", visit_file, pass, error);
    return (part->kind == FIXTURE_ARCHIVE ? pass_over_archive(pass, error)
                                          : pass_over_folder(*pass, "/", path, error)) ||
           fail_within(error, "%s", part->path);
}

/* It leaves to fixture_layer all that calls for an error or a notice. */
static bool read_tiny_file(const char *path, Buffer *text, TextFile *file) {
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0 || !S_ISREG(status.st_mode) ||
        (size_t)status.st_size > TINY_FILE ||
        !read_exactly(fd, buffer_reserve(text, (size_t)status.st_size), (size_t)status.st_size))
        return false;
    buffer_resize(text, (size_t)status.st_size);
    file->text = text;
    file->mode = status.st_mode & 0100 ? 0755 : file->mode;
    return !starts_with(buffer_text(text), LFS_POINTER_START);
}

bool fixture_text_layer(Store *store, const FixturePart *parts, size_t count, time_t time,
                        Digest *layer) {
    AUTO_FREE TextFile *files = allocate(count, sizeof *files);
    AUTO_FREE Buffer *contents = allocate(count, sizeof *contents);
    bool ok = true;
    for (size_t i = 0; ok && i < count; i++) {
        const FixturePart *part = &parts[i];
        files[i] = (TextFile){part->at, part->text, part->executable ? 0755 : 0644};
        ok = part->kind == FIXTURE_TEXT ||
             (part->kind == FIXTURE_FILE && read_tiny_file(part->path, &contents[i], &files[i]));
    }
    ok = ok && text_layer_add(store, files, count, time, layer);
    for (size_t i = 0; i < count; i++)
        buffer_free(&contents[i]);
    return ok;
}

bool fixture_layer(Store *store, const FixturePart *parts, size_t count, time_t time, Digest *layer,
                   Strings *pointers, Error *error) {
    Hasher hasher = hasher_of("fixtures " CACHE_VERSION);
    uint64_t size = 0;
    hasher_add_number(&hasher, (uint64_t)time);
    for (const FixturePart *part = parts; part < parts + count; part++) {
        hasher_add_number(&hasher, fixture_part_options(part));
        hasher_add_number(&hasher, part->drops_tags);
        hasher_add_text(&hasher, part->path ? part->path : "");
        hasher_add_text(&hasher, part->at);
        hasher_add_strings(&hasher, &part->filter->include);
        hasher_add_strings(&hasher, &part->filter->exclude);
        if (!pass_over(&(Pass){.part = part, .hasher = &hasher, .size = &size}, error))
            return false;
    }
    Digest cache_key = hasher_finish(&hasher);
    if (store_cache_lookup(store, &cache_key, layer))
        return true;
    AUTO_PROGRESS progress = {};
    progress_start(&progress, PROGRESS_BYTES, size, "copying fixtures");
    AUTO_STAGING staging = {};
    if (!staging_start(store, &staging, error))
        return false;
    staging.extractor.written = &progress.done;
    for (const FixturePart *part = parts; part < parts + count; part++)
        if (!pass_over(&(Pass){.part = part, .staging = &staging, .pointers = pointers}, error))
            return false;
    return staging_normalize(&staging, time, error) &&
           staging_finalize(&staging, pointers->count ? nullptr : &cache_key, layer, error);
}
