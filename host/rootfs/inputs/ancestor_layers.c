#include "rootfs/inputs/ancestor_layers.h"

#include "rootfs/inputs/git.h"
#include "util/fiber.h"
#include "util/files.h"

/* Raise it when what this file makes changes. */
#define CACHE_VERSION "2"
/* The process that has the turn may have been stopped. */
#define TURN_TIMEOUT (600 * SECOND)

/* From one anchor to the next. */
typedef struct {
    const char *from, *to; /* `from` is nullptr for the first */
    bool is_long;
} Span;

static Digest cache_key_of(const char *what, const Repo *repo, time_t time, Span span) {
    Hasher hasher = hasher_of("ancestors " CACHE_VERSION);
    hasher_add_text(&hasher, what);
    hasher_add_text(&hasher, repo->at);
    hasher_add_number(&hasher, (uint64_t)time);
    hasher_add_text(&hasher, span.from ? span.from : "");
    hasher_add_text(&hasher, span.to);
    return hasher_finish(&hasher);
}

/* Not by store_cache_lookup, which would take a pack's word for it: what is built on this layer
 * goes into the cache for every run. */
static bool find_layer(const Store *store, const Digest *cache_key, Digest *layer) {
    return store_read_link(store, "recipes", cache_key->hex, layer) &&
           store_has_layer(store, layer);
}

/* The origin keeps old files as differences from later ones, and the last version whole, compressed
 * in its own way. Git would reuse what it can of both, and the packfile would then show which files
 * are going to change. With one thread the same objects always give the same bytes, but a long
 * history would take too long. */
static bool write_packfile(const char *repo, Span span, const char *tags, const char *into,
                           Error *error) {
    AUTO_FREE char *folder = path_join(into, ".git/objects/pack");
    AUTO_FREE char *name = path_join(folder, "pack");
    AUTO_BUFFER wanted = {};
    buffer_printf(&wanted, "%s\n%s", span.to, tags);
    if (span.from)
        buffer_printf(&wanted, "^%s\n", span.from);
    return folder_make_all(folder, 0755, error) &&
           git_run(GIT_PLAIN, repo,
                   ARGV("-c", "core.fsync=none", "pack-objects", "--quiet", "--revs", "--non-empty",
                        "--no-reuse-object", "--no-use-bitmap-index",
                        span.is_long ? "--threads=0" : "--threads=1", "--window=4",
                        "--delta-base-offset", name),
                   &wanted, nullptr, error);
}

static bool make_history(const AncestorLayers *ancestors, const Staging *reader, Span span,
                         Staging *staging, Error *error) {
    AUTO_FREE char *folder = path_join(staging->path, ancestors->repo->at);
    return write_packfile(reader->path, span, "", folder, error) &&
           staging_normalize(staging, FILE_TIME, error);
}

static bool check_out(const AncestorLayers *ancestors, Staging *staging, const char *commit,
                      Error *error) {
    const Layers *layers = &ancestors->layers;
    const char *at = ancestors->repo->at;
    if (!ancestors->files_end)
        return checkout_files(staging, at, ancestors->pin, commit, nullptr, error);
    AUTO_FREE char *top =
        store_layer_path_now(staging->store, &layers->items[layers->count - 1].name);
    AUTO_FREE char *folder = path_join(top, at);
    return checkout_files(staging, at, ancestors->pin, commit,
                          &(LowerCheckout){ancestors->files_end, folder}, error);
}

static bool make_files(const AncestorLayers *ancestors, const Staging *, Span span,
                       Staging *staging, Error *error) {
    AUTO_STRINGS repos = {};
    strings_take(&repos, path_join(staging->path, ancestors->repo->at));
    return check_out(ancestors, staging, span.to, error) &&
           checkout_normalize(staging, &repos, ancestors->repo->time, error);
}

/* Neighbouring commits are made side by side. The first to need a layer makes it for all. */
static bool find_or_make(AncestorLayers *ancestors, const Staging *reader, const Digest *cache_key,
                         Span span, typeof(make_files) *make, Error *error) {
    Store *store = reader->store;
    struct Layer layer = {.kind = LAYER_WORK};
    if (!find_layer(store, cache_key, &layer.name)) {
        AUTO_TURN turn = store_take_turn(store, cache_key, clock_now() + TURN_TIMEOUT);
        AUTO_STAGING staging = {};
        if (!find_layer(store, cache_key, &layer.name) &&
            !(staging_start(store, &staging, error) &&
              make(ancestors, reader, span, &staging, error) &&
              staging_finalize(&staging, cache_key, &layer.name, error) &&
              store_commit(store, error)))
            return false;
    }
    layers_add_as(&ancestors->layers, &layer);
    return true;
}

