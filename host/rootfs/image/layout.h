/* How an image is stored in its layer. Only the files of this folder include it. */
#pragma once

#include "rootfs/image/memtree.h"
#include "store/manifest.h"
#include "util/json.h"

#define IMAGE_FORMAT 1
#define CONFIG_FILE "proc/image.json"
/* In its place in the top layer of a stack, which is no image. It also names the layers beneath. */
#define STACK_FILE "proc/stack.json"
#define OWNERS_FILE "proc/owners"
#define CONFIG_SIZE_MAX (4 * MIB)

/* The mode that the store gives it: readable, removable, and with no set-id bit. */
mode_t stored_mode(const Node *node);
/* Whether a file on disk has the mode, size and time that the node would be stored with. */
bool stored_as(const Node *file, const struct stat *status);
Node node_of_entry(const Entry *entry);
Node node_of_item(const Item *item); /* it is root's */
/* The entry by which the store gets the node at `path`. */
void entry_of_node(Entry *entry, const Node *node, const char *path);

/* image.c. A stack has a cache key of its own, so that it is never taken for an image. */
Digest stack_cache_key(const Digest *cache_key);
bool stack_open(const Store *store, const Digest *top, Image *image, Error *error);

cJSON *config_to_json(const ImageConfig *config);
bool config_from_json(const cJSON *json, ImageConfig *config, Error *error);

/* contents.c. Opens a path beneath `folder` if it is stored as the file would be, or returns -1. */
int open_lookalike(const Node *file, int folder, const char *path);
