/* Making a layer from a commit.
 *
 * An agent must not find later work in the repo, so nothing is copied from the origin's .git. An
 * empty repo fetches the one commit and its past tags, which brings only what that commit reaches;
 * each submodule is made the same way. With `include` or `exclude`, files are then removed and the
 * rest committed to a new repo. At last all times are fixed, and git's index is refreshed to match.
 *
 * Where it can, the outermost repo leaves most of its files and history to layers that it shares
 * with other commits (ancestor_layers.h). A sandbox shows the same either way.
 */
#include "rootfs/inputs/ancestor_layers.h"
#include "rootfs/inputs/git.h"
#include "rootfs/inputs/lfs.h"
#include "store/staging.h"
#include "util/files.h"
#include "util/log.h"
#include "util/progress.h"

/* Raise it when what this file makes changes. */
#define CACHE_VERSION "2"
#define LIST_FILE "layers"
#define SUBMODULE_DEPTH_MAX 8
#define SUBMODULE "160000 commit "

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
    const char *foreseen_tags;
    Staging *staging;
} Checkout;

static void checkout_free(Checkout *checkout) {
    strings_free(&checkout->repos);
    strings_free(&checkout->tags);
    strings_free(&checkout->pointers);
    buffer_free(&checkout->lacks);
}

static bool git(const char *folder, const char *const *arguments, Error *error) {
    return git_plain(folder, arguments, nullptr, error);
}

static Buffer *add_lack(Buffer *lacks) {
    buffer_add_text(lacks, lacks->length ? "; " : "");
    return lacks;
}

/* The words for a lack go into the snapshot's identity, so they must cover what they don't list. */
static Digest digest_all(const Strings *names) {
    Hasher hasher = hasher_new();
    hasher_add_strings(&hasher, names);
    return hasher_finish(&hasher);
}

/* A shallow clone lists the commits whose parents it lacks. To git, those have none. */
static bool note_if_shallow(const RepoPin *pin, Buffer *lacks, Error *error) {
    AUTO_FREE char *path = path_join(pin->common, "shallow");
    AUTO_BUFFER ends = {};
    AUTO_BUFFER roots = {};
    if (access(path, F_OK) < 0)
        return true;
    if (!file_read(path, GIB, &ends, error) ||
        !git_run(GIT_AS_USER, pin->folder,
                 ARGV("--git-dir=.", "rev-list", "--max-parents=0", pin->commit), nullptr, &roots,
                 error))
        return false;
    AUTO_STRINGS cut = {};
    for (char *rest = roots.data; rest;) {
        const char *root = strsep(&rest, "\n");
        if (strstr(buffer_text(&ends), root))
            strings_add(&cut, root);
    }
    if (cut.count)
        buffer_printf(add_lack(lacks), "the history before %.12s%s (a shallow clone, #%.8s)",
                      cut.items[0], cut.count > 1 ? " and other commits" : "",
                      digest_all(&cut).hex);
    return true;
}

/* A partial clone leaves objects with its remote. They are taken from a mirror of that, so that
 * the user's repo is not written to. */
static bool fetch_with_upstream(const Checkout *checkout, const RepoPin *pin, const char *to,
                                const GitPart *part, const Buffer *tags, Error *error) {
    AUTO_FREE char *url = repo_upstream(pin);
    AUTO_FREE char *shallow = path_join(pin->common, "shallow");
    AUTO(repo_pin_free) RepoPin upstream = {};
    AUTO_STAGING both = {};
    AUTO_BUFFER ends = {};
    return repo_resolve(checkout->store, &(Repo){.url = url}, "/", &upstream, error) &&
           staging_start(checkout->store, &both, error) &&
           git_init_bare(both.path, "main", strlen(pin->commit) > 40, error) &&
           git_borrow_objects(both.path, pin->common, error) &&
           git_borrow_objects(both.path, upstream.common, error) &&
           (!file_read(shallow, GIB, &ends, IGNORED) ||
            staging_add_file(&both, "shallow", ends.data, ends.length, 0644, error)) &&
           git_fetch_part(to, both.path, both.path, part, tags, error);
}

static bool is_partial(const RepoPin *pin) {
    return git_run(GIT_AS_USER, pin->folder,
                   ARGV("--git-dir=.", "config", "--get-regexp",
                        "^(remote\\..*\\.promisor|extensions\\.partialclone)$"),
                   nullptr, nullptr, IGNORED);
}

