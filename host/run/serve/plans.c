#include "run/serve/plans.h"

#include "plan/pin_rootfs.h"
#include "run/network.h"
#include "run/serve/server.h"
#include "util/blocking.h"

#define IDLE_PLANS_MAX 16
#define CHILDREN_MAX 16
/* For inputs that change each time that they have been pinned. */
#define TRIES_MAX 5

/* Something that is made once and then checked: the plan as it is loaded, or one of its starts. */
typedef struct {
    Lock lock;
    bool is_made;
    StringMap stamps;
    /* Both are on `ticks`, so that requests that have waited together share one check or failure.
     */
    uint64_t checked_at, failed_at;
    Error *failure;
} Part;

struct ServedPlan {
    TAILQ_ENTRY(ServedPlan) in_cache;
    Digest key;
    Plan plan;
    Run run;
    Part loaded;
    uint64_t loaded_at; /* on `ticks` */
    Map starts;         /* a Part for each number */
    Lock pinning;       /* over the plan's pins and its store */
    size_t users;
    bool is_stale; /* it has left the cache */
};

/* One request's use of a plan. */
typedef struct {
    ServedPlan *served;
    ClientRequest *request;
    const cJSON *key;
    uint64_t arrived;
    size_t start;
} PlanUse;

static TAILQ_HEAD(Cache, ServedPlan) cache = TAILQ_HEAD_INITIALIZER(cache); /* the latest first */
static uint64_t ticks;
static cJSON *service_users, *dirty_services; /* all plans take turns at a live service */
static struct {
    Queue queue;
    size_t count;
    bool full;
} children;

static void part_free(Part *part) {
    map_free(&part->stamps);
    free(part->failure);
}

static void plan_free(ServedPlan *served) {
    for (size_t i = 0; i < served->starts.count; i++)
        part_free(served->starts.entries[i].value);
    map_free(&served->starts);
    part_free(&served->loaded);
    served->run.service_users = served->run.dirty_services = nullptr;
    run_free(&served->run);
    plan_close(&served->plan);
    free(served);
}

static void retire(ServedPlan *served) {
    if (!served->is_stale)
        TAILQ_REMOVE(&cache, served, in_cache);
    served->is_stale = true;
}

static void keep_at_most(size_t most) {
    size_t idle = 0;
    for (ServedPlan *served = TAILQ_FIRST(&cache), *next; served; served = next) {
        next = TAILQ_NEXT(served, in_cache);
        if (!served->users && ++idle > most) {
            retire(served);
            plan_free(served);
        }
    }
}

ServedPlan *plans_hold(ServedPlan *served) {
    served->users++;
    return served;
}

void plans_release(ServedPlan **pointer) {
    ServedPlan *served = *pointer;
    *pointer = nullptr;
    if (!served || --served->users)
        return;
    if (served->is_stale)
        plan_free(served);
    else
        keep_at_most(IDLE_PLANS_MAX);
}

Run *plans_run(ServedPlan *served) {
    return &served->run;
}

bool plans_check_layers(ServedPlan *served, bool wait, Error *error) {
    const Store *store = &served->plan.store;
    return !store->path ||
           (wait ? store_await_checks(store, error) : store_valid_so_far(store, error));
}

void plans_close(void) {
    keep_at_most(0);
    json_free(&service_users);
    json_free(&dirty_services);
}

static ServedPlan *look_up(const cJSON *key) {
    AUTO_BUFFER text = {};
    json_print(&text, key);
    Digest digest = digest_of(text.data, text.length);
    ServedPlan *served = TAILQ_FIRST(&cache);
    while (served && !same_text(served->key.hex, digest.hex))
        served = TAILQ_NEXT(served, in_cache);
    if (served)
        TAILQ_REMOVE(&cache, served, in_cache);
    else
        (served = allocate(1, sizeof *served))->key = digest;
    TAILQ_INSERT_HEAD(&cache, served, in_cache);
    return plans_hold(served);
}

static bool add_stamps(void *context, Error *) {
    ServedPlan *served = context;
    const StringMap *pins = &served->plan.pins;
    for (size_t i = 0; i < pins->count; i++)
        if (starts_with(map_key(pins, i), "source:"))
            stamps_add(&served->loaded.stamps, map_key(pins, i) + strlen("source:"));
    JSON_EACH (secret, json_get(served->plan.summary, "secrets"))
        if (json_get(secret, "file"))
            stamps_add(&served->loaded.stamps, json_text(secret, "file", ""));
    return true;
}

static bool load(const PlanUse *use, Part *part, Error *error) {
    ServedPlan *served = use->served;
    const char *file = json_text(use->key, "experiment", nullptr);
    if (!service_users) {
        service_users = cJSON_CreateObject();
        dirty_services = cJSON_CreateObject();
    }
    served->run = (Run){
        .plan = &served->plan, .service_users = service_users, .dirty_services = dirty_services};
    served->plan.must_build = true;
    served->loaded_at = ++ticks;
    if (file)
        stamps_add(&part->stamps, file);
    /* Others may be waiting for this plan, so only the server's end cancels it. */
    CancelToken *token = fiber_set_token(&server_token);
    bool loaded = plan_load_served(&served->plan, use->key, error) &&
                  run_prepare(&served->run, error) && blocking_run(add_stamps, served, error);
    fiber_set_token(token);
    if (loaded) /* a server may hold hundreds of plans */
        lua_gc(served->plan.script.lua, LUA_GCCOLLECT);
    else
        retire(served);
    return loaded;
}

