/* Changing an image by running commands in it. */
#pragma once

#include "rootfs/builder.h"
#include "rootfs/image/memtree.h"

/* Applies what the commands changed in `image` to `sketch`, which has the same files. They must end
 * by the deadline, of which the workshop's time limit is the whole span. */
bool change_in_workshop(const Image *image, const Builder *builder, uint64_t deadline,
                        MemTree *memtree, Error *error);
