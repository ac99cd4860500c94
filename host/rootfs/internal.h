/* What the files of this folder share. */
#pragma once

#include "rootfs/inputs/system_base.h"
#include "rootfs/rootfs.h"
#include "store/parent.h"
#include "store/staging.h"
#include "util/files.h"

/* A layer's metadata files are kept under /proc, where the sandbox's own mount hides them. */
#define METADATA_FOLDER "proc"

/* lookup.c. Paths are relative, and no link is followed. */
bool layer_lookup(const Store *store, const Digest *layer, const char *path, struct stat *status);
bool layer_read(const Store *store, const Digest *layer, const char *path, Buffer *out,
                Error *error);
/* The layer of this kind from which an overlay of these takes the path, or nullptr. Of
 * `status`, it fills in only the mode. */
const struct Layer *layers_lookup(const Store *store, const Layers *layers, LayerKind kind,
                                  const char *path, struct stat *status);
/* The same for the first `count` layers. */
const struct Layer *rootfs_lookup_in(const Rootfs *rootfs, size_t count, LayerKind kind,
                                     const char *path, struct stat *status);
/* The layer from which a sandbox gets a path from /. */
const struct Layer *rootfs_lookup(const Rootfs *rootfs, const char *path, struct stat *status);
/* Makes a path from / relative to the workspace. nullptr if it is outside, or the workspace is /.
 */
const char *rootfs_within_workspace(const Rootfs *rootfs, const char *path);
/* Where an absolute path leads by the image's links. The caller frees it. */
char *rootfs_resolve(const Rootfs *rootfs, const char *path);

/* link_tree.c: layers that share another's files, and keep their modes and times. */
typedef bool (*Keep)(WalkEntry *visit, void *context);

/* Links what `keep` accepts below a folder into `staging`. Missing parents are made. */
bool link_tree(Staging *staging, const char *folder, Keep keep, void *context, Error *error);
/* The same from a folder of a layer, for a layer of this kind that sandboxes will see. It copies a
 * task's own files (image/unshared.h). */
bool link_layer(Staging *staging, const Digest *from, const char *folder, LayerKind kind, Keep keep,
                void *context, Error *error);
bool staging_add_metadata(Staging *staging, const char *name, const Buffer *text, Error *error);
bool layer_read_metadata(const Store *store, const Digest *layer, const char *name, Buffer *text,
                         Error *error);
/* Reads a metadata file that lists paths, each with a NUL after it. */
bool layer_read_paths(const Store *store, const Digest *layer, const char *name, Strings *paths,
                      Error *error);
/* The cache key of a layer that is derived from another by the named step. */
Digest cache_key_after(const Digest *cache_key, const char *step);
/* Takes these paths from /, with all beneath them, out of each layer that has any. */
bool rootfs_prune(Rootfs *rootfs, const Strings *paths, Error *error);
/* Moves the owner's files out of a base layer into a home layer. */
bool rootfs_split_by_owner(Rootfs *rootfs, size_t index, Error *error);

/* accounts.c. Reads the accounts as the layers now have them. */
bool accounts_read(Rootfs *rootfs, Error *error);
bool accounts_find(const Rootfs *rootfs, const char *wanted, Account *account, Error *error);
/* These add an account for uid 0 or 1000, unless there is one. */
void accounts_add_root(Rootfs *rootfs);
void accounts_add_agent(Rootfs *rootfs);

/* skeleton.c. Adds what a sandbox needs and the image may lack. */
bool skeleton_add(Rootfs *rootfs, const Strings *shared, Error *error);

/* workspace.c. Makes a work layer of what the image has at the workdir. */
bool workspace_from_image(Rootfs *rootfs, KeptHistory kept, Error *error);
