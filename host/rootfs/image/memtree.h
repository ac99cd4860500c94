/* A tree of files in memory, with their data on disk: an image that is being made, or what one is
 * made from. Links are resolved in memory, as a sandbox would resolve them, and only the final tree
 * is written. So no link, however placed, can lead a write outside. A MemTree owns its nodes, and
 * the data that it has copied into its staging folder. */
#pragma once

#include "rootfs/image/image.h"
#include "store/staging.h"
#include "units.h"

#define IMAGE_ENTRIES_MAX 2000000
#define IMAGE_SIZE_MAX (64 * GIB)
#define IMAGE_PATH_MAX 3000
#define LINK_SOURCES_MAX 4

typedef enum {
    DATA_IN_LAYER,   /* in a layer, so it can be hard-linked */
    DATA_STAGED,     /* in the tree's staging folder; a link source's copy comes first */
    DATA_OUTSIDE,    /* a user's file, to be copied */
    DATA_IN_ARCHIVE, /* a part of a user's file, to be copied */
} DataPlace;

typedef struct Node {
    char *name;
    EntryKind kind;          /* folder, file or link */
    uint32_t mode, uid, gid; /* the mode has its set-id bits */
    bool implied;            /* a folder that was made only for what it holds */
    uint64_t size, time;
    char *data; /* a link's target, or the path on disk of a file's contents */
    DataPlace place;
    bool is_stand_in; /* `data` is another image's file, whose hard links are not this one's */
    bool is_linked;   /* it is a hard link that was added to this tree, or the target of one */
    int archive;      /* for DATA_IN_ARCHIVE, in place of a path: it is borrowed */
    uint64_t offset;  /* where the contents start */
    struct Node *parent;
    Map *children; /* a name to its Node; nullptr while there is none */
    uint32_t depth, path_length;
    uint32_t touched, cleared; /* layer_index when it was last written in, and emptied */
} Node;

typedef struct {
    Node **items;
    size_t count;
} Nodes;

typedef struct {
    Store *store;
    Node *root;
    ImageConfig config;
    Staging staging;
    uint64_t scratch_count;
    uint64_t entries, bytes; /* all that was ever added */
    uint32_t layer_index;    /* of the OCI layer that is being applied */
    Digest parent;           /* the lowest layer that it was loaded from, if any */
    /* Images to which files are hard-linked where they are the same, to save space. */
    Digest link_sources[LINK_SOURCES_MAX];
    size_t link_source_count;
    /* nullptr, or a leased layer that likely has the files that are being added. Those are not
     * written again. */
    const Digest *similar;
} MemTree;

#define AUTO_MEMTREE AUTO(memtree_free) MemTree
#define AUTO_NODES AUTO(nodes_free) Nodes

/* nodes.c: the tree. Paths may be absolute, and ".." stops at the root. */
MemTree memtree_empty(Store *store);
void memtree_free(MemTree *memtree);
/* nullptr if there is none. `follow` is for a link at the path's end. */
Node *memtree_find(MemTree *memtree, const char *path, bool follow);
/* Follows links, and makes what is missing with the owner of `like`, or root's. */
Node *memtree_make_folder(MemTree *memtree, const char *path, const Node *like, Error *error);
/* A child like `like`, in place of any that has the name. A folder keeps a folder's contents. */
Node *memtree_put(MemTree *memtree, Node *folder, const char *name, const Node *like, Error *error);
/* Removes what earlier OCI layers put at this node and beneath it, as a whiteout does. */
void memtree_hide(const MemTree *memtree, Node *node);
Node *node_child(const Node *folder, const char *name);
Nodes node_children(const Node *folder); /* in the order of their names */
char *node_path(const Node *node);       /* relative; the caller frees it */
/* Of the files at it and beneath it, each rounded up to whole blocks. */
uint64_t node_size(const Node *node, uint64_t block);
void node_remove(Node *node);
void node_clear(Node *folder);
void nodes_free(Nodes *nodes);

/* memtree.c: filling it, and reading its files. */
bool memtree_load(Store *store, const Image *image, MemTree *memtree, Error *error);
/* What another layer would have from this one as its parent. */
bool memtree_load_parent(Store *store, const Digest *parent, MemTree *memtree, Error *error);
/* Applies an entry of TREE_OWNERS, and reads its data. */
bool memtree_add(MemTree *memtree, const Entry *entry, FILE *stream, Error *error);
bool memtree_add_all(MemTree *memtree, FILE *stream, Error *error);
/* A file whose data lies in `archive`, which must stay open until the tree is finalized. */
bool memtree_add_in_archive(MemTree *memtree, const Entry *entry, int archive, uint64_t offset,
                            Error *error);
/* A file that is root's. */
bool memtree_add_text(MemTree *memtree, const char *path, const char *text, size_t length,
                      mode_t mode, Error *error);
/* Says whether a walk takes what it has met, and may change its entry or skip a folder. */
typedef bool (*Chooser)(WalkEntry *visit, void *context);
/* Adds what is on disk at `path`, without reading it yet. Unless the chooser, which may be nullptr,
 * says otherwise, it belongs to root. */
bool memtree_add_outside(MemTree *memtree, const char *path, const char *as, Chooser choose,
                         void *context, Error *error);
void memtree_add_link_source(MemTree *memtree, const Digest *layer);
/* A path in the staging folder that nothing has yet; the caller frees it. */
char *memtree_scratch_path(MemTree *memtree, Error *error);

/* What a copy changes. Each is -1 to keep what there is. */
typedef struct {
    int32_t uid, gid, mode;
} Overrides;

#define NO_OVERRIDES ((Overrides){-1, -1, -1})

/* merge.c. These copy from another tree, which must last until this one is finalized. A folder
 * merges with a folder, also by way of a link, and nothing else takes a folder's place. */
bool memtree_merge(MemTree *memtree, Node *folder, const char *name, const Node *from,
                   const Overrides *overrides, Error *error);
bool memtree_merge_children(MemTree *memtree, Node *folder, const Node *from,
                            const Overrides *overrides, Error *error);

/* contents.c */
/* At the start of its contents, after which more may follow. It fails for DATA_OUTSIDE that is no
 * longer as it was found. */
int node_open(const Node *file, Error *error);
/* Hashes the modes and contents of it and of all beneath it, but no owner or time. */
bool node_hash(const Node *node, Hasher *hasher, Error *error);

/* finalize.c: writes the layer and commits it. After that the tree can only be freed. */
bool memtree_finalize(MemTree *memtree, const Digest *cache_key, Image *image, Error *error);
/* The same, but it writes only what differs from `beneath`, from which the tree was loaded, and
 * gives a stack. Where there is nothing beneath, or the stack is too high, it gives an image. */
bool memtree_finalize_stack(MemTree *memtree, const Image *beneath, const Digest *cache_key,
                            Image *image, Error *error);
/* Writes the tree as a stack of one layer, with none of the files that an image is given. */
bool memtree_finalize_bare(MemTree *memtree, const Digest *cache_key, Image *image, Error *error);
