/* A live sandbox's changes as layers, from which another sandbox can start. */
#pragma once

#include "rootfs/rootfs.h"

/* Keeps all that the sandbox has changed so far in the store, in the form of a setup's layers: give
 * `layer` to rootfs_add_setup. The sandbox must be `whole` and have been started on `rootfs`. It
 * goes on, and so do its processes: a file that one of them is writing may be caught halfway. It
 * writes to the store, which fibers share, so other fibers wait while it does. */
bool rootfs_snapshot(const Rootfs *rootfs, Sandbox *sandbox, Digest *layer, Error *error);
