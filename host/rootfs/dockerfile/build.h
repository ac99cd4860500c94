/* Building an image from a Dockerfile. All of it is read and planned before anything runs. */
#pragma once

#include "rootfs/image/source.h"

bool dockerfile_build(Store *store, const ImageSource *source, Image *image, Error *error);
bool dockerfile_estimate(Store *store, const ImageSource *source, ImageEstimate *estimate,
                         Error *error);
