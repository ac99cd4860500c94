/* Pinning a plan: its layers, and what it takes from this machine. */
#include "plan/inputs_version.h"
#include "plan/prepare.h"
#include "rootfs/inputs/system_base.h"
#include "rootfs/inputs/system_fingerprint.h"
#include "store/gc_roots.h"
#include "store/text_layers.h"
#include "util/log.h"

#include <inttypes.h>
#include <sys/random.h>
#include <sys/utsname.h>

/* With more text layers to save than this, a run does that beside its first trials. */
#define MANY_TEXTS 1000

const char *plan_find_pin(const Plan *plan, const char *name) {
    const char *value = map_get(&plan->pins, name);
    if (value && plan->noted_pins)
        json_set_text(plan->noted_pins, name, value);
    return value;
}

void plan_set_pin(Plan *plan, const char *name, const char *value) {
    map_set(&plan->pins, name, value);
    log_step("pinned %s: %.12s", name, value);
    if (plan->noted_pins)
        json_set_text(plan->noted_pins, name, value);
}

bool plan_note_fault(Plan *plan, size_t start, const char *message) {
    cJSON *fault = cJSON_CreateObject();
    json_set_number(fault, "start", (double)start);
    json_set_text(fault, "message", message);
    plan->faults++;
    AUTO_JSON *goes_on = plan_call(plan, "note_fault", fault, IGNORED);
    return cJSON_IsTrue(goes_on);
}

void plan_tell_notices(Plan *plan) {
    while (plan->notices_told < plan->notices.count)
        text_print(stderr, "trialbox: %s\n", plan->notices.items[plan->notices_told++]);
}

bool plan_tell_faults(const Plan *plan, bool fatal, Error *error) {
    AUTO_JSON *told =
        plan->faults ? plan_call(plan, "tell_faults", cJSON_CreateBool(fatal), error) : nullptr;
    return told || !plan->faults;
}

static void pin_system(Plan *plan) {
    if (!plan->layouts.uses_system || plan->has_pinned_system)
        return;
    plan->has_pinned_system = true;
    Digest parts[] = {plan->system_layer, system_fingerprint()};
    plan_set_pin(plan, "system", digest_of(parts, sizeof parts).hex);
}

static void pin_site(Plan *plan) {
    struct utsname system;
    AUTO_FREE char *policy = format_text("%016" PRIx64, plan->site->policy->digest);
    map_set(&plan->pins, "policy", policy);
    map_set(&plan->pins, "kernel", uname(&system) == 0 ? system.release : "");
    map_set(&plan->pins, "location", plan->site->policy->location);
    map_load(&plan->pins, json_get(plan->summary, "limit_pins"), "");
    pin_system(plan);
}

bool plan_draw_id(Plan *plan, Error *error) {
    char noise[32];
    if (getrandom(noise, sizeof noise, 0) != sizeof noise)
        return fail_errno(error, "can't get random bytes");
    plan->id = digest_of(noise, sizeof noise);
    return true;
}

static bool make_layers(Plan *plan, Error *error) {
    AUTO(layers_free) Layers system = {};
    AUTO_MAP recorded = {};
    map_load(&recorded, plan->recorded_pins, INPUTS_PIN);
    if (plan->recorded_pins && inputs_are_earlier(&recorded)
            ? !base_add_first_system(&plan->store, &system, error)
            : !base_add_system(&plan->store, &system, error))
        return false;
    plan->system_layer = system.items->name;
    store_prefer_cache_entries(&plan->store, plan->recorded_cache_entries);
    return plan_prepare(plan, &system, error);
}

bool plan_pin(Plan *plan, Error *error) {
    if ((!*plan->id.hex && !plan_draw_id(plan, error)) ||
        (!plan->store.path && !store_open(&plan->store, error)))
        return false;
    /* Also a plan that fails may have left a mirror or an image, which `rm` must find. */
    Error ignored;
    /* A cap on the store's size must refuse a run before it starts. */
    plan->delays_texts = plan->site->rule->store_size == UNLIMITED;
    bool made = make_layers(plan, error);
    if (!store_add_experiment_root(&plan->store, plan->script.file, plan->name,
                                   made ? error : &ignored) ||
        !made)
        return false;
    if (plan->builds_nothing) /* it becomes no run, so it needs no more pins */
        return store_commit(&plan->store, error);
    pin_site(plan);
    bool saves_later = plan->starts_early && text_layers_count_unsaved(&plan->store) > MANY_TEXTS;
    return plan_pin_digests(plan, error) && store_commit(&plan->store, error) &&
           (saves_later || text_layers_save(&plan->store, error));
}

bool plan_update_pins(Plan *plan, Error *error) {
    inputs_wait_until_past();
    pin_system(plan);
    return store_commit(&plan->store, error) &&
           (plan->preparation || plan_pin_digests(plan, error));
}

bool plan_pin_start(Plan *plan, size_t number, Error *error) {
    AUTO(layers_free) Layers system = {};
    if ((!plan->store.path && !store_open(&plan->store, error)) ||
        !base_add_system(&plan->store, &system, error))
        return false;
    plan->system_layer = system.items->name;
    return trial_layers_make_one(plan, &system, number, error) && store_commit(&plan->store, error);
}

bool plan_pin_digests(Plan *plan, Error *error) {
    AUTO_JSON *digests = plan_call(plan, "digests", nullptr, error);
    JSON_EACH (digest, digests)
        plan_set_pin(plan, digest->string, digest->valuestring);
    return digests;
}
