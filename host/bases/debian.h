/* An image of a Debian suite. The host's apt downloads the packages and checks their signatures;
 * they are installed in a sandbox with no network. */
#pragma once

#include "images/image.h"

typedef struct {
    const char *suite;
    const char *mirror;  /* NULL for the one in this machine's apt sources */
    const char *keyring; /* NULL for Debian's */
    Strings packages;    /* beyond the required ones and apt */
    Amounts limits;
    FILE *log;
} Suite;

bool debian_build(Store *store, const Suite *suite, Image *image, Error *error);