static bool fetch(Checkout *checkout, const RepoPin *pin, const char *to, Buffer *tags,
                  Error *error) {
    GitPart part = {pin->commit, checkout->history, checkout->keeps_tags};
    if ((checkout->history && !note_if_shallow(pin, &checkout->lacks, error)) ||
        !git_list_tags(pin->folder, &part, tags, error))
        return false;
    if (git_fetch_part(to, pin->folder, pin->common, &part, tags, error))
        return true;
    if (!is_partial(pin))
        return false;
    if (fetch_with_upstream(checkout, pin, to, &part, tags, error))
        return true;
    part.history = false;
    buffer_free(tags);
    if (!checkout->history || !git_list_tags(pin->folder, &part, tags, IGNORED) ||
        !git_fetch_part(to, pin->folder, pin->common, &part, tags, IGNORED))
        return fail_within(error,
                           "it is a partial clone that lacks files of the commit %.12s, and "
                           "its remote can't give them",
                           pin->commit);
    buffer_printf(add_lack(&checkout->lacks),
                  "the history before %.12s (a partial clone, whose remote can't give it)",
                  pin->commit);
    return true;
}

static bool check_out_whole(Checkout *checkout, const RepoPin *pin, const char *folder,
                            Buffer *tags, Error *error) {
    AUTO_FREE char *to = path_join(folder, ".git");
    return checkout_init(folder, pin->commit, error) && fetch(checkout, pin, to, tags, error) &&
           git(folder,
               ARGV("-c", "core.logAllRefUpdates=false", "-c", "checkout.workers=0", "checkout",
                    "--quiet", "-B", "main", pin->commit),
               error);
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
    buffer_add_text(tags, checkout->foreseen_tags);
    return ancestor_layers_complete(ancestors, checkout->staging, tags->data, error) &&
           (ancestors->files_end || lfs_fill(checkout->store, &lfs, &checkout->pointers, error));
}

static char *resolve_relative_url(const char *origin, const char *url) {
    AUTO_BUFFER base = {};
    buffer_add_text(&base, origin);
    for (; starts_with(url, "./") || starts_with(url, "../"); url = strchr(url, '/') + 1) {
        while (base.length && base.data[base.length - 1] == '/')
            buffer_resize(&base, base.length - 1);
        if (url[1] == '.')
            while (base.length && !strchr("/:", base.data[base.length - 1]))
                buffer_resize(&base, base.length - 1);
    }
    bool slash = base.length && !strchr("/:", base.data[base.length - 1]);
    return format_text("%s%s%s", base.data, slash ? "/" : "", url);
}

/* The URL that .gitmodules gives for a path, or nullptr. `modules` are pairs of KEY\nVALUE\0. */
static const char *find_module_url(const Buffer *modules, const char *path) {
    const char *end = buffer_text(modules) + modules->length;
    for (const char *pair = buffer_text(modules); pair < end; pair += strlen(pair) + 1) {
        const char *key_end = strstr(pair, ".path\n");
        if (!key_end || !same_text(key_end + strlen(".path\n"), path))
            continue;
        AUTO_FREE char *key = format_text("%.*s.url\n", (int)(key_end - pair), pair);
        for (pair = modules->data; pair < end; pair += strlen(pair) + 1)
            if (starts_with(pair, key))
                return pair + strlen(key);
        break;
    }
    return nullptr;
}

/* As in git, a relative URL starts from where a local repo was cloned from, if it was. */
static char *resolve_module_url(const RepoPin *parent, const char *url) {
    if (*url != '.')
        return copy_text(url);
    AUTO_FREE char *upstream = repo_upstream(parent);
    return resolve_relative_url(upstream, url);
}

/* A local repo's own checkout of the submodule comes first: it needs no network. `repo` has
 * all but its URL. */
static bool resolve_submodule(Store *store, const RepoPin *parent, const char *path,
                              const char *url, Repo repo, RepoPin *pin, Error *error) {
    AUTO_FREE char *inner = format_text("%s/%s", parent->origin, path);
    repo.url = inner;
    if (parent->local && repo_resolve(store, &repo, "/", pin, error))
        return true;
    repo_pin_free(pin);
    AUTO_FREE char *resolved = resolve_module_url(parent, url);
    bool on_this_machine = !url_is_remote(resolved) || starts_with(resolved, "file:");
    if (on_this_machine && !parent->local && !starts_with(parent->origin, "file:"))
        return fail(error, "a remote repo may not name the local path %s", resolved);
    if (!url_is_remote(resolved) && *resolved != '/')
        return fail(error, "\"%s\" is neither a URL nor a path", resolved);
    repo.url = resolved;
    return repo_resolve(store, &repo, "/", pin, error);
}