static bool add_history(AncestorLayers *ancestors, const Staging *reader, const Anchors *anchors,
                        Error *error) {
    for (size_t i = 0; i < anchors->of_history.count; i++) {
        Span span = {ancestors->history_end, anchors->of_history.items[i], i < anchors->far_count};
        if (span.from && same_text(span.from, span.to))
            continue;
        Digest cache_key = cache_key_of("history", ancestors->repo, FILE_TIME, span);
        if (!find_or_make(ancestors, reader, &cache_key, span, make_history, error))
            return false;
        ancestors->history_end = span.to;
    }
    return true;
}

/* Grep fails if it finds nothing. */
static bool uses_lfs(const char *repo, const char *commit) {
    return git_plain(repo,
                     ARGV("grep", "--quiet", "--fixed-strings", "filter=lfs", commit, "--",
                          ":(glob)**/.gitattributes"),
                     nullptr, IGNORED);
}

/* Which LFS files can be had varies, so such a repo's files are not shared. Attributes are the same
 * from the first anchor on. */
static bool add_files(AncestorLayers *ancestors, const Staging *reader, const Strings *anchors,
                      Error *error) {
    const Repo *repo = ancestors->repo;
    for (size_t i = 0; i < anchors->count; i++) {
        Span span = {.from = ancestors->files_end, .to = anchors->items[i]};
        Digest cache_key = cache_key_of("files", repo, repo->time, span);
        if (i == 0 && !find_layer(reader->store, &cache_key, &(Digest){}) &&
            uses_lfs(reader->path, span.to))
            return true;
        if (!find_or_make(ancestors, reader, &cache_key, span, make_files, error))
            return false;
        ancestors->files_end = span.to;
    }
    return true;
}

bool ancestor_layers_get(Store *store, AncestorLayers *ancestors, const Anchors *anchors,
                         Error *error) {
    AUTO_STAGING reader = {};
    return checkout_start_reader(store, ancestors->pin, &reader, error) &&
           add_history(ancestors, &reader, anchors, error) &&
           add_files(ancestors, &reader, &anchors->of_files, error);
}

static bool add_git_file(Staging *staging, const char *at, const char *name, const Buffer *text,
                         Error *error) {
    AUTO_FREE char *path = path_join(at, name);
    return !text->length || staging_add_file(staging, path, text->data, text->length, 0644, error);
}

bool ancestor_layers_complete(const AncestorLayers *ancestors, Staging *staging, const char *tags,
                              Error *error) {
    const char *at = ancestors->repo->at, *commit = ancestors->pin->commit;
    AUTO_FREE char *folder = path_join(staging->path, at);
    AUTO_FREE char *lines = copy_text(tags);
    AUTO_BUFFER branch = {};
    AUTO_BUFFER refs = {};
    AUTO_BUFFER tag_ids = {};
    buffer_printf(&branch, "%s\n", commit);
    for (char *rest = lines, *id; (id = strsep(&rest, ":")) && rest;) {
        buffer_printf(&tag_ids, "%s\n", id);
        buffer_printf(&refs, "%s %s\n", id, strsep(&rest, "\n"));
    }
    return check_out(ancestors, staging, commit, error) &&
           write_packfile(folder, (Span){ancestors->history_end, commit, false},
                          buffer_text(&tag_ids), folder, error) &&
           add_git_file(staging, at, ".git/refs/heads/main", &branch, error) &&
           add_git_file(staging, at, ".git/packed-refs", &refs, error);
}

void ancestor_layers_free(AncestorLayers *ancestors) {
    layers_free(&ancestors->layers);
}

/* Finds the path in the topmost of these folders that has it. */
static bool find_beneath(const Strings *folders, const char *path, struct stat *status) {
    for (size_t i = folders->count; i-- > 0;) {
        AUTO_CLOSE int top = open(folders->items[i], O_PATH | O_CLOEXEC);
        AUTO_CLOSE int found = open_beneath(top, path, O_PATH | O_NOFOLLOW);
        if (found >= 0)
            return fstat(found, status) == 0;
    }
    return false;
}

/* A repo that lies beneath loses its .git anyway. */
static bool hides_nothing(WalkEntry *visit, void *lower, Error *) {
    struct stat status;
    visit->skip =
        same_text(visit->name, ".git") || !find_beneath(lower, visit->entry.path, &status);
    return visit->skip || (visit->entry.kind != ENTRY_WHITEOUT &&
                           (visit->entry.kind == ENTRY_FOLDER) == S_ISDIR(status.st_mode));
}

bool ancestor_layers_hide(const Store *store, const Layers *layers, const Layers *lower) {
    AUTO_STRINGS folders = {};
    for (size_t i = 0; i < lower->count; i++)
        if (lower->items[i].kind == LAYER_WORK)
            strings_take(&folders, store_layer_path_now(store, &lower->items[i].name));
    for (size_t i = 0; folders.count && i < layers->count; i++) {
        AUTO_FREE char *top = store_layer_path_now(store, &layers->items[i].name);
        if (!tree_walk_in_mode(WALK_LAYER, AT_FDCWD, top, "", hides_nothing, &folders, IGNORED))
            return true;
    }
    return false;
}
