/* Checks of layers that run on a thread, beside the work that uses the layers. */
#include "store/internal.h"
#include "util/blocking.h"
#include "util/fiber.h"

#include <stdatomic.h>

#define LOOK_PAUSE 2 /* milliseconds */

/* Nobody waits for a thread when the Store is closed, so the last of them all frees this. */
struct Findings {
    atomic_size_t users; /* the Store, and each thread that is running */
    atomic_bool claimed; /* by the thread that writes `error` */
    atomic_bool failed;  /* `error` can be read */
    Error error;
};

typedef struct {
    struct Findings *findings;
    char *store_path;
    Strings layers;
} Checker;

struct Findings *findings_new(void) {
    struct Findings *findings = allocate(1, sizeof *findings);
    findings->users = 1;
    return findings;
}

void findings_release(struct Findings *findings) {
    if (!--findings->users)
        free(findings);
}

static bool check_one(const Store *store, const Digest *layer, Error *error) {
    AUTO_MANIFEST manifest = {};
    AUTO_FREE char *damage = store_check_layer(store, layer, &manifest);
    if (!damage)
        return true;
    if (*damage)
        store_mark_damaged(store, layer);
    return fail_code(error, ESTALE, "the layer %.12s in your store is damaged: %s", layer->hex,
                     *damage ? damage : "it is gone");
}

/* A Store is for one thread, so this opens another. The first one has the leases. */
static bool check_all(const Checker *checker, Error *error) {
    AUTO_STORE store = {};
    Digest layer;
    bool valid = store_open_path(checker->store_path, &store, error);
    for (size_t i = 0; valid && i < checker->layers.count; i++)
        valid = digest_parse(checker->layers.items[i], &layer) && check_one(&store, &layer, error);
    return valid;
}

static void *run_checker(void *argument) {
    AUTO_FREE Checker *checker = argument;
    struct Findings *findings = checker->findings;
    Error error;
    if (!check_all(checker, &error) && !atomic_exchange(&findings->claimed, true)) {
        findings->error = error;
        findings->failed = true;
    }
    free(checker->store_path);
    strings_free(&checker->layers);
    findings_release(findings);
    return nullptr;
}

void store_start_checks(const Store *store) {
    struct StoreUse *use = store->use;
    if (!use->unchecked.count)
        return;
    Checker *checker = allocate(1, sizeof *checker);
    *checker = (Checker){use->findings, copy_text(store->path), use->unchecked};
    use->unchecked = (Strings){};
    use->findings->users++;
    pthread_t thread;
    if (thread_start(&thread, run_checker, checker))
        pthread_detach(thread);
    else
        run_checker(checker);
}

bool store_valid_so_far(const Store *store, Error *error) {
    const struct Findings *findings = store->use->findings;
    if (!findings->failed)
        return true;
    *error = findings->error;
    return false;
}

bool store_await_checks(const Store *store, Error *error) {
    while (store->use->findings->users > 1) {
        if (fiber_cancelled())
            return fail_code(error, ECANCELED, "it was stopped");
        fiber_wait(clock_now() + LOOK_PAUSE);
    }
    return store_valid_so_far(store, error);
}

bool store_finish_checks(const Store *store, Error *error) {
    store_start_checks(store);
    return store_await_checks(store, error);
}
