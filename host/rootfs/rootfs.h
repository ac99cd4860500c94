/* Assembling a sandbox's root file system: a stack of layers, with its user and workspace.
 *
 * rootfs_start begins with an image or the system base. The caller then adds setups, Python
 * environments and inputs, and rootfs_finish decides whether init must be root.
 *
 * Ownership is the hard part. All files of a mounted layer have one owner: root for a base layer,
 * and the sandbox's user for a home or work layer. Init can change a file's owner only by copying
 * it, in every trial. So the user's files are moved once, as hard links, into home and work layers,
 * and init is left a short list of the paths that still need another owner or mode.
 *
 * A Rootfs borrows its site and store, and owns the rest. */
#pragma once

#include "rootfs/builder.h"
#include "rootfs/inputs/repo.h"
#include "rootfs/owners.h"

/* Raise it when what this folder makes changes. */
#define ROOTFS_VERSION "1"

typedef struct {
    Ids ids;
    char name[64], home[256];
} Account;

/* How much history the image's repos in and above the workspace keep. */
typedef enum {
    KEEPS_PAST, /* HEAD, its ancestors and their tags */
    KEEPS_ALL,
    KEEPS_NO_TAGS, /* for a run that began under earlier rules; see plan/inputs_version.h */
} KeptHistory;

/* The user and the workdir are each the first that is set of: the option, the image's own, the
 * option's default_, and trialbox's default. */
typedef struct {
    const char *user, *default_user; /* USER[:GROUP] */
    const char *workdir, *default_workdir;
    const Strings *shared;
    bool avoid_root;  /* an image that would run as root runs as uid 1000 */
    bool needs_agent; /* an image gets that account even if its user is another */
    bool sets_locale; /* on an image too, for a run that began under earlier rules */
    KeptHistory keeps_history;
} RootfsOptions;

typedef struct {
    const Site *site;
    Store *store;
    bool on_image, has_bash;
    bool has_setup, has_shared;
    bool sets_locale;
    bool adds_agent; /* to an image: the account of uid 1000, and its home */
    bool unbuilt;    /* its image or a setup is not built yet; it only tells where inputs go */
    Digest image;
    bool has_parent; /* the image does, which takes one more of a sandbox's layers */
    Layers layers;
    size_t checked_layers; /* how many of them rootfs_preserve_modes need not check */
    Strings built_layers;  /* the names of its image, Python environments and setups */
    time_t input_time;     /* of its topmost repo or fixture; whoever adds one sets it */
    size_t spare_layers;   /* how many more than one each its repos may take, in all */
    Owners owners;
    char *workdir, *cwd; /* the workspace, and where commands start */
    Strings variables;   /* the image's, and those of a conda environment or venv */
    cJSON *startup;      /* the image's, as in an ImageConfig */
    Account user;
    uid_t image_uid; /* the image's own user, the only one for whom its HOME is right */
    Ids owner;       /* of the home and work layers */
    Buffer passwd, group;
    Strings resolved_paths; /* owns what rootfs_locate returns */

    /* From rootfs_finish. */
    bool root;         /* init is root */
    Buffer chown_list; /* the paths whose owner or mode init must set, in owners_write's form */
} Rootfs;

#define AUTO_ROOTFS AUTO(rootfs_free) Rootfs

/* On the image or, if that is nullptr, on the layers of the system base. With an image that has
 * no layer, it is unbuilt. */
bool rootfs_start(Rootfs *rootfs, Store *store, const Layers *system, const Image *image,
                  const RootfsOptions *options, Error *error);
/* Of one that has only been started. */
Rootfs rootfs_copy(const Rootfs *rootfs);
/* Chooses the kind of layer for an input at an absolute path. Returns the path within such a layer,
 * or nullptr with an error. */
