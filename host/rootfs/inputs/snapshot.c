/* An agent must not find later work in the repo, so nothing is copied from the origin's .git. An
 * empty repo fetches the one commit and its past tags, which brings only what that commit reaches;
 * each submodule is made the same way. With `include` or `exclude`, files are then removed and the
 * rest committed to a new repo. At last all times are fixed, and git's index is refreshed to match.
 *
 * Where it can, the outermost repo leaves most of its files and history to layers that it shares
 * with other commits (ancestor_layers.h). A sandbox shows the same either way.
 */
#include "rootfs/inputs/snapshot.h"

#include "rootfs/inputs/ancestor_layers.h"
#include "rootfs/inputs/lacks.h"
#include "rootfs/inputs/lfs.h"
#include "rootfs/inputs/submodules.h"
#include "util/files.h"
#include "util/log.h"
#include "util/progress.h"

#define SUBMODULE_DEPTH_MAX 8

typedef struct {
    Store *store;
    const Filter *filter;
    bool history, keeps_tags;
    Strings repos;    /* the folders of the repo and its submodules, outermost first */
    Strings tags;     /* for each of those, what git_list_tags gave */
    Buffer lacks;     /* as in a RepoPin */
    Strings pointers; /* the LFS files that could not be had */
    /* If these are set, the outermost repo is made on them, and has the tags that were foreseen. */
    const AncestorLayers *ancestors;
    const Strings *foreseen_tags;
    Staging *staging;
} Checkout;

static void checkout_free(Checkout *checkout) {
    strings_free(&checkout->repos);
    strings_free(&checkout->tags);
    strings_free(&checkout->pointers);
    buffer_free(&checkout->lacks);
}

static bool check_out_whole(Checkout *checkout, const RepoPin *pin, const char *folder,
                            Buffer *tags, Error *error) {
    AUTO_FREE char *to = path_join(folder, ".git");
    GitPart part = {pin->commit, checkout->history, checkout->keeps_tags, pin->graph};
    return checkout_init(folder, pin->commit, error) &&
           fetch_what_there_is(checkout->store, pin, to, part, tags, &checkout->lacks, error) &&
           git_plain(folder,
                     ARGV("-c", "core.logAllRefUpdates=false", "-c", "checkout.workers=0",
                          "checkout", "--quiet", "-B", "main", pin->commit),
                     nullptr, error);
}

static bool check_out(Checkout *checkout, const RepoPin *pin, const char *folder, Buffer *tags,
                      Error *error) {
    const AncestorLayers *ancestors = checkout->repos.count ? nullptr : checkout->ancestors;
    strings_add(&checkout->repos, folder);
    LfsCheckout lfs = {pin, folder, path_within(folder, checkout->repos.items[0]),
                       checkout->filter};
    if (!ancestors)
        return check_out_whole(checkout, pin, folder, tags, error) &&
               lfs_fill(checkout->store, &lfs, &checkout->pointers, error);
    buffer_add_text(tags, checkout->foreseen_tags->items[0]);
    return ancestor_layers_complete(ancestors, checkout->staging, tags->data, error) &&
           (ancestors->files_end || lfs_fill(checkout->store, &lfs, &checkout->pointers, error));
}

/* Checks out the repo and its submodules in `folder`. If that is nullptr, it only notes their tags.
 */
static bool visit_repos(Checkout *checkout, const RepoPin *pin, const char *folder, int depth,
                        Error *error) {
    if (depth > SUBMODULE_DEPTH_MAX)
        return fail(error, "submodules are nested more than %d deep", SUBMODULE_DEPTH_MAX);
    AUTO_FREE char *from = folder ? path_join(folder, ".git") : copy_text(pin->folder);
    AUTO(submodules_free) Submodules submodules = {};
    AUTO_BUFFER tags = {};
    bool is_alone = checkout->ancestors && checkout->foreseen_tags->count == 1;
    if (!(folder ? check_out(checkout, pin, folder, &tags, error)
                 : git_list_tags(
                       from,
                       &(GitPart){pin->commit, checkout->history, checkout->keeps_tags, pin->graph},
                       &tags, error)) ||
        (!is_alone && !submodules_list(from, pin->commit, &submodules, error)))
        return false;
    strings_add(&checkout->tags, buffer_text(&tags));
    for (size_t i = 0; i < submodules.count; i++) {
        const struct Submodule *module = &submodules.items[i];
        AUTO_FREE char *inner = folder ? path_join(folder, module->path) : nullptr;
        AUTO(repo_pin_free) RepoPin inner_pin = {};
        if (!submodule_resolve(checkout->store, pin, module, checkout->keeps_tags, &inner_pin,
                               error) ||
            !visit_repos(checkout, &inner_pin, inner, depth + 1, error))
            return fail_within(error, "submodule %s", module->path);
    }
    return true;
}

static Checkout checkout_start(Store *store, const Repo *repo) {
    return (Checkout){store, &repo->filter,
                      .history = repo->history && filter_is_empty(&repo->filter),
                      .keeps_tags = repo_keeps_tags(repo)};
}

