/* The times of inputs. Programs such as make take a file for unchanged unless it is newer than what
 * was built from it, so each input is dated a second after all that lies beneath it. Whole seconds
 * are all that git and Python compare. */
#include "rootfs/internal.h"
#include "util/fiber.h"

#include <time.h>

/* A file that is dated further ahead than this can't be outdone, and is passed over. */
#define SECONDS_AHEAD_MAX 60

static Map newest_times;    /* of the layers that have been looked at, by name */
static time_t latest_given; /* to any input */

static bool read_newest(const Store *store, const Digest *layer, time_t *newest, Error *error) {
    time_t limit = time(nullptr) + SECONDS_AHEAD_MAX;
    *newest = manifest_peek_newest_time(store->folder, layer);
    /* A parent's newest file may have been replaced, so only the whole list tells if it counts. */
    Digest parent;
    time_t inherited = layer_parent(store->folder, layer, &parent)
                           ? manifest_peek_newest_time(store->folder, &parent)
                           : *newest;
    if (inherited && inherited <= *newest && *newest <= limit)
        return true;
    AUTO_MANIFEST manifest = {};
    if (!layer_list(store, layer, &manifest, error))
        return false;
    *newest = manifest_newest_time(&manifest, limit);
    return true;
}

static bool find_newest(const Store *store, const char *name, time_t *newest, Error *error) {
    const time_t *known = map_lookup(&newest_times, name, strlen(name));
    if (known) {
        *newest = *known;
        return true;
    }
    Digest layer;
    digest_parse(name, &layer);
    if (!read_newest(store, &layer, newest, error))
        return false;
    map_put(&newest_times, name, strlen(name), newest, sizeof *newest);
    return true;
}

bool rootfs_date_input(const Rootfs *rootfs, time_t *date, Error *error) {
    time_t beneath = rootfs->input_time;
    for (size_t i = 0; i < rootfs->built_layers.count; i++) {
        time_t newest;
        if (!find_newest(rootfs->store, rootfs->built_layers.items[i], &newest, error))
            return false;
        beneath = newest > beneath ? newest : beneath;
    }
    *date = beneath < *date ? *date : beneath + 1;
    latest_given = *date > latest_given ? *date : latest_given;
    return true;
}

/* Files get their times from the coarse clock. */
void inputs_wait_until_past(void) {
    struct timespec now;
    while (clock_gettime(CLOCK_REALTIME_COARSE, &now) == 0 && now.tv_sec <= latest_given)
        fiber_wait(clock_now() + 10);
}
