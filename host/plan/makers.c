#include "plan/makers.h"

#include "rootfs/build_pause.h"
#include "site/load.h"
#include "store/gc_roots.h"
#include "store/text_layers.h"
#include "util/blocking.h"
#include "util/fiber.h"

/* What a start waits for when every child is at work. It is no piece's lane. */
#define ROOM ""

typedef struct {
    Child child;
    char *name, *lane; /* nullptr while it is free */
} Maker;

struct Makers {
    Maker *slots;
    size_t most, count;
    bool heeds_load;
    Load load;
    size_t extra; /* how many more may start beyond one for each CPU, until the next look */
    size_t start, start_count;
    char **awaited;  /* for each start, the lane at which it gave up */
    StringMap lanes; /* the set of those that are in use */
    StringMap tried; /* the set of "START NAME" for which a child was forked */
    Map failures;    /* an Error for each piece that could not be made */
};

Makers *makers_new(size_t start_count) {
    Makers *makers = allocate(1, sizeof *makers);
    makers->awaited = allocate(makers->start_count = start_count, sizeof *makers->awaited);
    return makers;
}

void makers_let_start(Makers *makers, uint64_t most, bool heeds_load) {
    makers->slots = allocate(makers->most = most, sizeof *makers->slots);
    makers->heeds_load = heeds_load;
    load_start(&makers->load);
}

static void release(Makers *makers, Maker *maker) {
    child_end(&maker->child);
    map_remove(&makers->lanes, maker->lane, strlen(maker->lane));
    free(maker->name);
    free(maker->lane);
    *maker = (Maker){};
    makers->count--;
    build_end();
}

void makers_free(Makers **pointer) {
    AUTO_FREE Makers *makers = *pointer;
    *pointer = nullptr;
    if (!makers)
        return;
    for (size_t i = 0; i < makers->most; i++)
        if (makers->slots[i].name)
            child_let_go(&makers->slots[i].child);
    for (size_t i = 0; i < makers->most; i++)
        if (makers->slots[i].name)
            release(makers, &makers->slots[i]);
    for (size_t i = 0; i < makers->start_count; i++)
        free(makers->awaited[i]);
    free(makers->awaited);
    free(makers->slots);
    map_free(&makers->lanes);
    map_free(&makers->tried);
    map_free(&makers->failures);
}

static bool has_room(const Makers *makers) {
    return makers->count < makers->most && !builds_are_paused() &&
           (!makers->heeds_load || makers->count < makers->load.cpus || makers->extra);
}

bool makers_take_turn(Makers *makers, size_t start) {
    const char *lane = makers->awaited[start];
    makers->start = start;
    return lane && *lane ? !map_get(&makers->lanes, lane) : !makers->most || has_room(makers);
}

void plan_describe_made(const Plan *plan, cJSON *made) {
    AUTO_STRINGS layers = {};
    store_list_used(&plan->store, &layers);
    json_set(made, "layers", json_new_strings(&layers));
    json_set(made, "cache", store_cache_entries(&plan->store));
    json_set(made, "notices", json_new_strings(&plan->notices));
}

/* Leases belong to an open file, so the child opens the store for itself. */
bool plan_fork(Plan *plan, Child *child, Error *error) {
    if (!store_commit(&plan->store, error) || !child_fork(child, error))
        return false;
    if (!child->pid && !store_open(&plan->store, error))
        _exit(1);
    return true;
}

/* Also work that fails may have left a mirror or an image, which `rm` must find. */
void plan_end_child(Plan *plan, const Child *self, cJSON *made, bool done, Error *error) {
    Store *store = &plan->store;
    Error *later = done ? error : IGNORED;
    bool kept = store_commit(store, later) &&
                store_add_experiment_root(store, plan->script.file, plan->name, later);
    plan_describe_made(plan, made);
    if (!done || !kept)
        json_set_error(made, error);
    child_finish(self, made);
    store_close(store);
    _exit(0);
}

[[noreturn]] static void make_in_child(Plan *plan, const Piece *piece, const Child *self) {
    cJSON *made = cJSON_CreateObject();
    Error error;
    plan->makers = nullptr;
    plan->noted_pins = cJSON_AddObjectToObject(made, "pins");
    strings_free(&plan->notices);
    store_prefer_cache_entries(&plan->store, plan->recorded_cache_entries);
    plan_end_child(plan, self, made, piece->make(plan, piece->context, &error), &error);
}

static bool give_up(Makers *makers, const char *lane, Error *error) {
    free(makers->awaited[makers->start]);
    makers->awaited[makers->start] = copy_text(lane);
    return fail_code(error, ERROR_LATER, "it is not made yet");
}

