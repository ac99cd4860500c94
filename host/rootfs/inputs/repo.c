/* Resolving a repo's URL, path or library name, and a ref, to a commit on this machine. A remote
 * repo is fetched into a bare mirror in the store. */
#include "rootfs/inputs/repo.h"

#include "rootfs/inputs/git.h"
#include "rootfs/inputs/library.h"
#include "store/staging.h"
#include "util/files.h"
#include "util/interrupt.h"
#include "util/progress.h"

#include <strings.h>
#include <sys/file.h>

#define ALL_TAGS "+refs/tags/*:refs/tags/*"

bool url_is_remote(const char *url) {
    return url[strcspn(url, ":/")] == ':';
}

/* Where a URL holds credentials. In an http URL, the user name and the query may be tokens too; in
 * any other, only the password is secret. */
typedef struct {
    const char *user, *secret, *at, *query; /* secret: `secret` to `at`, and `query` on */
} UrlSecrets;

static UrlSecrets find_secrets(const char *url) {
    const char *scheme_end = strstr(url, "://"), *end = url + strlen(url);
    if (!scheme_end)
        return (UrlSecrets){end, end, end, end};
    bool web = strncasecmp(url, "http", strlen("http")) == 0;
    const char *user = scheme_end + strlen("://");
    const char *at = memrchr(user, '@', strcspn(user, "/"));
    at = at ? at : user;
    const char *colon = memchr(user, ':', (size_t)(at - user));
    return (UrlSecrets){user, web ? user : colon ? colon : at, at, web ? strchrnul(at, '?') : end};
}

char *url_without_secret(const char *url) {
    UrlSecrets parts = find_secrets(url);
    const char *rest = parts.at + (parts.secret == parts.user && *parts.at == '@');
    return format_text("%.*s%.*s", (int)(parts.secret - url), url, (int)(parts.query - rest), rest);
}

void url_list_secrets(const char *url, Strings *secrets) {
    UrlSecrets parts = find_secrets(url);
    const char *colon = memchr(parts.secret, ':', (size_t)(parts.at - parts.secret));
    const char *from = colon && colon + 1 < parts.at ? colon + 1 : parts.secret;
    strings_take(secrets, format_text("%.*s", (int)(parts.at - from), from));
    for (const char *value = parts.query; (value = strchr(value, '='));) {
        value++;
        strings_take(secrets, format_text("%.*s", (int)strcspn(value, "&"), value));
    }
}

static bool is_commit_id(const char *ref) {
    size_t length = strspn(ref, "0123456789abcdef");
    return !ref[length] && (length == 40 || length == 64);
}

static bool find_commit(RepoPin *pin, const char *ref) {
    AUTO_FREE char *wanted = format_text("%s^{commit}", ref);
    AUTO_BUFFER found = {};
    if (!git_run(GIT_AS_USER, pin->folder,
                 ARGV("--git-dir=.", "rev-parse", "--verify", "--end-of-options", wanted), nullptr,
                 &found, IGNORED) ||
        !is_commit_id(buffer_text(&found)))
        return false;
    memcpy(pin->commit, found.data, found.length + 1);
    return true;
}

static bool fail_no_ref(const RepoPin *pin, const char *ref, Error *error) {
    AUTO_BUFFER names = {};
    Suggestion suggestion = {.word = ref};
    git_run(GIT_AS_USER, pin->folder,
            ARGV("--git-dir=.", "for-each-ref", "--format=%(refname:short)"), nullptr, &names,
            error);
    for (char *rest = names.data; rest;)
        suggestion_consider(&suggestion, strsep(&rest, "\n"));
    if (same_text(ref, "HEAD"))
        return fail(error, "it has no commits");
    return fail(error, "it has no branch, tag or commit \"%s\"%s", ref,
                suggestion_phrase(&suggestion).text);
}

/* Git refuses a repo of another user's, whose configuration could run programs. Root's is safe. */
static bool resolve_local(RepoPin *pin, const char *ref, Error *error) {
    struct stat status;
    bool roots = stat(pin->origin, &status) == 0 && status.st_uid == 0;
    AUTO_FREE char *safe = format_text("safe.directory=%s", roots ? pin->origin : "/nonexistent");
    AUTO_BUFFER answer = {};
    if (!git_run(GIT_AS_USER, pin->origin,
                 ARGV("-c", safe, "rev-parse", "--absolute-git-dir", "--path-format=absolute",
                      "--git-common-dir", "--show-prefix", "--revs-only", "HEAD^{commit}"),
                 nullptr, &answer, error))
        return false;
    char *head = answer.data;
    pin->folder = copy_text(strsep(&head, "\n"));
    pin->common = copy_text(head ? strsep(&head, "\n") : pin->folder);
    const char *prefix = strsep(&head, "\n");
    if (prefix && *prefix)
        return fail(error, "it is a folder within a repo; name the repo's top and use `include`, "
                           "or make it a fixture");
    pin->local = true;
    if (same_text(ref, "HEAD") && head && is_commit_id(head))
        memcpy(pin->commit, head, strlen(head) + 1);
    else if (!find_commit(pin, ref))
        return fail_no_ref(pin, ref, error);
    pin->is_checked_out =
        head && same_text(head, pin->commit) && !same_text(pin->folder, pin->origin);
    return true;
}

