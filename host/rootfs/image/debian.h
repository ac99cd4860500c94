/* An image of a Debian suite. The host's apt downloads the packages and checks their signatures;
 * they are installed in a sandbox with no network. */
#pragma once

#include "rootfs/image/source.h"

bool debian_build(Store *store, const ImageSource *source, Image *image, Error *error);
bool debian_estimate(Store *store, const ImageSource *source, ImageEstimate *estimate,
                     Error *error);
