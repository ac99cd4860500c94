/* From a description of an image to the image, which is made on demand and cached. */
#pragma once

#include "rootfs/image/source.h"

bool image_obtain(Store *store, const ImageSource *source, Image *image, Error *error);

/* Runs and downloads nothing. It fails for what image_obtain would refuse before it starts, such as
 * an instruction that is not supported. */
bool image_estimate(Store *store, const ImageSource *source, ImageEstimate *estimate, Error *error);
