#include "rootfs/dockerfile/change.h"

bool change_in_workshop(const Image *image, const Workshop *workshop, uint64_t deadline,
                        Sketch *sketch, Error *error) {
    const Site *site = site_load(error);
    AUTO_FREE char *path = site ? sketch_scratch_path(sketch, error) : NULL;
    if (!path)
        return false;
    AUTO_FCLOSE FILE *changes = fopen(path, "w+xe");
    if (!changes || unlink(path) < 0)
        return fail_errno(error, "can't write to your store");
    Workshop timed = *workshop;
    uint64_t now = clock_now();
    if (deadline != NEVER)
        timed.limits.of[TIME] =
            smaller(deadline > now + SECOND ? deadline - now : SECOND, site_trial_cap(site, TIME));
    if (now < deadline && workshop_build(sketch->store, image, &timed, changes, error)) {
        rewind(changes);
        return sketch_add_all(sketch, changes, error);
    }
    return clock_now() >= deadline && fail(error, "the build ran past its time limit of %s",
                                           format_duration(workshop->limits.of[TIME]).text);
}
