#include "rootfs/snapshot.h"

bool rootfs_snapshot(const Rootfs *rootfs, Sandbox *sandbox, Digest *layer, Error *error) {
    return setup_build(rootfs, NULL, &(Builder){.live = sandbox}, NULL, layer, error);
}
