/* Pinning a plan, and holding a reopened one to its pins. */
#include "plan/lock.h"
#include "plan/models.h"
#include "rootfs/inputs/shared.h"
#include "rootfs/inputs/system_base.h"
#include "rootfs/inputs/system_fingerprint.h"
#include "store/gc_roots.h"

#include <inttypes.h>
#include <sys/random.h>
#include <sys/utsname.h>

bool plan_pin_shared(Plan *plan, const Strings *names, StringMap *seen, Error *error) {
    for (size_t i = 0; i < names->count; i++) {
        AUTO_FREE char *name = format_text("shared:%s", names->items[i]);
        if (map_get(seen, name))
            continue;
        AUTO_FREE char *path = site_shared_path(plan->site, names->items[i], error);
        Digest digest;
        if (!path || !shared_fingerprint(path, &digest, error))
            return false;
        plan_hold(plan, name, digest.hex);
        map_set(seen, name, "");
    }
    return true;
}

static bool uses_system(const Plan *plan) {
    for (size_t i = 0; i < plan->settings.count; i++)
        if (!plan->settings.items[i]->on_image)
            return true;
    return false;
}

static void pin_site(Plan *plan) {
    struct utsname system;
    AUTO_FREE char *policy = format_text("%016" PRIx64, plan->site->policy->digest);
    map_set(&plan->pins, "policy", policy);
    map_set(&plan->pins, "kernel", uname(&system) == 0 ? system.release : "");
    map_set(&plan->pins, "location", plan->site->policy->location);
    if (!uses_system(plan))
        return;
    Digest parts[] = {plan->system_layer, system_fingerprint()};
    plan_hold(plan, "system", digest_of(parts, sizeof parts).hex);
}

/* The pin lists the values that trials have. The plan's digest tells which trial has which. */
static void pin_limit(Plan *plan, const char *resource, const StringMap *values) {
    AUTO_JSON *sorted = map_to_json(values);
    AUTO_BUFFER list = {0};
    AUTO_FREE char *name = format_text("limit:%s", resource);
    JSON_EACH (value, sorted)
        buffer_printf(&list, "%s%s", list.length ? ", " : "", value->valuestring);
    if (list.length)
        plan_hold(plan, name, list.data);
}

static void add_limit(StringMap *values, Resource resource, uint64_t amount) {
    char order[24];
    snprintf(order, sizeof order, "%020" PRIu64, amount);
    if (!map_get(values, order))
        map_set(values, order, amount_format(resource, amount).text);
}

static void pin_limits(Plan *plan) {
    StringMap values[RESOURCE_COUNT + 1] = {0};
    for (size_t task = 0; task < plan->task_count; task++) {
        const Verifier *verifier = plan_verifier(plan, plan->tasks[task]);
        for (size_t i = 0; i < plan->experiment.treatment_count; i++) {
            const Treatment *treatment = &plan->experiment.treatments[i];
            if (!plan_footing(plan, task, treatment)->setting)
                continue;
            AUTO_ENVIRONMENT environment = plan_environment(plan, plan->tasks[task], treatment);
            for (Resource resource = MEMORY; resource < RESOURCE_COUNT; resource++)
                add_limit(&values[resource], resource, environment.limits.of[resource]);
            if (verifier)
                add_limit(&values[RESOURCE_COUNT], TIME,
                          plan_verify_time(plan, verifier, &environment));
        }
    }
    for (size_t i = 0; i < LENGTH(values); i++) {
        pin_limit(plan, i < RESOURCE_COUNT ? resource_names[i] : "verifier's time", &values[i]);
        map_free(&values[i]);
    }
}

bool plan_draw_id(Plan *plan, Error *error) {
    char noise[32];
    if (getrandom(noise, sizeof noise, 0) != sizeof noise)
        return fail_errno(error, "can't get random bytes");
    plan->id = digest_of(noise, sizeof noise);
    return true;
}

static bool make_layers(Plan *plan, Error *error) {
    AUTO(layers_free) Layers base = {0};
    if (!base_add_system(&plan->store, &base, error))
        return false;
    plan->system_layer = base.items->name;
    store_prefer_recipes(&plan->store, plan->recorded_recipes);
    return footings_make(plan, &base, error);
}

bool plan_pin(Plan *plan, Error *error) {
    if ((!*plan->id.hex && !plan_draw_id(plan, error)) || !plan_settle_access(plan, error) ||
        (!plan->store.path && !store_open(&plan->store, error)))
        return false;
    /* Also a plan that fails may have left a mirror or an image, which `rm` must find. */
    Error ignored;
    bool made = make_layers(plan, error);
    if (!store_add_experiment_root(&plan->store, plan->script.file, plan->experiment.name,
                                   made ? error : &ignored) ||
        !made)
        return false;
    pin_site(plan);
    pin_limits(plan);
    plan_hold(plan, "plan", plan_digest(plan).hex);
    plan_hold(plan, "start", plan_start_digest(plan).hex);
    return plan_check_drift(plan, error) && store_commit(&plan->store, error);
}

bool plan_keep(Plan *plan, const char *run_folder, Error *error) {
    return store_add_run_root(&plan->store, plan->id.hex, run_folder, plan->script.file,
                              plan->experiment.name, error) &&
           sources_save(&plan->sources, run_folder, error);
}
