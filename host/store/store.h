/* The caller's store: the trees that sandboxes are built from.
 *
 *   layers/DIGEST   a tree that never changes
 *   recipes/DIGEST  a link to the layer that a recipe made
 *   drafts/         layers being written, a locked folder for each process
 *   mirrors/        bare copies of remote repos
 *
 * This is the one writer. What it seals has plain modes, one owner and fixed times. */
#pragma once

#include "base/digest.h"
#include "base/tree.h"
#include "request.h"
#include "site/site.h"

/* Fixtures are later than repos, so that git, make and Python notice one that covers a file. */
#define REPO_TIME FILE_TIME
#define FIXTURE_TIME (FILE_TIME + 60)

typedef struct {
    char *path;
    int folder;
    gid_t group;
    char *drafts; /* made on first use */
    int drafts_lock;
    size_t draft_count;
    void *sealed; /* a search tree of the recipes that wait for store_commit */
} Store;

bool store_open(const Site *site, Store *store, Error *error);
/* Makes what was sealed durable, and only then visible. Sandboxes can use it from here on. */
bool store_commit(Store *store, Error *error);
void store_close(Store *store);

bool store_has_layer(const Store *store, const Digest *layer);
char *store_layer_path(const Store *store, const Digest *layer);
/* Finds the layer that this recipe made before. */
bool store_recall(const Store *store, const Digest *recipe, Digest *layer);

/* The layers of one sandbox, lowest first. */
typedef struct {
    struct Layer {
        LayerKind kind;
        Digest name;
    } * items;
    size_t count;
} Layers;

/* A layer that is there already moves to the top. */
void layers_add(Layers *layers, LayerKind kind, const Digest *name);
void layers_add_all(Layers *layers, const Layers *more);
void layers_free(Layers *layers);
