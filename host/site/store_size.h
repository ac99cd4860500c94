/* The size of a user's store. Its cap is advisory: the store is the user's own folder, so only a
 * quota of the file system can stop them from writing to it by other means. */
#pragma once

#include "util/error.h"

/* The bytes that it takes on disk. What can't be read or vanishes meanwhile counts as nothing. */
uint64_t store_size_of(const char *path);
/* Fails if the caller's store, staging included, is over their cap. With no cap it is instant. */
bool store_size_check(const char *path, Error *error);
