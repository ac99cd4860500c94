/* What the files of the store share. */
#pragma once

#include "store/manifest.h"
#include "store/store.h"

/* How many locks on `holds` a process gathers at most. */
#define LOCKS_MAX 250

/* What one process has done with the store. It is behind a pointer so that functions that take a
 * const Store can add to it. */
struct StoreUse {
    int leases;
    StringMap entries;         /* "layers/DIGEST" and the like, for each that is leased */
    StringMap checked;         /* a layer to "", or to how it is damaged */
    StringMap valid_parents;   /* a set: those that were checked for another layer's sake */
    StringMap intermediates;   /* a set of layers; see Store's `makes_image` */
    StringMap cache;           /* each cache key that was found or made, to its layer */
    StringMap preferred;       /* the same, from a lock */
    Map digests;               /* a digest cache, as in manifest.h */
    StringMap loaded;          /* the layers whose manifests were loaded into that */
    Strings locked;            /* the leased entries that wait for a lease list */
    Strings lease_lists;       /* the names of those that it has written */
    Strings unchecked;         /* layers whose checks were deferred, and have not started */
    struct Findings *findings; /* of those that have */
    Map texts;                 /* the text layers, by name */
    uint64_t text_bytes;       /* that they hold */
    StringMap kept_texts;      /* a set: those that have a copy of a user's file */
    size_t saved_texts;        /* the first so many of those are on the disk */
    struct TextWriter *text_writer;
    const Manifest *expected; /* of the text layer that is being checked, which needs no other */
};

/* leases.c. Locks the byte of the file `holds` that stands for a digest: F_RDLCK to lease an entry,
 * which waits, and F_WRLCK to remove it, which fails if another process has a lease. */
bool store_lock(const Store *store, const Digest *name, short type);
/* Opens a folder of gc roots, and takes that flock: LOCK_EX to write one. Returns -1 with errno. */
int store_lock_roots(const Store *store, const char *kind, int operation);
bool is_lease_list(const char *name);
/* Adds what other live processes lease by lists, and deletes the lists of dead ones. */
bool store_read_lease_lists(const Store *store, StringMap *leased, Error *error);
void store_end_leases(Store *store);

/* known_digests.c. As manifest_save, and leaves hints for the layers that share its files. */
void store_save_manifest(const Store *store, const Digest *layer, const Manifest *manifest);
/* Adds to the digest cache the newest manifests that have files of this one. */
void store_load_sharers(const Store *store, const Manifest *manifest);

/* text_layers.c */
void text_layers_free(Store *store);

/* deferred.c */
struct Findings *findings_new(void);
void findings_release(struct Findings *findings);

/* Call it when a layer is asked for, before it is checked or made pending. */
void store_note_use(const Store *store, const Digest *layer);
/* As layer_open, but it does not look in a parent. */
int layer_open_own(const Store *store, const Digest *layer, const char *path, int flags);
/* Moves a tree to LAYER_TREE in a new folder, `entry`. Both are paths from `folder`. Sets errno. */
bool layer_wrap(int folder, const char *tree, const char *entry);
/* Checks a layer against its name. Returns nullptr if it is valid, and fills `manifest`; "" if it
 * is not there; or else how it is damaged. The caller frees both. */
char *store_check_layer(const Store *store, const Digest *layer, Manifest *manifest);
void store_mark_damaged(const Store *store, const Digest *layer);
/* Moves an entry out of sight at once, into the trash. A missing one is no error. On a full disk it
 * is deleted instead, and its size added to `bytes`. */
bool store_discard(Store *store, const char *entry, uint64_t *bytes, Error *error);
/* Deletes the trash and adds its size to `bytes`. What killed processes have left goes too. */
bool store_empty_trash(Store *store, uint64_t *bytes, Error *error);