static bool is_shallow(const RepoPin *pin) {
    AUTO_FREE char *path = path_join(pin->common, "shallow");
    return access(path, F_OK) == 0;
}

void mirrors_remove_partial_packfiles(const Store *store) {
    AUTO_STRINGS mirrors = {};
    store_list(store, "mirrors", &mirrors, IGNORED);
    for (size_t i = 0; i < mirrors.count; i++) {
        AUTO_FREE char *path = path_join("mirrors", mirrors.items[i]);
        AUTO_CLOSE int mirror = openat(store->folder, path, FOLDER_FLAGS);
        AUTO_CLOSE int packs = openat(mirror, "objects/pack", FOLDER_FLAGS);
        AUTO_STRINGS names = {};
        if (packs >= 0 && flock(mirror, LOCK_EX | LOCK_NB) == 0)
            folder_list(packs, &names, IGNORED);
        for (size_t n = 0; n < names.count; n++)
            if (starts_with(names.items[n], "tmp_"))
                unlinkat(packs, names.items[n], 0);
    }
}

/* An origin that was shallow may have become whole. A commit graph speeds up git_list_tags. */
static bool fetch(const RepoPin *pin, const char *first, const char *second, Error *error) {
    AUTO_FREE char *url = url_without_secret(pin->origin);
    AUTO_PROGRESS progress = {};
    progress_start(&progress, PROGRESS_ITEMS, 0, "fetching %s", url);
    interrupt_expect_drafts();
    return git_run_with_progress(
        pin->folder,
        ARGV("--git-dir=.", "-c", "fetch.writeCommitGraph=true", "fetch", "--progress", "--prune",
             "--no-tags", is_shallow(pin) ? "--unshallow" : "--update-shallow",
             "--no-write-fetch-head", "--no-recurse-submodules", "--", pin->origin, first, second),
        &progress, error);
}

/* True once for each mirror, as a plan may have hundreds of commits of one repo. */
static bool first_asks_for_tags(const Digest *mirror) {
    static StringMap asked;
    return !map_set_once(&asked, mirror->hex, strlen(mirror->hex), "");
}

/* The mirror keeps no remote, so a password in the URL is never written down. A commit that it has
 * needs no origin: if that is away, the tags are those of the last fetch. */
static bool resolve_remote(Store *store, RepoPin *pin, const char *ref, bool tags, Error *error) {
    AUTO_FREE char *public = url_without_secret(pin->origin);
    Digest mirror = digest_of(public, strlen(public));
    store_lease(store, "mirrors", &mirror);
    pin->folder = format_text("%s/mirrors/%s", store->path, mirror.hex);
    pin->common = copy_text(pin->folder);
    if (!folder_make_all(pin->folder, 0700, error))
        return false;
    AUTO_CLOSE int lock = open(pin->folder, FOLDER_FLAGS);
    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return fail_errno(error, "%s", pin->folder);
    bool needs_tags = tags && first_asks_for_tags(&mirror);
    if (is_commit_id(ref) && find_commit(pin, ref)) {
        if (needs_tags)
            fetch(pin, ALL_TAGS, nullptr, IGNORED);
        if (is_shallow(pin))
            fetch(pin, ref, nullptr, IGNORED);
        return true;
    }
    if (!git_plain(
            pin->folder,
            ARGV("init", "--quiet", "--bare", "--template=", "--initial-branch=trialbox/none"),
            nullptr, error) ||
        !fetch(pin, "+refs/heads/*:refs/heads/*", ALL_TAGS, error))
        return false;
    bool of_head = starts_with(ref, "HEAD") && strchr("~^", ref[4]);
    if (!of_head && !starts_with(ref, "refs/") && find_commit(pin, ref))
        return true;
    /* HEAD, a ref such as refs/pull/1/head, or a commit on no branch. */
    AUTO_FREE char *refspec = format_text("+%s:refs/asked", of_head ? "HEAD" : ref);
    AUTO_FREE char *asked = format_text("refs/asked%s", of_head ? ref + 4 : "");
    return (fetch(pin, refspec, nullptr, error) && find_commit(pin, asked)) ||
           fail_no_ref(pin, ref, error);
}