static cJSON *ask_child(Child *child, ClientRequest *request, Error *error) {
    if (!queue_wait(&children.queue, &children.full, error))
        return nullptr;
    children.full = ++children.count == CHILDREN_MAX;
    cJSON *answer = pin_in_child(child, request, error);
    children.count--;
    children.full = false;
    queue_wake(&children.queue);
    return answer;
}

typedef struct {
    Store *store;
    Strings layers;
} Leasing;

/* The first use of a layer looks at each of its files. For a large one, that goes on beside the
 * sandbox. */
static bool lease_layers(void *context, Error *) {
    Leasing *leasing = context;
    leasing->store->defers = DEFERS_LARGE;
    store_has_layers(leasing->store, &leasing->layers);
    return true;
}

static bool has_read_other_sources(const Plan *plan, const cJSON *pins) {
    JSON_EACH (pin, pins) {
        const char *own = map_get(&plan->pins, pin->string);
        if (starts_with(pin->string, "source:") && own && !same_text(own, json_as_text(pin)))
            return true;
    }
    return false;
}

static bool pin(const PlanUse *use, Part *part, Error *error) {
    ServedPlan *served = use->served;
    Plan *plan = &served->plan;
    AUTO(child_end) Child child = {};
    AUTO_JSON *answer = ask_child(&child, use->request, error);
    if (answer && has_read_other_sources(plan, json_get(answer, "pins"))) {
        retire(served);
        return fail_code(error, ESTALE, "the experiment's files keep changing");
    }
    if (!answer && error->code == ESTALE)
        retire(served);
    if (!answer || (!plan->store.path && !store_open(&plan->store, error)) ||
        !lock_take(&served->pinning, error))
        return false;
    Leasing leasing = {&plan->store, json_strings(json_get(answer, "layers"))};
    map_load(&plan->pins, json_get(answer, "pins"), "");
    map_load(&part->stamps, json_get(answer, "stamps"), "");
    bool pinned =
        blocking_run(lease_layers, &leasing, error) && plan_pin_start(plan, use->start, error);
    store_start_checks(&plan->store);
    strings_free(&leasing.layers);
    lock_release(&served->pinning);
    return pinned;
}

static bool check_stamps(void *stamps, Error *error) {
    return stamps_hold(stamps) || fail_code(error, ESTALE, "its inputs keep changing");
}

/* ESTALE if the plan must be loaded anew. */
static bool make_or_check(const PlanUse *use, Part *part,
                          bool (*make)(const PlanUse *, Part *, Error *), Error *error) {
    if (!lock_take(&part->lock, error))
        return false;
    uint64_t began = ++ticks;
    bool done = true;
    if (part->failure && part->failed_at > use->arrived) {
        *error = *part->failure;
        done = false;
    } else if (part->checked_at > use->arrived) {
        done = true;
    } else if (use->served->is_stale) {
        done = fail_code(error, ESTALE, "its inputs keep changing");
    } else if (!part->is_made) {
        done = part->is_made = make(use, part, error);
    } else if (part->stamps.count && !(done = blocking_run(check_stamps, &part->stamps, error))) {
        retire(use->served);
    }
    if (done) {
        part->checked_at = part->checked_at > use->arrived ? part->checked_at : began;
    } else if (!fiber_cancelled()) {
        *(part->failure = reallocate(part->failure, sizeof *error)) = *error;
        part->failed_at = part->failed_at > use->arrived ? part->failed_at : ++ticks;
    }
    lock_release(&part->lock);
    return done;
}

static bool prepare(PlanUse *use, PlannedTrial *trial, Error *error) {
    ServedPlan *served = use->served;
    if (!make_or_check(use, &served->loaded, load, error))
        return false;
    if (!plans_check_layers(served, false, error)) {
        retire(served);
        return false;
    }
    AUTO_JSON *found = trial ? plan_find_served(&served->plan, use->request->line, error) : nullptr;
    /* No stamp covers the tasks that a folder has gained. */
    if (!found && served->loaded_at < use->arrived && json_get(use->key, "experiment")) {
        retire(served);
        return fail_code(error, ESTALE, "its inputs keep changing");
    }
    if (!found)
        return !trial;
    *trial = (PlannedTrial){.task = json_count(found, "task"), .arm = json_count(found, "arm")};
    use->start = json_count(found, "start");
    Part *part = map_lookup(&served->starts, &use->start, sizeof use->start);
    if (!part)
        part = map_put(&served->starts, &use->start, sizeof use->start, &(Part){}, sizeof *part);
    return make_or_check(use, part, pin, error);
}

/* A description's keys are those of the one task that serve.lua makes of it. */
static void name_own_keys(Error *error) {
    for (const char *const *noise = ARGV("start: ", "tasks[1].", "tasks[1]: "); *noise; noise++)
        if (starts_with(error->text, *noise))
            memmove(error->text, error->text + strlen(*noise),
                    strlen(error->text + strlen(*noise)) + 1);
}

ServedPlan *plans_obtain(ClientRequest *request, PlannedTrial *trial, Error *error) {
    AUTO_JSON *key = plan_key_of(request->line);
    PlanUse use = {.request = request, .key = key, .arrived = ++ticks};
    for (int tries = 0; !tries || (error->code == ESTALE && tries < TRIES_MAX); tries++) {
        use.served = look_up(key);
        if (prepare(&use, trial, error))
            return use.served;
        plans_release(&use.served);
    }
    if (!json_get(key, "experiment"))
        name_own_keys(error);
    if (error->code != ERROR_BUILD)
        error->code = error->code == ERROR_MACHINE || error->code == ENOSPC || error->code == ESTALE
                          ? 0
                          : ERROR_BAD_SPEC;
    return nullptr;
}
