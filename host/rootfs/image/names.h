/* Names of images: links images/NAME in the store, which keep their layers from `gc`. */
#pragma once

#include "rootfs/image/image.h"

/* As Docker reads it: "docker.io/library/debian:latest" is "debian". The caller frees it. */
char *image_name_plain(const char *name);
bool image_name_check(const char *name, Error *error);
bool image_name_set(const Store *store, const char *name, const Digest *layer, Error *error);
bool image_name_find(const Store *store, const char *name, Digest *layer);
bool image_name_remove(const Store *store, const char *name, Error *error);
bool image_names(const Store *store, Strings *names, Error *error);
/* The layers of all images, with a name or without. */
bool image_layers(const Store *store, Strings *digests, Error *error);

/* Caches a committed layer under one more key. */
bool image_remember(const Store *store, const Digest *cache_key, const Digest *layer, Error *error);
/* The layer under a cache key, as a hint at where to find equal files. Unlike store_cache_lookup,
 * it does not check the layer, lease it or count it as something that a run uses. */
bool image_find_hint(const Store *store, const Digest *cache_key, Digest *layer);
