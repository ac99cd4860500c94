/* What a sandbox stands on: a base, with its user and workspace, and the layers over it.
 *
 * A layer's files are all root's or all one user's, and init can only give a file another owner by
 * copying it. So the workspace and the user's other files are moved into layers of the user's, as
 * hard links, and init is left with the few that belong to others. */
#pragma once

#include "rootfs/builder.h"
#include "rootfs/owners.h"

/* Raise it when what this folder makes changes. */
#define ROOTFS_VERSION "1"

typedef struct {
    Ids ids;
    char name[64], home[256];
} Account;

/* Whatever is NULL is left to the image, then to its default here, and at last to ours. */
typedef struct {
    const char *user, *default_user; /* USER[:GROUP] */
    const char *workdir, *default_workdir;
    const Strings *shared;
    bool avoid_root; /* an image that would run as root runs as uid 1000 */
    bool keeps_history;
} RootfsOptions;

typedef struct {
    const Site *site;
    Store *store;
    bool on_image, has_bash;
    bool has_setup;
    bool unbuilt; /* its image or a setup is missing, so it serves only to place inputs */
    Digest image;
    Layers layers;
    size_t adopted; /* how many of them rootfs_preserve_modes has seen */
    Owners owners;
    char *workdir, *cwd; /* the workspace, and where commands start */
    Strings variables;   /* the image's, and those of a conda environment or venv */
    Account user;
    uid_t image_uid; /* whose the image's HOME is */
    Ids owner;       /* of the home and work layers */
    Buffer passwd, group;
    Strings resolved_paths;

    /* From rootfs_finish. */
    bool root;      /* init is root */
    Buffer pending; /* the owners that it applies */
} Rootfs;

#define AUTO_ROOTFS AUTO(rootfs_free) Rootfs

/* On the image or, if that is NULL, on the layers of the system base. With an image that has
 * no layer, it is unbuilt. */
bool rootfs_start(Rootfs *rootfs, Store *store, const Layers *system, const Image *image,
                  const RootfsOptions *options, Error *error);
/* In which kind of layer files for an absolute path go. Returns their path within it, or NULL. */
const char *rootfs_locate(Rootfs *rootfs, const char *path, LayerKind *kind, Error *error);
/* Takes away a .git that the image has at that path, so that two histories don't mix. */
bool rootfs_remove_image_git_dir(Rootfs *rootfs, const char *path, Error *error);
/* Call it after adding such layers to `layers`. The image's folders keep their modes. */
bool rootfs_preserve_modes(Rootfs *rootfs, Error *error);
/* Settles `root` and `pending`, and may be called again after more is added. `reason` says why init
 * must be root, or is NULL; with `helpful`, it is root if the policy allows that. */
bool rootfs_finish(Rootfs *rootfs, const char *reason, bool prefer_root, Error *error);
/* All but the limits, the scratch and the shared folders. */
void rootfs_fill_spec(const Rootfs *rootfs, SandboxSpec *spec);
void rootfs_free(Rootfs *rootfs);

/* accounts.c. `wanted` is USER[:GROUP] as the layers now have them, or NULL for the ground's own.
 */
bool rootfs_find_account(Rootfs *rootfs, const char *wanted, Account *account, Error *error);
/* Whether init can run that account's commands without being root. */
bool rootfs_is_user(const Rootfs *rootfs, const Account *account);
/* Those that a command of this account starts with. */
void rootfs_add_variables(const Rootfs *rootfs, const Account *account, Strings *variables);

/* prefix.c. The absolute path of a conda environment or a venv, which the caller frees; or NULL. */
char *python_env_find(const char *folder, const char *written, bool conda, Error *error);
/* Copies a conda environment or a venv, and the Python that a venv was made from, into a
 * layer in which each has its path on this machine. */
bool python_env_snapshot(Store *store, const char *path, Digest *layer, Error *error);
/* `layer` is NULL for one that lies in the system base's /usr. */
bool rootfs_add_python_env(Rootfs *rootfs, const char *path, bool conda, const Digest *layer,
                           Error *error);

/* setup.c. Runs commands on a finished ground, and keeps their outcome. */
bool setup_build(const Rootfs *rootfs, const SandboxSpec *spec, const Builder *builder,
                 const Digest *recipe, Digest *outcome, Error *error);
/* Whether the store has all of it. */
bool setup_is_whole(const Store *store, const Digest *outcome);
bool rootfs_add_setup(Rootfs *rootfs, const Digest *outcome, Error *error);
