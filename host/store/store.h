/* The caller's store: the trees that sandboxes are built from.
 *
 *   layers/DIGEST     has at LAYER_TREE a tree that never changes, named by all that it holds;
 *                     for an image that may be only what differs from another layer (parent.h)
 *   manifests/DIGEST  the list of that, with inodes, by which damage is found quickly
 *   recipes/DIGEST    the cache: a link from a cache key, which digests all that went into a
 *                     layer, to that layer
 *   images/NAME       a link to an image's layer
 *   mirrors/DIGEST    a bare copy of a remote repo
 *   proofs/DIGEST     says that a task was proved
 *   runs/ID           a gc root: what a run needs; experiments/ has what an experiment made
 *   remote/ID         the copy of a run that this machine does over ssh
 *   damaged/          a folder for each layer that was found damaged, with the copies that were
 *                     replaced, which a sandbox may still have mounted
 *   drafts/           staging folders, within a locked folder for each process
 *   holds             an empty file; a process leases an entry by locking a byte of it (leases.c)
 *
 * A new layer is written in a Staging (staging.h), waits in `pending` once it is finalized, and
 * appears in layers/ at store_commit. A Store owns its leases and pending layers until store_close.
 */
#pragma once

#include "request.h"
#include "site/site.h"
#include "util/archive/archive.h"
#include "util/digest.h"
#include "util/map.h"
#include "util/text.h"

/* Fixtures are later than repos, so that git, make and Python notice one that covers a file. */
#define REPO_TIME FILE_TIME
#define FIXTURE_TIME (FILE_TIME + 60)

/* Which layers store_has_layer takes on trust, until store_start_checks checks them. */
typedef enum {
    DEFERS_NONE,
    DEFERS_LARGE, /* those of many files that have passed a check in the last day */
    DEFERS_ALL,
} Deferral;

typedef struct {
    char *path;
    int folder;
    gid_t group;
    char *staging_folder; /* this process's folder in drafts/, made on first use */
    int staging_lock;
    size_t staging_count;
    Map pending; /* the layers that wait for store_commit, by name */
    struct StoreUse *use;
    /* While set, a check reads every file. A new layer is then neither flushed nor given a
     * manifest. */
    bool thorough;
    /* While set, a layer that is first found or made is an intermediate: it is leased, but does not
     * count as used until it is asked for again without this. */
    bool makes_image;
    Deferral defers;
} Store;

#define AUTO_STORE AUTO(store_close) Store

char *store_path_of(const Policy *policy, uid_t uid); /* the caller frees it */
/* Opens the caller's store. The policy must admit the caller. */
bool store_open(Store *store, Error *error);
/* For a store that exists, of a caller whom the policy may no longer admit. */
bool store_open_path(const char *path, Store *store, Error *error);
/* Flushes the pending layers to disk, and only then moves them into layers/, where sandboxes can
 * use them. */
bool store_commit(Store *store, Error *error);
void store_close(Store *store);

/* Whether the layer is there and undamaged. The first call leases and checks it, and prints a
 * warning if it is damaged. */
bool store_has_layer(const Store *store, const Digest *layer);
bool store_has_layers(const Store *store, const Strings *layers);
/* Starts the deferred checks on a thread. They must be awaited before a score is given, and no new
 * layer is made until they have passed. Damage fails with ESTALE. */
void store_start_checks(const Store *store);
bool store_valid_so_far(const Store *store, Error *error);
bool store_await_checks(const Store *store, Error *error);
bool store_finish_checks(const Store *store, Error *error); /* starts and awaits them */
/* Has a damaged layer checked again, since another process may have replaced it. */
void store_forget_damage(const Store *store, const Digest *layer);
/* How store_has_layer found it damaged, or nullptr. */
const char *store_damage(const Store *store, const Digest *layer);
/* Keeps FOLDER/NAME from being removed until the store is closed, and counts it as used. */
void store_lease(const Store *store, const char *folder, const Digest *name);
/* Call it before staging_link takes files from the layer, so that they need not be read. */
void store_load_digests(const Store *store, const Digest *layer);
/* Its tree, which lacks what it has from a parent (parent.h). */
char *store_layer_path(const Store *store, const Digest *layer);
/* The same, but for a pending layer it is where that lies until store_commit. */
char *store_layer_path_now(const Store *store, const Digest *layer);
static inline bool store_is_pending(const Store *store, const Digest *layer) {
    return map_lookup(&store->pending, layer->hex, strlen(layer->hex));
}
/* Opens the top folder of a layer, which it converts if it is of format 1. Returns -1 with errno.
 */
int layer_open_top(const Store *store, const Digest *layer);
/* Opens a path in a layer that has been checked, through no link. Returns -1 with errno. */
int layer_open(const Store *store, const Digest *layer, const char *path, int flags);
/* The type and mode of a path, through no link, also in a layer that is pending or is an unwritten
 * text layer (text_layers.h). Returns 0 with errno. */
mode_t layer_mode_now(const Store *store, const Digest *layer, const char *path);
/* The sorted names in one of the folders above. One that was never made is empty. */
bool store_list(const Store *store, const char *folder, Strings *names, Error *error);
/* The layer that the link FOLDER/NAME names. It is neither checked nor leased. */
bool store_read_link(const Store *store, const char *folder, const char *name, Digest *layer);

/* Finds the layer that was made under this cache key, and checks it as store_has_layer does. */
bool store_cache_lookup(const Store *store, const Digest *cache_key, Digest *layer);
/* A process's turn at making what a cache key stands for. */
typedef struct {
    const Store *store;
    Digest cache_key;
} Turn;

#define AUTO_TURN AUTO(turn_end) Turn

/* Waits while another process has the turn, after which a lookup may find its work. It only saves
 * work, so past the deadline it goes on without. */
Turn store_take_turn(const Store *store, const Digest *cache_key, uint64_t deadline);
void turn_end(Turn *turn);
/* An object from each cache key that this Store has found or made to its layer, unless that is an
 * intermediate. */
cJSON *store_cache_entries(const Store *store);
/* Has store_cache_lookup try such an object first, as from a run's lock. The cache on disk does not
 * change, so a pack can't choose which layer stands for a commit in another run. */
void store_prefer_cache_entries(Store *store, const cJSON *cache);
/* The layers that this Store has found undamaged or has made, but for intermediates; sorted. */
void store_list_used(const Store *store, Strings *layers);

/* The layers of one sandbox, lowest first. */
typedef struct {
    struct Layer {
        LayerKind kind;
        Digest name;
        /* What a plan's digests use for the layer. It is the name, except for a repo, since git's
         * files differ from one fetch of a commit to the next. */
        Digest identity;
    } *items;
    size_t count;
} Layers;

/* A repo may be several work layers. The topmost has the identity of all, and the others none. */
static inline bool layer_is_shared(const struct Layer *layer) {
    return !*layer->identity.hex;
}

static inline bool layer_is_same(const struct Layer *a, const struct Layer *b) {
    return a->kind == b->kind && same_text(a->name.hex, b->name.hex);
}

/* A layer that is there already moves to the top, but those of one repo stay together. */
void layers_add(Layers *layers, LayerKind kind, const Digest *name);
void layers_add_as(Layers *layers, const struct Layer *layer);
void layers_add_all(Layers *layers, const Layers *more);
void layers_free(Layers *layers);
