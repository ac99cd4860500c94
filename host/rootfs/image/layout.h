/* How an image lies in its layer. For this folder's own files. */
#pragma once

#include "rootfs/image/memtree.h"
#include "util/json.h"

#define IMAGE_FORMAT 1
#define CONFIG_FILE "proc/image.json"
#define OWNERS_FILE "proc/owners"
#define CONFIG_SIZE_MAX (4 * MIB)

/* The mode that the store gives it: readable, removable, and with no set-id bit. */
mode_t stored_mode(const Node *node);
/* Whether this is how a file lies in the store, contents aside. */
bool stored_as(const Node *file, const struct stat *status);
Node node_of_entry(const Entry *entry);

cJSON *config_to_json(const ImageConfig *config);
bool config_from_json(const cJSON *json, ImageConfig *config, Error *error);

/* contents.c. Reads `node->size` bytes into a new file with the node's mode and time. */
bool contents_store(const Store *store, const Node *node, FILE *from, int folder, const char *name,
                    Error *error);
/* Whether the file at `name` has the node's bytes. */
bool contents_match(const Node *node, int folder, const char *name);
/* Gives what is at `name` the store's group and the node's time. */
bool contents_stamp(const Store *store, const Node *node, int folder, const char *name);
