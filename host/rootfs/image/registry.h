/* Images from a registry, by way of skopeo and its settings for logins, mirrors and proxies. */
#pragma once

#include "rootfs/image/image.h"

typedef struct {
    const char *reference;
    bool insecure;     /* plain HTTP or any certificate; a registry on loopback needs no asking */
    uint64_t deadline; /* on clock_now's clock */
    FILE *log;         /* may be nullptr */
} Pull;

bool registry_check_reference(const char *reference, Error *error);
/* The image that this reference gave when it was last pulled. */
bool registry_cache_lookup(const Store *store, const char *reference, Image *image);
bool registry_pull(Store *store, const Pull *pull, Image *image, Error *error);
Digest registry_cache_key(const char *reference);
