#include "rootfs/dockerfile/change.h"

bool change_in_builder(const Image *image, const Builder *builder, uint64_t deadline,
                       MemTree *memtree, Error *error) {
    const Site *site = site_load(error);
    AUTO_FREE char *path = site ? memtree_scratch_path(memtree, error) : NULL;
    if (!path)
        return false;
    AUTO_FCLOSE FILE *changes = fopen(path, "w+xe");
    if (!changes || unlink(path) < 0)
        return fail_errno(error, "can't write to your store");
    Builder timed = *builder;
    uint64_t now = clock_now();
    if (deadline != NEVER)
        timed.limits.of[TIME] =
            smaller(deadline > now + SECOND ? deadline - now : SECOND, site_trial_cap(site, TIME));
    if (now < deadline && builder_build(memtree->store, image, &timed, changes, error)) {
        rewind(changes);
        return memtree_add_all(memtree, changes, error);
    }
    return clock_now() >= deadline && fail(error, "the build ran past its time limit of %s",
                                           format_duration(builder->limits.of[TIME]).text);
}