const char *rootfs_locate(Rootfs *rootfs, const char *path, LayerKind *kind, Error *error);
/* Takes away a .git that the image has at that path, so that two histories don't mix. */
bool rootfs_remove_image_git_dir(Rootfs *rootfs, const char *path, Error *error);
/* Likewise for each repo of any layer over which this layer, which is to be added, has one. */
bool rootfs_remove_covered_repos(Rootfs *rootfs, LayerKind kind, const Digest *layer, Error *error);
/* Lets a repo that is to be added share layers with other commits, if there is room. */
void rootfs_offer_layers(const Rootfs *rootfs, LayerKind kind, Repo *repo);
/* Adds those that its snapshot shares. The repo's own layer must be added next. */
void rootfs_add_shared_layers(Rootfs *rootfs, const RepoPin *pin);
/* Call it after adding inputs to `layers`. An overlay takes a folder's mode from the topmost layer
 * that has it, so this adds a layer that restores the modes of the folders that inputs cover. */
bool rootfs_preserve_modes(Rootfs *rootfs, Error *error);
/* Makes sure of a folder at an absolute path. Returns a path to it that leads through no link,
 * which the caller frees; or nullptr. */
char *rootfs_add_mount_point(Rootfs *rootfs, const char *wanted, Error *error);
/* Sets the last two fields, and may be called again after more is added. `reason` says why init
 * must be root, or is nullptr; with `prefer_root`, it is root if the policy allows that. */
bool rootfs_finish(Rootfs *rootfs, const char *reason, bool prefer_root, Error *error);
/* Fills in all but the limits, the scratch and the shared folders. */
void rootfs_fill_spec(const Rootfs *rootfs, SandboxSpec *spec);
void rootfs_free(Rootfs *rootfs);

/* times.c. Moves `date`, the time of a new input's files, past that of every file beneath. */
bool rootfs_date_input(const Rootfs *rootfs, time_t *date, Error *error);
/* Over a layer that was just built, that time is a second or two ahead. Call this before a sandbox
 * starts, so that whatever it writes is newer still. */
void inputs_wait_until_past(void);

/* accounts.c. `wanted` is USER[:GROUP] as the layers now have them, or nullptr for `rootfs->user`.
 */
bool rootfs_find_account(Rootfs *rootfs, const char *wanted, Account *account, Error *error);
/* Whether init can run that account's commands without being root. */
bool rootfs_is_user(const Rootfs *rootfs, const Account *account);
/* Adds the variables that a command of this account starts with. */
void rootfs_add_variables(const Rootfs *rootfs, const Account *account, Strings *variables);

/* python_env.c. A conda environment's or venv's absolute path, which the caller frees; or nullptr.
 */
char *python_env_find(const char *folder, const char *written, bool conda, Error *error);
/* Copies a conda environment or a venv, and the Python that a venv was made from, into a
 * layer in which each has its path on this machine. */
bool python_env_snapshot(Store *store, const char *path, Digest *layer, Error *error);
/* `layer` is nullptr for one that lies in the system base's /usr. */
bool rootfs_add_python_env(Rootfs *rootfs, const char *path, bool conda, const Digest *layer,
                           Error *error);

/* conda.c. Adds, as NAME=VALUE, what activating the rootfs's conda environment would set. */
bool conda_activate(Rootfs *rootfs, const char *path, Strings *changed, Error *error);

/* setup.c. Runs commands on a finished Rootfs, and stores what they changed as layers. */
bool setup_build(const Rootfs *rootfs, const SandboxSpec *spec, const Builder *builder,
                 const Digest *cache_key, Digest *setup, Error *error);
/* Whether the store has all of that setup's layers. */
bool setup_is_whole(const Store *store, const Digest *setup);
bool rootfs_add_setup(Rootfs *rootfs, const Digest *setup, Error *error);
/* Keeps all that a sandbox on `rootfs` has changed so far as a setup's layers, for
 * rootfs_add_setup. `cache_key` may be nullptr. The sandbox goes on, and so do its processes: a
 * file that one of them is writing may be caught halfway. It runs on a thread, one snapshot at a
 * time. Meanwhile other fibers may use the store only for store_layer_path. */
bool rootfs_snapshot(const Rootfs *rootfs, Sandbox *sandbox, const Digest *cache_key, Digest *setup,
                     Error *error);
