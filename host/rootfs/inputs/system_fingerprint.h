/* The server's own software, which trials on the `system` base see under /usr. */
#pragma once

#include "util/digest.h"

/* Digests the package database, and the names, sizes and times near the top of /usr and wherever
 * software is installed without packages. It holds no inode, so it is the same on like machines. */
Digest system_fingerprint(void);
