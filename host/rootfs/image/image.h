/* An image: one layer of the store that serves as a sandbox's whole root. The store may keep it as
 * its difference from the image that it was made from (parent.h).
 *
 * Its files have their true modes and times. What the store can't hold is in a list of owners,
 * which init applies at start. The list and the configuration lie in the layer's proc/, which no
 * sandbox sees, so the layer is self-contained and its name is a digest of everything.
 *
 * While one is being made it may be a stack: its files are then those of several layers, each with
 * what changed since the one beneath. That spares a build the writing of all files at each step.
 * An Image owns its copies of both, until image_free. */
#pragma once

#include "store/store.h"
#include "util/json.h"

typedef struct {
    Strings variables; /* NAME=VALUE */
    char *workdir;     /* absolute, or nullptr */
    char *user;        /* "NAME", "UID:GID" and the like, or nullptr for root */
    Strings shell;     /* what runs a Dockerfile's commands; none for /bin/sh -c */
    bool has_triggers; /* ONBUILD, which no Dockerfile that starts from it can honour */
    /* What a container of it runs: an object with those that it has of "entrypoint" and "command",
     * which are lists of words, and "healthcheck". nullptr if it has none. */
    cJSON *startup;
} ImageConfig;

typedef struct {
    Digest layer;
    Strings stack; /* none, or the layers of a stack, lowest first; `layer` is the last */
    ImageConfig config;
    /* ENTRY_OWNER entries in the format TREE_OWNERS, each folder before what it holds: the paths
     * that are not root:root, or whose mode the store can't hold. No path leads through a link. Ids
     * are below 65536. A link's mode is 0777, and is not to be set. */
    Buffer owners;
    uint64_t size, entries; /* bytes in files, and how many paths */
    uint64_t owned_size;    /* bytes in the files of `owners`, which each start copies to scratch */
} Image;

#define AUTO_IMAGE AUTO(image_free) Image

/* By a name, or by a layer's digest or at least its first 12 digits. */
bool image_find(const Store *store, const char *name, Digest *layer, Error *error);
bool image_open(const Store *store, const char *name, Image *image, Error *error);
bool image_open_layer(const Store *store, const Digest *layer, Image *image, Error *error);
/* For a listing: it neither checks the layer nor leases it. */
bool image_peek(const Store *store, const Digest *layer, Image *image, Error *error);
/* Opens the image that was made under this cache key, if there is one. */
bool image_cache_lookup(const Store *store, const Digest *cache_key, Image *image);
/* The same for a stack. */
bool stack_cache_lookup(const Store *store, const Digest *cache_key, Image *image);
/* Adds its layers, lowest first. */
void image_add_layers(const Image *image, Layers *layers);
void image_free(Image *image);
bool layer_is_image(const Store *store, const Digest *layer);

/* Where a path from / leads by the links in the folder `root`, which stay within it as they do in a
 * sandbox. What does not exist is taken as written, and so is all if `root` is nullptr. The caller
 * frees it. */
char *path_resolve_in(const char *root, const char *path);
/* The same in any tree. The reader is true if that absolute path is a link, whose target it gives.
 */
typedef bool (*LinkReader)(void *context, const char *path, char target[PATH_MAX]);
char *path_resolve_with(LinkReader read_link, void *context, const char *path);
/* The absolute path, with no "." or "..", that `path` is from `folder`. The caller frees it. */
char *image_path_from(const char *folder, const char *path);

void image_config_copy(ImageConfig *to, const ImageConfig *from);
Digest image_config_digest(const ImageConfig *config);
void image_config_free(ImageConfig *config);
/* Sets a list of words in its `startup`. With no words, it removes that key. */
void image_config_set_words(ImageConfig *config, const char *key, const Strings *words);
/* Adds the words by which its shell runs `text`. */
void image_config_add_shell_form(const ImageConfig *config, const char *text, Strings *words);

/* Times are in milliseconds. 0 stands for Docker's default. */
typedef struct {
    uint64_t interval, timeout, start_period, retries;
} HealthOptions;

/* Sets the "healthcheck": its words as "ready", the "timeout" of one try, and the "time" after
 * which Docker would call the container unhealthy. With no words, it removes it. */
void image_config_set_healthcheck(ImageConfig *config, const Strings *words, HealthOptions options);
