/* A pack, as anyone could send it, read as `rerun` does up to its Lua. Nothing may land outside the
 * store, and a layer that is taken in must be valid, and have no set-id bit. */
#include "run/pack/pack.h"
#include "jail.h"
#include "results/run_folder.h"
#include "run/lock.h"
#include "run/reopen.h"
#include "store/gc.h"
#include "store/staging.h"
#include "store/transfer.h"
#include "util/files.h"

/* In place of the site's cap, as the jail has no policy. */
bool __wrap_store_size_check(const char *path, Error *error);  /* NOLINT */
bool __wrap_store_size_check(const char *path, Error *error) { /* NOLINT */
    (void)path, (void)error;
    return true;
}

/* In place of the Lua that words the drift: a line for each pin that has changed. */
cJSON *name_pins(const Plan *, const char *, cJSON *given, Error *) __asm__("__wrap_plan_call");

cJSON *name_pins(const Plan *, const char *, cJSON *given, Error *) {
    cJSON *lines = cJSON_CreateArray();
    JSON_EACH (pin, json_get(given, "pins"))
        json_append_once(lines, json_text(pin, "name", ""));
    cJSON_Delete(given);
    return lines;
}

static bool check_mode(WalkEntry *visit, void *unused, Error *error) {
    (void)unused, (void)error;
    REQUIRE(!(visit->status.st_mode & (S_ISUID | S_ISGID)));
    return true;
}

/* Compares the lock's pins with themselves, and then with pins that have all moved. */
static void use_lock(cJSON *recorded) {
    Error error;
    AUTO_STRINGS layers = {};
    AUTO_PLAN plan = {};
    if (!lock_layers(recorded, &layers, &error))
        return;
    for (size_t i = 0; i < layers.count; i++)
        REQUIRE(strspn(layers.items[i], "0123456789abcdef") == 64 && !layers.items[i][64]);
    map_load(&plan.pins, json_get(recorded, "pins"), "");
    plan.recorded_pins = map_to_json(&plan.pins);
    drift_find_in_pins(&plan, HELD_ALL);
    REQUIRE(!plan.drift.count);
    JSON_EACH (pin, plan.recorded_pins)
        map_set(&plan.pins, pin->string, same_text(pin->valuestring, "new") ? "newer" : "new");
    drift_find_in_pins(&plan, HELD_ALL);
    REQUIRE(plan.drift.count == plan.pins.count);
}

/* No change gets past a part's digest, so the first byte may say that the rest is only a plan, or
 * only the layers. */
static void take_in(const uint8_t *data, size_t size) {
    Error error;
    AUTO_STORE store = {};
    AUTO_STAGING folder = {};
    AUTO_JSON *recorded = nullptr;
    AUTO_FCLOSE FILE *in = fmemopen((void *)(data + 1), size - 1, "r");
    REQUIRE(store_open_path("/in", &store, &error) && staging_start(&store, &folder, &error));
    if (*data == 'P') {
        REQUIRE(file_replace("/in/run.json", data + 1, size - 1, &error));
        recorded = run_folder_read_plan("/in", &error);
    } else if (*data == 'L' || (recorded = pack_read_head(in, folder.path, &error))) {
        layers_import(&store, in, &error);
    }
    if (recorded)
        use_lock(recorded);
}

static void check_store(void) {
    Error error;
    AUTO_STORE store = {};
    size_t count = 0, damaged = 0;
    REQUIRE(store_open_path("/in", &store, &error));
    REQUIRE(store_verify(&store, &count, &damaged, &error) && !damaged);
    REQUIRE(tree_walk(AT_FDCWD, "/in/layers", "", check_mode, nullptr, &error));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    if (size < 2)
        return 0;
    jail_visit();
    take_in(data, size);
    check_store();
    jail_leave();
    return 0;
}