typedef struct {
    Buffer modules, files; /* own the texts below */
    struct Submodule {
        const char *path, *url;
        char *commit;
    } *items;
    size_t count;
} Submodules;

static void submodules_free(Submodules *submodules) {
    buffer_free(&submodules->modules);
    buffer_free(&submodules->files);
    free(submodules->items);
}

/* With no protocol allowed, a partial clone does not fetch what it lacks. */
#define READ_ONLY "--git-dir=.", "-c", "protocol.allow=never"

/* `from` is a .git folder that has the commit. */
static bool list_submodules(const char *from, const char *commit, Submodules *found, Error *error) {
    AUTO_FREE char *blob = format_text("--blob=%s:.gitmodules", commit);
    AUTO_BUFFER listed = {};
    Buffer *files = &found->files;
    if (!git_plain(from, ARGV(READ_ONLY, "ls-tree", commit, ".gitmodules"), &listed, error))
        return false;
    if (!listed.length)
        return true;
    if (!git_plain(from, ARGV(READ_ONLY, "config", blob, "--null", "--list"), &found->modules,
                   error) ||
        !git_plain(from, ARGV(READ_ONLY, "ls-tree", "-r", "-z", commit), files, error))
        return false;
    /* Each is MODE TYPE ID\tPATH. */
    for (char *line = files->data, *next; line < files->data + files->length; line = next) {
        char *tab = strchrnul(line, '\t');
        next = line + strlen(line) + 1;
        const char *url = starts_with(line, SUBMODULE) && entry_path_is_valid(tab + 1)
                              ? find_module_url(&found->modules, tab + 1)
                              : nullptr;
        *tab = '\0';
        if (url)
            *APPEND(found->items, found->count) =
                (struct Submodule){tab + 1, url, line + strlen(SUBMODULE)};
    }
    return true;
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
    if (!(folder ? check_out(checkout, pin, folder, &tags, error)
                 : git_list_tags(from,
                                 &(GitPart){pin->commit, checkout->history, checkout->keeps_tags},
                                 &tags, error)) ||
        !list_submodules(from, pin->commit, &submodules, error))
        return false;
    strings_add(&checkout->tags, buffer_text(&tags));
    for (size_t i = 0; i < submodules.count; i++) {
        const struct Submodule *module = &submodules.items[i];
        AUTO_FREE char *inner = folder ? path_join(folder, module->path) : nullptr;
        AUTO(repo_pin_free) RepoPin inner_pin = {};
        Repo repo = {.ref = module->commit, .drops_tags = !checkout->keeps_tags};
        if (!resolve_submodule(checkout->store, pin, module->path, module->url, repo, &inner_pin,
                               error) ||
            !visit_repos(checkout, &inner_pin, inner, depth + 1, error))
            return fail_within(error, "submodule %s", module->path);
    }
    return true;
}

typedef struct {
    const Filter *filter;
    Strings folders;
    size_t kept;
} Pruning;

static bool prune_one(WalkEntry *visit, void *context, Error *error) {
    Pruning *pruning = context;
    const char *path = visit->entry.path;
    bool history = same_text(visit->name, ".git");
    if (!history && visit->entry.kind == ENTRY_FOLDER) {
        strings_add(&pruning->folders, path);
        return true;
    }
    visit->skip = true;
    if (history || !filter_keeps(pruning->filter, path))
        return remove_tree(visit->folder, visit->name, error);
    pruning->kept++;
    return true;
}

