/* Git repos as inputs. A snapshot holds one commit, its ancestors and their tags, and nothing
 * else of its origin: no later commit, other ref, reflog, stray object, hook or remote. */
#pragma once

#include "store/store.h"
#include "util/glob.h"

typedef struct {
    char *url; /* a URL, a path or a name in the library */
    char *ref; /* nullptr for the library's choice, or else HEAD */
    char *at;  /* where it goes in the layer; "" for the top */
    bool history;
    bool drops_tags; /* for a run that began when repos kept none */
    time_t time;     /* of its files */
    Filter filter;   /* a filtered repo gets one new commit in place of its history */
    /* It may take up to this many layers more than one, to share them with other commits. Only a
     * repo in the workspace can, and `lower` are then the sandbox's layers so far. */
    size_t spare_layers;
    const Layers *lower;
} Repo;

typedef struct {
    char *origin; /* its URL or absolute path */
    char *folder; /* the repo on this machine that holds the commit: itself, or a mirror */
    char *common; /* the folder with its objects: the same, but for a worktree */
    char *graph;  /* a folder from git_write_commit_graph, or nullptr */
    char commit[65];
    bool local;
    bool is_checked_out; /* the commit is the HEAD of a work tree at `origin` */
    /* What its snapshot lacks of the whole repo, such as LFS files, in words. Mostly empty. */
    Buffer lacks;
    Digest tags;   /* of those in its snapshot, with its submodules; empty unless it keeps tags */
    Layers shared; /* those of its snapshot that lie beneath its own layer, if any */
} RepoPin;

static inline bool repo_keeps_tags(const Repo *repo) {
    return !repo->drops_tags && filter_is_empty(&repo->filter);
}

/* Without history, which files are in which layer would tell what the last commits changed. */
static inline bool repo_may_share(const Repo *repo) {
    return repo->spare_layers && repo->history && repo_keeps_tags(repo);
}

/* Finds the commit, fetching if need be. A relative path starts from `base`. */
bool repo_resolve(Store *store, const Repo *repo, const char *base, RepoPin *pin, Error *error);
void repo_pin_free(RepoPin *pin);
/* Sets `graph` if that is likely to save time. It lasts until the store is closed. */
void repo_add_commit_graph(Store *store, RepoPin *pin);
/* The URL that a local repo was cloned from, if it was; else its origin. The caller frees it. */
char *repo_upstream(const RepoPin *pin);

/* A digest of what the snapshot holds, and its cache key. The layer's own digest can't serve as a
 * pin, since the bytes that git writes vary. */
Digest repo_identity(const Repo *repo, const RepoPin *pin);
/* As trialbox 0.1 had it, for the runs that it began. */
Digest repo_first_identity(const Repo *repo, const RepoPin *pin);
/* Finds the snapshot in the store, with no need of the repo itself. Sets `shared`. */
bool repo_cache_lookup(const Store *store, const Repo *repo, RepoPin *pin, Digest *layer);
/* Lets that find a snapshot of several layers. Moves all but the topmost into `shared`. */
bool repo_cache_save(Store *store, const Repo *repo, RepoPin *pin, Layers *layers, Error *error);
/* Finds or else makes the snapshot (snapshot.h). */
bool repo_snapshot(Store *store, const Repo *repo, RepoPin *pin, Digest *layer, Error *error);

bool url_is_remote(const char *url);
/* Without credentials, for messages and records. The caller frees it. */
char *url_without_secret(const char *url);
/* Adds the password or tokens that url_without_secret leaves out. */
void url_list_secrets(const char *url, Strings *secrets);

/* Removes the pieces of packfiles that interrupted fetches have left, in mirrors that are idle. */
void mirrors_remove_partial_packfiles(const Store *store);
