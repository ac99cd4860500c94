/* From a description of an image to the image, which is made on demand and cached. */
#pragma once

#include "rootfs/image/source.h"

bool image_obtain(Store *store, const ImageSource *source, Image *image, Error *error);

/* Runs and downloads nothing. It fails for what image_obtain would refuse before it starts, such as
 * an instruction that is not supported. */
bool image_estimate(Store *store, const ImageSource *source, ImageEstimate *estimate, Error *error);

/* The same two for a Dockerfile, all of which is read and planned before anything runs. */
bool dockerfile_build(Store *store, const ImageSource *source, Image *image, Error *error);
bool dockerfile_estimate(Store *store, const ImageSource *source, ImageEstimate *estimate,
                         Error *error);

/* And for a Debian suite. */
bool debian_build(Store *store, const ImageSource *source, Image *image, Error *error);
bool debian_estimate(Store *store, const ImageSource *source, ImageEstimate *estimate,
                     Error *error);

/* The `system` base as an image, which no upgrade of the server can change. It takes what everyone
 * may read, but for what matches `exclude`: patterns (util/glob.h) for paths from the root. */
bool system_freeze(Store *store, const Strings *exclude, Image *image, Error *error);