/* Filtered files must not be left in git's objects, so every .git is replaced by one new repo. */
static bool filter_checkout(Checkout *checkout, const Filter *filter, const char *folder,
                            Error *error) {
    Pruning pruning = {.filter = filter};
    AUTO_CLOSE int top = open(folder, FOLDER_FLAGS);
    bool pruned = tree_walk(AT_FDCWD, folder, "", prune_one, &pruning, error);
    for (size_t i = pruning.folders.count; i-- > 0;)
        unlinkat(top, pruning.folders.items[i], AT_REMOVEDIR);
    strings_free(&pruning.folders);
    strings_free(&checkout->repos);
    strings_add(&checkout->repos, folder);
    return pruned && (pruning.kept || fail(error, "`include` and `exclude` leave no file")) &&
           checkout_init(folder, "", error) &&
           git(folder, ARGV("-c", "core.fsync=none", "add", "--all", "--force"), error) &&
           git(folder,
               ARGV("-c", "core.logAllRefUpdates=false", "commit", "--quiet", "-m", "Start"),
               error);
}

static Hasher hash_choice(const char *version, const Repo *repo, const RepoPin *pin) {
    Hasher hasher = hasher_of(version);
    hasher_add_text(&hasher, pin->commit);
    hasher_add_text(&hasher, repo->at);
    hasher_add_number(&hasher, repo->history);
    hasher_add_strings(&hasher, &repo->filter.include);
    hasher_add_strings(&hasher, &repo->filter.exclude);
    return hasher;
}

Digest repo_first_identity(const Repo *repo, const RepoPin *pin) {
    Hasher hasher = hash_choice("repo 1", repo, pin);
    return hasher_finish(&hasher);
}

Digest repo_identity(const Repo *repo, const RepoPin *pin) {
    Hasher hasher = hash_choice("repo " CACHE_VERSION, repo, pin);
    hasher_add_number(&hasher, (uint64_t)repo->time);
    hasher_add_text(&hasher, buffer_text(&pin->lacks));
    hasher_add(&hasher, pin->tags.hex, strlen(pin->tags.hex));
    return hasher_finish(&hasher);
}

/* A snapshot that shares layers is found by way of one more, which only lists them all. */
static Digest list_key(const Digest *identity) {
    Hasher hasher = hasher_of("layers of a repo");
    hasher_add_text(&hasher, identity->hex);
    return hasher_finish(&hasher);
}

static bool save_list(Store *store, const Digest *identity, const Layers *layers, Error *error) {
    Digest cache_key = list_key(identity);
    AUTO_STAGING staging = {};
    AUTO_BUFFER names = {};
    for (size_t i = 0; i < layers->count; i++)
        buffer_printf(&names, "%s\n", layers->items[i].name.hex);
    return staging_start(store, &staging, error) &&
           staging_add_file(&staging, LIST_FILE, names.data, names.length, 0644, error) &&
           staging_finalize_shared(&staging, &cache_key, &(Digest){}, error);
}

static bool load_list(const Store *store, const Digest *identity, Layers *layers) {
    Digest cache_key = list_key(identity), list;
    if (!store_cache_lookup(store, &cache_key, &list))
        return false;
    AUTO_FREE char *top = store_layer_path_now(store, &list);
    AUTO_CLOSE int folder = open(top, O_PATH | O_CLOEXEC);
    AUTO_CLOSE int file = open_beneath(folder, LIST_FILE, O_RDONLY);
    AUTO_BUFFER names = {};
    if (!file_read_descriptor(file, LAYERS_MAX * sizeof(Digest), &names, IGNORED))
        return false;
    for (char *rest = names.data, *name; (name = strsep(&rest, "\n")) && rest;) {
        struct Layer layer = {.kind = LAYER_WORK};
        if (!digest_parse(name, &layer.name) ||
            !(store_is_pending(store, &layer.name) || store_has_layer(store, &layer.name)))
            return false;
        layers_add_as(layers, &layer);
    }
    return layers->count;
}

static bool layers_fit(const Store *store, const Repo *repo, const Layers *layers) {
    return layers->count <= repo->spare_layers + 1 &&
           !ancestor_layers_hide(store, layers, repo->lower);
}

/* Moves all but the topmost into the pin. */
static void take_layers(Layers *layers, RepoPin *pin, Digest *own) {
    *own = layers->items[--layers->count].name;
    pin->shared = *layers;
    *layers = (Layers){};
}

/* Without history, which files are in which layer would tell what the last commits changed. */
static bool may_share(const Repo *repo) {
    return repo->spare_layers && repo->history && repo_keeps_tags(repo);
}

