/* What the files of this folder share. */
#pragma once

#include "rootfs/inputs/system_base.h"
#include "rootfs/rootfs.h"
#include "store/staging.h"
#include "util/files.h"

/* A layer's notes lie where no sandbox sees them, as an image's do. */
#define NOTES_FOLDER "proc"

/* look.c. Paths are relative, and no link is followed. */
bool layer_look(const Store *store, const Digest *layer, const char *path, struct stat *status);
bool layer_read(const Store *store, const Digest *layer, const char *path, Buffer *out,
                Error *error);
/* The topmost of the first `count` layers that is of this kind and has the path, or NULL. */
const struct Layer *ground_look_in(const Ground *ground, size_t count, LayerKind kind,
                                   const char *path, struct stat *status);
/* The layer from which a sandbox gets a path from /. */
const struct Layer *ground_look(const Ground *ground, const char *path, struct stat *status);
/* What follows the workspace in a path from /; NULL if it lies outside, or if / is the workspace.
 */
const char *ground_within_workspace(const Ground *ground, const char *path);
/* Where an absolute path leads by the image's links. The caller frees it. */
char *ground_resolve(const Ground *ground, const char *path);

/* graft.c: layers that share another's files, and keep their modes and times. */
typedef bool (*Keep)(Visit *visit, void *context);

/* Links what `keep` accepts below a folder into the draft. Missing parents are made. */
bool graft(Draft *draft, const char *folder, Keep keep, void *context, Error *error);
bool graft_seal(Draft *draft, const Digest *recipe, Digest *layer, Error *error);
bool draft_add_notes(Draft *draft, const char *name, const Buffer *text, Error *error);
bool layer_read_notes(const Store *store, const Digest *layer, const char *name, Buffer *text,
                      Error *error);
/* Notes that are paths, each with a NUL after it. */
bool layer_read_paths(const Store *store, const Digest *layer, const char *name, Strings *paths,
                      Error *error);
Digest recipe_after(const Digest *recipe, const char *step);
/* Takes these paths from /, with all beneath them, out of each layer that has any. */
bool ground_prune(Ground *ground, const Strings *paths, Error *error);
/* Moves the owner's files out of a base layer into a home layer. */
bool ground_hand_over(Ground *ground, size_t index, Error *error);

/* accounts.c. Reads the accounts as the layers now have them. */
bool accounts_read(Ground *ground, Error *error);
bool accounts_find(const Ground *ground, const char *wanted, Account *account, Error *error);
/* Adds an account for uid 1000, unless there is one. */
void accounts_add_agent(Ground *ground);

/* fittings.c. Adds what a sandbox needs and the image may lack. */
bool fittings_add(Ground *ground, const Strings *shared, Error *error);

/* workspace.c. Makes the image's folder the workspace's start. */
bool workspace_take(Ground *ground, bool keeps_history, Error *error);

/* history.c. The folder that holds the objects of the repo at a path from /, as such a path; or
 * NULL if there is no repo. The caller frees it. */
char *history_find(const Ground *ground, const char *repo);
/* Makes a .git in the folder `to` with only what the HEAD of that repo reaches. */
bool history_cut(const Ground *ground, const char *repo, const char *to, Error *error);
