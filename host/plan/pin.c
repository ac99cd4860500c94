/* Pinning a plan, and holding a reopened one to its pins. */
#include "inputs/base.h"
#include "inputs/shared.h"
#include "plan/footing.h"
#include "plan/models.h"

#include <inttypes.h>
#include <sys/utsname.h>

bool plan_pin_shared(Plan *plan, const Strings *names, Pins *seen, Error *error) {
    for (size_t i = 0; i < names->count; i++) {
        AUTO_FREE char *name = format_text("shared:%s", names->items[i]);
        if (pins_get(seen, name))
            continue;
        AUTO_FREE char *path = site_shared_path(plan->site, names->items[i], error);
        const char *pinned = pins_get(&plan->pins, name);
        Digest digest;
        if (!path || !shared_fingerprint(path, &digest, error))
            return false;
        if (pinned && !same_text(pinned, digest.hex))
            return fail(error, "the shared folder %s has changed since the run began",
                        names->items[i]);
        pins_set(&plan->pins, name, digest.hex);
        pins_set(seen, name, "");
    }
    return true;
}

static void pin_site(Plan *plan, const Layers *base) {
    struct utsname system;
    const char *pinned = pins_get(&plan->pins, "system");
    if (pinned && !same_text(pinned, base->items->name.hex))
        strings_add(&plan->notices, "the server's own software has changed since the run began");
    AUTO_FREE char *policy = format_text("%016" PRIx64, plan->site->policy->digest);
    pins_set(&plan->pins, "system", base->items->name.hex);
    pins_set(&plan->pins, "policy", policy);
    pins_set(&plan->pins, "kernel", uname(&system) == 0 ? system.release : "");
    pins_set(&plan->pins, "location", plan->site->policy->location);
}

bool plan_pin(Plan *plan, Error *error) {
    AUTO(layers_free) Layers base = {0};
    if (!plan_settle_access(plan, error) || !store_open(plan->site, &plan->store, error) ||
        !base_add_system(&plan->store, &base, error) || !footings_make(plan, &base, error))
        return false;
    pin_site(plan, &base);
    Digest digest = plan_digest(plan);
    const char *pinned = pins_get(&plan->pins, "plan");
    if (pinned && !same_text(pinned, digest.hex))
        return fail(error, "the experiment now gives other trials than when the run began; does it "
                           "depend on the time, a variable, or a file that it opens itself?");
    pins_set(&plan->pins, "plan", digest.hex);
    pins_set(&plan->pins, "start", plan_start_digest(plan).hex);
    return store_commit(&plan->store, error);
}

bool plan_keep(Plan *plan, const char *run_folder, Error *error) {
    return sources_save(&plan->sources, run_folder, error);
}
