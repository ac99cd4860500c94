/* Changing an image by running commands in it. */
#pragma once

#include "rootfs/builder.h"
#include "rootfs/image/memtree.h"

/* Applies what the commands changed in `image` to `memtree`, which has the same files. They get the
 * time that is left until `deadline`. The builder's time limit is that of the whole build. */
bool change_in_builder(const Image *image, const Builder *builder, uint64_t deadline,
                       MemTree *memtree, Error *error);