bool plan_lane_is_free(Plan *plan, const char *lane, Error *error) {
    return !plan->makers || !map_get(&plan->makers->lanes, lane) ||
           give_up(plan->makers, lane, error);
}

bool plan_make(Plan *plan, const Piece *piece, Error *error) {
    Makers *makers = plan->makers;
    if (!makers)
        return piece->make(plan, piece->context, error);
    const Error *failure = map_lookup(&makers->failures, piece->name, strlen(piece->name));
    if (failure) {
        *error = *failure;
        return false;
    }
    if (!plan_lane_is_free(plan, piece->lane, error))
        return false;
    /* Such as the same commit at a second path. This also ends what might go round in circles. */
    AUTO_FREE char *attempt = format_text("%zu %s", makers->start, piece->name);
    if (map_get(&makers->tried, attempt))
        return piece->make(plan, piece->context, error);
    if (!has_room(makers) || !build_begin())
        return give_up(makers, ROOM, error);
    Maker *maker = makers->slots;
    while (maker->name)
        maker++;
    if (!plan_fork(plan, &maker->child, error)) {
        build_end();
        return false;
    }
    if (!maker->child.pid)
        make_in_child(plan, piece, &maker->child);
    maker->name = copy_text(piece->name);
    maker->lane = copy_text(piece->lane);
    map_set(&makers->lanes, piece->lane, "");
    map_set(&makers->tried, attempt, "");
    makers->extra = less_by(makers->extra, ++makers->count > makers->load.cpus);
    return give_up(makers, piece->lane, error);
}

typedef struct {
    Store *store;
    const cJSON *made;
} Adoption;

/* The first use of a layer looks at each of its files. */
static bool lease_layers(void *context, Error *) {
    const Adoption *adoption = context;
    const cJSON *cache = json_get(adoption->made, "cache");
    Digest digest;
    JSON_EACH (layer, json_get(adoption->made, "layers"))
        if (digest_parse(layer->valuestring, &digest)) {
            store_forget_damage(adoption->store, &digest);
            store_has_layer(adoption->store, &digest);
        }
    store_prefer_cache_entries(adoption->store, cache);
    JSON_EACH (entry, cache)
        if (digest_parse(entry->string, &digest))
            store_cache_lookup(adoption->store, &digest, &(Digest){});
    return true;
}

/* Each process reads a tiny file for itself, and the file may be edited in between. All tasks must
 * get the version that this one has already given to some. */
static void adopt_pin(Plan *plan, const char *name, const char *value) {
    const char *own = map_get(&plan->pins, name);
    Digest layer;
    if (!own || !digest_parse(own, &layer) || !text_layer_is_kept(&plan->store, &layer))
        map_set(&plan->pins, name, value);
}

void plan_adopt(Plan *plan, const cJSON *made) {
    if (json_get(made, "layers"))
        blocking_run(lease_layers, &(Adoption){&plan->store, made}, IGNORED);
    JSON_EACH (pin, json_get(made, "pins"))
        adopt_pin(plan, pin->string, json_as_text(pin));
    JSON_EACH (notice, json_get(made, "notices"))
        if (!strings_contain(&plan->notices, notice->valuestring))
            strings_add(&plan->notices, notice->valuestring);
}

static cJSON *hear_from(Plan *plan, Maker *maker) {
    bool ended = false;
    cJSON *made = child_receive(&maker->child, &ended);
    Error error;
    if (!made && !ended)
        return nullptr;
    if (!made)
        error_set_code(&error, ERROR_MACHINE, "the process that was making it has ended");
    if (!made || json_get_error(made, &error))
        map_put(&plan->makers->failures, maker->name, strlen(maker->name), &error, sizeof error);
    plan_adopt(plan, made);
    cJSON_DeleteItemFromObjectCaseSensitive(made, "error");
    release(plan->makers, maker);
    return made;
}

cJSON *makers_collect(Plan *plan, bool waits) {
    Makers *makers = plan->makers;
    AUTO_FREE struct pollfd *news = allocate(makers->most, sizeof *news);
    for (size_t i = 0; i < makers->most; i++)
        news[i] =
            (struct pollfd){makers->slots[i].name ? makers->slots[i].child.news : -1, POLLIN, 0};
    bool is_held = makers->count < makers->most && !has_room(makers);
    poll(news, makers->most, !waits ? 0 : is_held ? LOAD_PAUSE : makers->count ? -1 : 0);
    if (load_look(&makers->load))
        makers->extra = load_is_light(&makers->load) ? makers->load.cpus : 0;
    for (size_t i = 0; i < makers->most; i++)
        if (news[i].revents)
            return hear_from(plan, &makers->slots[i]);
    return nullptr;
}
