#include "rootfs/inputs/ancestor_layers.h"

#include "rootfs/inputs/anchors.h"
#include "rootfs/inputs/git.h"
#include "util/files.h"

/* Raise it when what this file makes changes. */
#define CACHE_VERSION "1"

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

/* The origin keeps old files as differences from later ones. Git would reuse what it can of that,
 * and the packfile would then show which files are going to change. With one thread the same
 * objects always give the same bytes, but a long history would take too long. */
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
                        "--no-reuse-delta", "--no-use-bitmap-index",
                        span.is_long ? "--threads=0" : "--threads=1", "--window=4",
                        "--delta-base-offset", name),
                   &wanted, nullptr, error);
}

static void add_layer(AncestorLayers *ancestors, const Digest *name) {
    layers_add_as(&ancestors->layers, &(struct Layer){LAYER_WORK, *name, {}});
}

static void replace_text(char **text, char *by) {
    free(*text);
    *text = by;
}

static bool add_history(AncestorLayers *ancestors, const Staging *reader, const char *anchor,
                        bool is_far, Error *error) {
    Span span = {ancestors->history_end, anchor, is_far};
    if (span.from && same_text(span.from, span.to))
        return true;
    Digest cache_key = cache_key_of("history", ancestors->repo, FILE_TIME, span), layer;
    if (!find_layer(reader->store, &cache_key, &layer)) {
        AUTO_STAGING staging = {};
        if (!staging_start(reader->store, &staging, error))
            return false;
        AUTO_FREE char *folder = path_join(staging.path, ancestors->repo->at);
        if (!write_packfile(reader->path, span, "", folder, error) ||
            !staging_normalize(&staging, FILE_TIME, error) ||
            !staging_finalize(&staging, &cache_key, &layer, error) ||
            (is_far && !store_commit(reader->store, error))) /* so that Ctrl-C keeps it */
            return false;
    }
    add_layer(ancestors, &layer);
    replace_text(&ancestors->history_end, copy_text(anchor));
    return true;
}

static bool check_out(const AncestorLayers *ancestors, Staging *staging, const char *commit,
                      Error *error) {
    const Layers *layers = &ancestors->layers;
    const char *at = ancestors->repo->at;
    if (!ancestors->files_end)
        return checkout_files(staging, at, ancestors->pin->common, commit, nullptr, error);
    AUTO_FREE char *top =
        store_layer_path_now(staging->store, &layers->items[layers->count - 1].name);
    AUTO_FREE char *folder = path_join(top, at);
    return checkout_files(staging, at, ancestors->pin->common, commit,
                          &(LowerCheckout){ancestors->files_end, folder}, error);
}

static bool make_files(const AncestorLayers *ancestors, Store *store, const char *anchor,
                       const Digest *cache_key, Digest *layer, Error *error) {
    AUTO_STAGING staging = {};
    AUTO_STRINGS repos = {};
    if (!staging_start(store, &staging, error))
        return false;
    strings_take(&repos, path_join(staging.path, ancestors->repo->at));
    return check_out(ancestors, &staging, anchor, error) &&
           checkout_normalize(&staging, &repos, ancestors->repo->time, error) &&
           staging_finalize(&staging, cache_key, layer, error);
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
    Store *store = reader->store;
    const Repo *repo = ancestors->repo;
    for (size_t i = 0; i < anchors->count; i++) {
        Span span = {.from = ancestors->files_end, .to = anchors->items[i]};
        Digest cache_key = cache_key_of("files", repo, repo->time, span), layer;
        if (!find_layer(store, &cache_key, &layer)) {
            if (i == 0 && uses_lfs(reader->path, span.to))
                return true;
            if (!make_files(ancestors, store, span.to, &cache_key, &layer, error))
                return false;
        }
        add_layer(ancestors, &layer);
        replace_text(&ancestors->files_end, copy_text(span.to));
    }
    return true;
}

bool ancestor_layers_get(Store *store, AncestorLayers *ancestors, Error *error) {
    const RepoPin *pin = ancestors->pin;
    size_t pending = store->pending.count;
    AUTO(anchors_free) Anchors anchors = {};
    /* It has none of the origin's refs, settings and replacements. */
    AUTO_STAGING reader = {};
    if (!staging_start(store, &reader, error) ||
        !git_init_bare(reader.path, "main", strlen(pin->commit) > 40, error) ||
        !git_borrow_objects(reader.path, pin->common, error) ||
        !anchors_choose(reader.path, pin->commit, &anchors, error))
        return false;
    for (size_t i = 0; i < anchors.of_history.count; i++)
        if (!add_history(ancestors, &reader, anchors.of_history.items[i], i < anchors.far_count,
                         error))
            return false;
    return add_files(ancestors, &reader, &anchors.of_files, error) &&
           (store->pending.count == pending || store_commit(store, error));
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
    free(ancestors->history_end);
    free(ancestors->files_end);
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