/* Fills the staging folder, and sets the pin's `lacks` and `tags`. */
static bool check_out_all(Checkout *checkout, const Repo *repo, RepoPin *pin, Error *error) {
    if (!staging_start(checkout->store, checkout->staging, error))
        return false;
    AUTO_FREE char *folder = path_join(checkout->staging->path, repo->at);
    if (!visit_repos(checkout, pin, folder, 0, error))
        return false;
    if (checkout->keeps_tags)
        pin->tags = digest_all(&checkout->tags);
    if (checkout->pointers.count)
        lacks_note_pointers(&checkout->pointers, &checkout->lacks);
    buffer_free(&pin->lacks);
    buffer_add_text(&pin->lacks, buffer_text(&checkout->lacks));
    return true;
}

static bool make_whole(Store *store, const Repo *repo, RepoPin *pin, Digest *layer, Error *error) {
    AUTO(checkout_free) Checkout checkout = checkout_start(store, repo);
    AUTO_STAGING staging = {};
    checkout.staging = &staging;
    if (!check_out_all(&checkout, repo, pin, error))
        return false;
    AUTO_FREE char *folder = path_join(staging.path, repo->at);
    Digest identity = repo_identity(repo, pin);
    if (repo_cache_lookup(store, repo, pin, layer))
        return true;
    if (!filter_is_empty(&repo->filter)) {
        if (!checkout_filter(folder, &repo->filter, error))
            return false;
        strings_free(&checkout.repos);
        strings_add(&checkout.repos, folder);
    }
    return checkout_normalize(&staging, &checkout.repos, repo->time, error) &&
           staging_finalize(&staging, &identity, layer, error);
}

static bool make_on_ancestors(Store *store, const Snapshot *snapshot, Error *error) {
    const Repo *repo = snapshot->repo;
    RepoPin *pin = snapshot->pin;
    AUTO(ancestor_layers_free) AncestorLayers ancestors = {.repo = repo, .pin = pin};
    AUTO(checkout_free) Checkout checkout = checkout_start(store, repo);
    AUTO_STAGING staging = {};
    checkout.ancestors = &ancestors;
    checkout.foreseen_tags = &snapshot->tags;
    checkout.staging = &staging;
    if (!ancestor_layers_get(store, &ancestors, &snapshot->anchors, error) ||
        !check_out_all(&checkout, repo, pin, error))
        return false;
    if (pin->lacks.length && repo_cache_lookup(store, repo, pin, snapshot->layer))
        return true;
    Digest identity = repo_identity(repo, pin);
    bool is_whole = !ancestors.layers.count;
    if (!checkout_normalize(&staging, &checkout.repos, repo->time, error) ||
        !staging_finalize(&staging, is_whole ? &identity : nullptr, snapshot->layer, error))
        return false;
    layers_add(&ancestors.layers, LAYER_WORK, snapshot->layer);
    return is_whole || repo_cache_save(store, repo, pin, &ancestors.layers, error);
}

/* Sets the pin's `lacks` and `tags` with no checkout. That may fail for a partial clone. */
static bool foresee(Store *store, Snapshot *snapshot) {
    AUTO(checkout_free) Checkout checkout = checkout_start(store, snapshot->repo);
    RepoPin *pin = snapshot->pin;
    buffer_free(&pin->lacks);
    if (checkout.history && !lacks_note_shallow(pin, &pin->lacks, IGNORED))
        return false;
    if (!checkout.keeps_tags)
        return true;
    repo_add_commit_graph(store, pin);
    if (!visit_repos(&checkout, pin, nullptr, 0, IGNORED))
        return false;
    strings_add_all(&snapshot->tags, &checkout.tags);
    pin->tags = digest_all(&checkout.tags);
    return true;
}

static void log_unshared(const Snapshot *snapshot, const Error *error) {
    AUTO_FREE char *url = url_without_secret(snapshot->repo->url);
    log_step("%s at %.12s shares no layers: %s", url, snapshot->pin->commit, error->text);
}

/* What a snapshot lacks is in its cache key, so it never stands in for a whole one. Only a shallow
 * top repo shows beforehand; with any other lack, each new run tries again. */
bool snapshot_find(Store *store, Snapshot *snapshot) {
    RepoPin *pin = snapshot->pin;
    Error error;
    if (!foresee(store, snapshot))
        return false;
    if (repo_cache_lookup(store, snapshot->repo, pin, snapshot->layer))
        return true;
    if (repo_may_share(snapshot->repo) && !pin->lacks.length &&
        !(snapshot->has_anchors = anchors_choose(store, pin, &snapshot->anchors, &error)))
        log_unshared(snapshot, &error);
    return false;
}

bool snapshot_make(Store *store, const Snapshot *snapshot, Error *error) {
    AUTO_FREE char *url = url_without_secret(snapshot->repo->url);
    AUTO_PROGRESS progress = {};
    progress_start(&progress, PROGRESS_ITEMS, 0, "copying %s at %.12s", url, snapshot->pin->commit);
    if (snapshot->has_anchors) {
        if (make_on_ancestors(store, snapshot, error))
            return true;
        log_unshared(snapshot, error);
    }
    return make_whole(store, snapshot->repo, snapshot->pin, snapshot->layer, error);
}

void snapshot_free(Snapshot *snapshot) {
    strings_free(&snapshot->tags);
    anchors_free(&snapshot->anchors);
}

bool repo_snapshot(Store *store, const Repo *repo, RepoPin *pin, Digest *layer, Error *error) {
    AUTO(snapshot_free) Snapshot snapshot = {.repo = repo, .pin = pin, .layer = layer};
    return snapshot_find(store, &snapshot) || snapshot_make(store, &snapshot, error);
}