static bool resolve(Store *store, const char *url, const char *ref, const char *base, bool tags,
                    RepoPin *pin, Error *error) {
    if (url_is_remote(url)) {
        pin->origin = copy_text(url);
        return resolve_remote(store, pin, ref ? ref : "HEAD", tags, error);
    }
    AUTO_FREE char *path = path_join(base, url);
    if (!(pin->origin = realpath(path, nullptr)))
        return fail(error, "%s", strerror(errno));
    return resolve_local(pin, ref ? ref : "HEAD", error);
}

bool repo_resolve(Store *store, const Repo *repo, const char *base, RepoPin *pin, Error *error) {
    AUTO_FREE char *path = path_join(base, repo->url);
    AUTO_FREE char *shown = url_without_secret(repo->url);
    AUTO_JSON *library = nullptr;
    const char *url = repo->url, *ref = repo->ref;
    if (library_name_is_valid(url)) {
        if (!(library = library_load(error)))
            return false;
        const cJSON *entry = json_get(library, url);
        AUTO_FREE char *git_folder = path_join(path, ".git");
        if (entry && access(git_folder, F_OK) == 0) {
            AUTO_FREE char *here = realpath(path, nullptr);
            if (!here || !same_text(here, json_text(entry, "url", "")))
                return fail(error,
                            "\"%s\" is both in your library and a repo here; write \"./%s\" "
                            "for this one, or rename the other",
                            url, url);
        }
        if (!entry && access(path, F_OK) < 0)
            return fail(error, "\"%s\" is neither a folder nor in your library%s", url,
                        library_suggest(library, url).text);
        url = json_text(entry, "url", url);
        ref = ref ? ref : json_text(entry, "ref", nullptr);
    }
    return resolve(store, url, ref, base, repo_keeps_tags(repo), pin, error) ||
           fail_within(error, "%s", shown);
}

static bool has_commit_graph(const char *folder) {
    AUTO_FREE char *whole = path_join(folder, "objects/info/commit-graph");
    AUTO_FREE char *split = path_join(folder, "objects/info/commit-graphs/commit-graph-chain");
    return access(whole, F_OK) == 0 || access(split, F_OK) == 0;
}

/* A snapshot walks the whole history three times, and a new clone has no graph. Writing one takes
 * about one walk, so that is done when a repo comes up for the second time. */
void repo_add_commit_graph(Store *store, RepoPin *pin) {
    static StringMap graphs; /* for each repo, its folder or "" */
    const char *known = map_set_once(&graphs, pin->common, strlen(pin->common), "");
    AUTO_STAGING staging = {};
    if (!known || has_commit_graph(pin->common))
        return;
    if (access(known, F_OK) < 0) {
        if (!staging_start(store, &staging, IGNORED))
            return;
        git_write_commit_graph(pin->folder, staging.path, IGNORED);
        map_set(&graphs, pin->common, staging.path);
        free(staging.path);
        staging.path = nullptr; /* so that it is kept */
    }
    pin->graph = copy_text(map_get(&graphs, pin->common));
}

char *repo_upstream(const RepoPin *pin) {
    AUTO_BUFFER remote = {};
    AUTO_BUFFER url = {};
    if (!pin->local)
        return copy_text(pin->origin);
    /* A partial clone marks its remote, whatever that is called. */
    git_run(GIT_AS_USER, pin->folder,
            ARGV("--git-dir=.", "config", "--get-regexp", "^remote\\..*\\.promisor$"), nullptr,
            &remote, IGNORED);
    const char *end = strstr(buffer_text(&remote), ".promisor");
    AUTO_FREE char *key = end ? format_text("%.*s.url", (int)(end - remote.data), remote.data)
                              : copy_text("remote.origin.url");
    git_run(GIT_AS_USER, pin->folder, ARGV("--git-dir=.", "config", key), nullptr, &url, IGNORED);
    return url_is_remote(buffer_text(&url)) ? buffer_take(&url)
                                            : path_join(pin->origin, buffer_text(&url));
}

void repo_pin_free(RepoPin *pin) {
    buffer_free(&pin->lacks);
    layers_free(&pin->shared);
    free(pin->common);
    free(pin->graph);
    free(pin->origin);
    free(pin->folder);
    *pin = (RepoPin){};
}
