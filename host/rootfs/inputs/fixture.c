#include "rootfs/inputs/fixture.h"

#include "rootfs/image/unpacker.h"
#include "store/staging.h"
#include "util/files.h"

#include <fnmatch.h>
#include <time.h>

/* Raise it when what this file makes changes. */
#define CACHE_VERSION "1"

/* A part is walked once with `hasher`, for the cache key, and on a miss again with `staging`. */
typedef struct {
    const FixturePart *part;
    Hasher *hasher;
    Staging *staging;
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

/* Applies the filter to an entry's path in the fixture, then gives it its path in the layer. */
static bool place(Pass *pass, Entry *entry, bool *kept, Error *error) {
    *kept = filter_keeps(pass->part->filter, entry->path);
    pass->files += *kept && entry->kind != ENTRY_FOLDER;
    AUTO_FREE char *path = path_join(pass->part->at, entry->path);
    if (strlen(path) >= sizeof entry->path)
        return fail(error, "%.100s…: the path is too long", path);
    memcpy(entry->path, path, strlen(path) + 1);
    return true;
}

static bool visit_file(WalkEntry *visit, void *context, Error *error) {
    Pass *pass = context;
    if (pass->part->executable)
        visit->entry.mode |= 0100;
    if (pass->staging)
        return staging_add_visit(visit, pass->staging, error);
    hasher_add_text(pass->hasher, visit->entry.path);
    if (visit->entry.kind != ENTRY_FOLDER)
        hash_status(pass->hasher, &visit->status);
    return true;
}

static bool visit_in_folder(WalkEntry *visit, void *context, Error *error) {
    Pass *pass = context;
    bool kept;
    visit->skip = globs_match(&pass->part->filter->exclude, visit->entry.path);
    return place(pass, &visit->entry, &kept, error) && (!kept || visit_file(visit, pass, error));
}

static bool extract_unpacked(FILE *stream, void *context, Error *error) {
    Pass *pass = context;
    Entry entry;
    int state;
    for (bool kept; (state = tree_read_entry(stream, &entry, error)) > 0;)
        if (!place(pass, &entry, &kept, error) ||
            !(kept ? extractor_add(&pass->staging->extractor, &entry, stream, error)
                   : tree_copy_data(stream, entry.size, nullptr, error)))
            return false;
    return state == 0;
}

static bool unpack(Pass *pass, Error *error) {
    return read_program(&(Program){.argv = ARGV(UNPACK_PATH, pass->part->path)}, -1,
                        extract_unpacked, pass, error);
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
    if (pass->staging && *part->at && !staging_add_folder(pass->staging, part->at, 0755, error))
        return false;
    if (!(part->kind == FIXTURE_ARCHIVE
              ? unpack(pass, error)
              : tree_walk(AT_FDCWD, path, "", visit_in_folder, pass, error)))
        return fail_within(error, "%s", part->path);
    return pass->files || filter_is_empty(part->filter) ||
           fail(error, "`include` and `exclude` leave no file of %s", part->path);
}

bool fixture_layer(Store *store, const FixturePart *parts, size_t count, Digest *layer,
                   Error *error) {
    Hasher hasher = hasher_of("fixtures " CACHE_VERSION);
    for (const FixturePart *part = parts; part < parts + count; part++) {
        hasher_add_number(&hasher, part->kind * 2 + part->executable);
        hasher_add_text(&hasher, part->path ? part->path : "");
        hasher_add_text(&hasher, part->at);
        hasher_add_strings(&hasher, &part->filter->include);
        hasher_add_strings(&hasher, &part->filter->exclude);
        if (!pass_over(&(Pass){.part = part, .hasher = &hasher}, error))
            return false;
    }
    Digest cache_key = hasher_finish(&hasher);
    if (store_cache_lookup(store, &cache_key, layer))
        return true;
    AUTO_STAGING staging = {};
    if (!staging_start(store, &staging, error))
        return false;
    for (const FixturePart *part = parts; part < parts + count; part++)
        if (!pass_over(&(Pass){.part = part, .staging = &staging}, error))
            return false;
    return staging_normalize(&staging, FIXTURE_TIME, error) &&
           staging_finalize(&staging, &cache_key, layer, error);
}
