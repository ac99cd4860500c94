/* Leases, which keep gc from removing an entry that a live process uses.
 *
 * A lease starts as a read lock on the entry's byte of the file `holds`. The kernel keeps a file's
 * locks in a list, so many of them take quadratic time. Therefore each LOCKS_MAX of them are traded
 * for a lease list: a file among the runs' gc roots, and of their form, that counts for as long as
 * the byte of its own name is locked. */
#include "store/gc_roots.h"
#include "store/internal.h"
#include "util/fiber.h"
#include "util/files.h"

#include <sys/file.h>

#define OFFSET_DIGITS 15
#define TURN_PAUSE 20 /* milliseconds */
/* How a lease list's name ends. The rest is random, as all of a run's id is. */
#define LIST_SUFFIX "00000000000000000000000000000000"

static struct flock range_of(const Digest *name, short type) {
    char digits[OFFSET_DIGITS + 1] = "";
    memcpy(digits, name->hex, OFFSET_DIGITS);
    return (struct flock){.l_type = type, .l_start = strtoll(digits, nullptr, 16), .l_len = 1};
}

bool store_run_is_live(const Store *store, const Digest *id) {
    struct flock range = range_of(id, F_WRLCK);
    return fcntl(store->use->leases, F_OFD_GETLK, &range) < 0 || range.l_type != F_UNLCK;
}

bool store_lock(const Store *store, const Digest *name, short type) {
    struct flock range = range_of(name, type);
    while (fcntl(store->use->leases, type == F_RDLCK ? F_OFD_SETLKW : F_OFD_SETLK, &range) < 0)
        if (errno != EINTR)
            return false;
    return true;
}

Turn store_take_turn(const Store *store, const Digest *cache_key, uint64_t deadline) {
    while (!store_lock(store, cache_key, F_WRLCK) && errno == EAGAIN && clock_now() < deadline &&
           !fiber_cancelled())
        fiber_wait(clock_now() + TURN_PAUSE);
    return (Turn){store, *cache_key};
}

void turn_end(Turn *turn) {
    store_lock(turn->store, &turn->cache_key, F_UNLCK);
}

int store_lock_roots(const Store *store, const char *kind, int operation) {
    mkdirat(store->folder, kind, 0700);
    int folder = openat(store->folder, kind, FOLDER_FLAGS);
    while (folder >= 0 && flock(folder, operation) < 0)
        if (errno != EINTR)
            close_descriptor(&folder);
    return folder;
}

bool is_lease_list(const char *name) {
    return digest_parse(name, &(Digest){}) &&
           same_text(name + strlen(name) - strlen(LIST_SUFFIX), LIST_SUFFIX);
}

static Digest draw_list_name(void) {
    char noise[32];
    arc4random_buf(noise, sizeof noise);
    Digest name = digest_of(noise, sizeof noise);
    memcpy(name.hex + strlen(name.hex) - strlen(LIST_SUFFIX), LIST_SUFFIX, strlen(LIST_SUFFIX));
    return name;
}

/* A layer's lock also covers its damaged copies, so the list names those too. */
static void print_list(const Strings *entries, Buffer *text) {
    AUTO_JSON *list = cJSON_CreateObject();
    cJSON *names = json_new_strings(entries);
    for (size_t i = 0; i < entries->count; i++) {
        AUTO_FREE char *copies = path_join("damaged", path_name(entries->items[i]));
        cJSON_AddItemToArray(names, cJSON_CreateString(copies));
    }
    json_set(list, "entries", names);
    json_print(text, list);
}

/* It needs no flush, since it is of no use after a crash. */
static bool write_list(const Store *store, const Strings *entries) {
    AUTO_BUFFER text = {};
    print_list(entries, &text);
    Digest name = draw_list_name();
    AUTO_CLOSE int roots =
        store_lock(store, &name, F_RDLCK) ? store_lock_roots(store, RUN_ROOTS, LOCK_EX) : -1;
    AUTO_CLOSE int fd = openat(roots, name.hex, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd < 0 || !write_all(fd, text.data, text.length)) {
        unlinkat(roots, name.hex, 0);
        return false;
    }
    strings_add(&store->use->lease_lists, name.hex);
    return true;
}

/* If no list can be written, as on a full disk, the locks simply stay. */
static void trade_locks_for_list(const Store *store) {
    AUTO_STRINGS entries = store->use->locked;
    store->use->locked = (Strings){};
    if (!write_list(store, &entries))
        return;
    Digest name;
    for (size_t i = 0; i < entries.count; i++)
        if (digest_parse(path_name(entries.items[i]), &name))
            store_lock(store, &name, F_UNLCK);
}

void store_lease(const Store *store, const char *folder, const Digest *name) {
    AUTO_FREE char *entry = path_join(folder, name->hex);
    if (map_get(&store->use->entries, entry))
        return;
    store_lock(store, name, F_RDLCK);
    map_set(&store->use->entries, entry, "");
    /* Others keep their locks: gc may take a mirror that a root lists, and a remote run's byte also
     * says that the run is live. */
    if (is_one_of(folder, ARGV("layers", "proofs")))
        strings_add(&store->use->locked, entry);
    if (store->use->locked.count == LOCKS_MAX)
        trade_locks_for_list(store);
}

bool store_read_lease_lists(const Store *store, StringMap *leased, Error *error) {
    AUTO_STRINGS names = {};
    if (!store_list(store, RUN_ROOTS, &names, error))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        Digest name;
        if (!is_lease_list(names.items[i]) || !digest_parse(names.items[i], &name) ||
            strings_contain(&store->use->lease_lists, name.hex))
            continue;
        AUTO_FREE char *path = format_text("%s/" RUN_ROOTS "/%s", store->path, name.hex);
        if (!store_run_is_live(store, &name)) {
            unlink(path);
            continue;
        }
        AUTO_JSON *list = json_read_file(path, MIB, error);
        if (!list && access(path, F_OK) == 0)
            return false;
        root_add_entries(list, leased);
    }
    return true;
}

void store_end_leases(Store *store) {
    for (size_t i = 0; i < store->use->lease_lists.count; i++) {
        AUTO_FREE char *path = path_join(RUN_ROOTS, store->use->lease_lists.items[i]);
        unlinkat(store->folder, path, 0);
    }
    strings_free(&store->use->lease_lists);
    strings_free(&store->use->locked);
    close_descriptor(&store->use->leases);
}