bool repo_cache_lookup(const Store *store, const Repo *repo, RepoPin *pin, Digest *layer) {
    Digest identity = repo_identity(repo, pin);
    AUTO(layers_free) Layers layers = {};
    layers_free(&pin->shared);
    if (!may_share(repo) || !load_list(store, &identity, &layers) ||
        !layers_fit(store, repo, &layers))
        return store_cache_lookup(store, &identity, layer);
    take_layers(&layers, pin, layer);
    return true;
}

static void note_pointers(Checkout *checkout) {
    buffer_add_text(add_lack(&checkout->lacks), "the contents of ");
    lfs_name_files(&checkout->lacks, &checkout->pointers);
    buffer_printf(&checkout->lacks, " (LFS files that `git lfs fetch` does not get, #%.8s)",
                  digest_all(&checkout->pointers).hex);
}

static Checkout checkout_start(Store *store, const Repo *repo) {
    return (Checkout){store, &repo->filter,
                      .history = repo->history && filter_is_empty(&repo->filter),
                      .keeps_tags = repo_keeps_tags(repo)};
}

/* Sets `pin->tags` with no checkout. That may fail for a partial clone. */
static bool foresee_tags(Checkout *checkout, RepoPin *pin) {
    if (!checkout->keeps_tags)
        return true;
    if (!visit_repos(checkout, pin, nullptr, 0, IGNORED))
        return false;
    pin->tags = digest_all(&checkout->tags);
    return true;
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
        note_pointers(checkout);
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
    return repo_cache_lookup(store, repo, pin, layer) ||
           ((filter_is_empty(&repo->filter) ||
             filter_checkout(&checkout, &repo->filter, folder, error)) &&
            checkout_normalize(&staging, &checkout.repos, repo->time, error) &&
            staging_finalize(&staging, &identity, layer, error));
}

static bool make_on_ancestors(Store *store, const Repo *repo, RepoPin *pin, const char *tags,
                              Digest *layer, Error *error) {
    AUTO(ancestor_layers_free) AncestorLayers ancestors = {.repo = repo, .pin = pin};
    AUTO(checkout_free) Checkout checkout = checkout_start(store, repo);
    AUTO_STAGING staging = {};
    checkout.ancestors = &ancestors;
    checkout.foreseen_tags = tags;
    checkout.staging = &staging;
    if (!ancestor_layers_get(store, &ancestors, error) ||
        !check_out_all(&checkout, repo, pin, error))
        return false;
    if (pin->lacks.length && repo_cache_lookup(store, repo, pin, layer))
        return true;
    Digest identity = repo_identity(repo, pin);
    bool is_whole = !ancestors.layers.count;
    if (!checkout_normalize(&staging, &checkout.repos, repo->time, error) ||
        !staging_finalize(&staging, is_whole ? &identity : nullptr, layer, error))
        return false;
    if (is_whole)
        return true;
    layers_add(&ancestors.layers, LAYER_WORK, layer);
    if (!layers_fit(store, repo, &ancestors.layers))
        return fail(error, "they are too many, or would hide a file beneath them");
    if (!save_list(store, &identity, &ancestors.layers, error))
        return false;
    take_layers(&ancestors.layers, pin, layer);
    return true;
}

/* What a snapshot lacks is in its cache key, so it never stands in for a whole one. Only a shallow
 * top repo shows beforehand; with any other lack, each new run tries again. */
bool repo_snapshot(Store *store, const Repo *repo, RepoPin *pin, Digest *layer, Error *error) {
    AUTO(checkout_free) Checkout foreseen = checkout_start(store, repo);
    buffer_free(&pin->lacks);
    if (foreseen.history && !note_if_shallow(pin, &pin->lacks, error))
        return false;
    bool has_tags = foresee_tags(&foreseen, pin);
    if (has_tags && repo_cache_lookup(store, repo, pin, layer))
        return true;
    if (repo->only_finds)
        return fail_code(error, EAGAIN, "your store has no snapshot of it");
    AUTO_FREE char *url = url_without_secret(repo->url);
    AUTO_PROGRESS progress = {};
    progress_start(&progress, PROGRESS_ITEMS, 0, "copying %s at %.12s", url, pin->commit);
    if (has_tags && may_share(repo) && !pin->lacks.length) {
        if (make_on_ancestors(store, repo, pin, foreseen.tags.items[0], layer, error))
            return true;
        log_step("%s at %.12s shares no layers: %s", url, pin->commit, error->text);
    }
    return make_whole(store, repo, pin, layer, error);
}
