/* The `system` base as an image, which no upgrade of the server can change. */
#pragma once

#include "rootfs/image/image.h"

/* It takes what everyone may read, but for what matches `exclude`: patterns (util/glob.h) for
 * paths from the root. */
bool system_freeze(Store *store, const Strings *exclude, Image *image, Error *error);
