/* `trialbox gc`: applies the retention and size limits to a store, and clears a departed user's. */
#include "cli/command.h"
#include "run/delete/deletion.h"
#include "site/accounts.h"
#include "site/policy_file.h"
#include "site/store_size.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/process.h"

#include <grp.h>
#include <sys/prctl.h>

/* A user can stop a process that runs as them, and must not hold up root for good. */
#define USER_TIMEOUT HOUR

typedef struct {
    const Policy *policy;
    uint64_t retention, size_max;
    bool dry_run, verify, clear, for_another;
} GcOptions;

static bool read_options(const Arguments *arguments, GcOptions *options, Error *error) {
    const char *age = option_text(arguments, "older-than", nullptr);
    const char *size = option_text(arguments, "max-size", nullptr);
    options->retention = options->size_max = UNLIMITED;
    options->dry_run = option_given(arguments, "dry-run");
    options->verify = option_given(arguments, "verify");
    options->clear = option_given(arguments, "clear");
    if (age && !amount_parse(TIME, age, &options->retention, error))
        return fail_within(error, "--older-than");
    if (size && !amount_parse(DISK, size, &options->size_max, error))
        return fail_within(error, "--max-size");
    options->retention = smaller(options->retention, options->policy->retention);
    if (options->clear && (age || size || options->verify || option_given(arguments, "all-users")))
        return fail(error, "--clear goes only with --user and --dry-run");
    return true;
}

static uint64_t size_cap(const GcOptions *options) {
    AUTO(identity_free) Identity caller = identity_of_caller();
    Site site;
    return site_for(options->policy, &caller, &site, IGNORED)
               ? smaller(options->size_max, site.rule->store_size)
               : options->size_max;
}

static uint64_t size_left(const Deletion *deletion) {
    uint64_t size = store_size_of(deletion->store.path);
    return size - (deletion->gc.dry_run ? smaller(size, deletion->gc.bytes) : 0);
}

/* If the store is still over its cap, the mirrors of kept runs go too. All else is needed. */
static bool collect_store(Deletion *deletion, uint64_t cap, Error *error) {
    Gc *gc = &deletion->gc;
    if (!gc_add_everything(gc, error) || !gc_finish(gc, error))
        return false;
    if (cap == UNLIMITED || size_left(deletion) <= cap)
        return true;
    gc->remove_mirrors = true;
    gc->in_use = 0;
    if (gc->dry_run)
        gc->bytes = gc->removed = 0;
    return gc_add_everything(gc, error) && gc_finish(gc, error);
}

static bool verify(Store *store, Error *error) {
    size_t count = 0, damaged = 0;
    if (!store_verify(store, &count, &damaged, error))
        return false;
    printf("read %zu layers; %zu are damaged\n", count, damaged);
    return !damaged ||
           fail(error, "a run that needs a damaged layer makes it anew, or stops if it can't");
}

static int collect(const GcOptions *options, const char *store, Error *error) {
    AUTO_DELETION deletion = {.local_only = options->for_another};
    uint64_t cap = size_cap(options);
    if (!deletion_open(&deletion, store, options->dry_run, error) ||
        !deletion_add_expired(&deletion, options->retention, error) ||
        !collect_store(&deletion, cap, error) || !deletion_finish(&deletion, error) ||
        (options->verify && !verify(&deletion.store, error)))
        return -1;
    uint64_t size = cap == UNLIMITED ? 0 : size_left(&deletion);
    if (size <= cap)
        return deletion.error_count > 0;
    return fail_as(
        -1, error,
        "the store takes %s, which is over the limit of %s, and kept runs, images or live "
        "commands need all of it; make room with `trialbox rm` or `trialbox image remove`",
        format_size(size).text, format_size(cap).text);
}

static int clean_own(const GcOptions *options, Error *error) {
    AUTO_FREE char *store = store_path_of(options->policy, getuid());
    if (access(store, F_OK) < 0 && errno == ENOENT) {
        puts("there is no store");
        return 0;
    }
    if (!options->clear)
        return collect(options, store, error);
    uint64_t size = store_size_of(store);
    if (!options->dry_run && !store_erase(store, error))
        return -1;
    text_print(stdout, "%s %s, %s\n", options->dry_run ? "would clear" : "cleared", store,
               format_size(size).text);
    return 0;
}

/* Drops to the user's ids for good. The user can't then trace the process, nor reach root's
 * terminal through it. */
static bool become(uid_t uid, gid_t store_group, Error *error) {
    AUTO(identity_free) Identity user = identity_of_user(uid);
    gid_t gid = user.gid == (gid_t)-1 ? store_group : user.gid;
    return (setsid() >= 0 && chdir("/") == 0 && clearenv() == 0 &&
            setgroups(user.group_count, user.groups) == 0 && setresgid(gid, gid, gid) == 0 &&
            setresuid(uid, uid, uid) == 0 && prctl(PR_SET_DUMPABLE, 0) == 0 &&
            (!uid || setuid(0) < 0)) ||
           fail_errno(error, "can't take the user's ids");
}

/* A user can put anything in their store and its gc roots, so root works there only as that user.
 */
static int clean_as(GcOptions *options, uid_t uid, Error *error) {
    AUTO_FREE char *store = store_path_of(options->policy, uid);
    struct stat status;
    if (lstat(store, &status) < 0 || !S_ISDIR(status.st_mode) || status.st_uid != uid)
        return fail_as(-1, error, "%s has no store at %s", user_name(uid).text, store);
    options->for_another = true;
    fflush(stdout);
    pid_t child = fork();
    if (child == 0) {
        int result = become(uid, status.st_gid, error) ? clean_own(options, error) : -1;
        fflush(stdout);
        if (result < 0)
            text_print(stderr, "trialbox: %s\n", error->text);
        _exit(result != 0);
    }
    if (child > 0 && process_wait(child, clock_now() + USER_TIMEOUT) != 0)
        return 1;
    if (child > 0 && (!options->clear || options->dry_run || rmdir(store) == 0))
        return 0;
    return fail_errno_as(-1, error, "%s", store);
}

static int clean_all(GcOptions *options, Error *error) {
    AUTO_CLOSE int stores = open(options->policy->store, FOLDER_FLAGS);
    AUTO_STRINGS names = {};
    int status = 0;
    if (stores < 0 ? errno != ENOENT && !fail_errno(error, "%s", options->policy->store)
                   : !folder_list(stores, &names, error))
        return -1;
    for (size_t i = 0; i < names.count; i++) {
        uint64_t uid;
        if (!parse_count(names.items[i], &uid) || uid >= UINT32_MAX)
            continue;
        text_print(stdout, "%s:\n", user_name((uid_t)uid).text);
        int result = clean_as(options, (uid_t)uid, error);
        if (result < 0)
            text_print(stderr, "trialbox: %s\n", error->text);
        status |= result != 0;
    }
    return status;
}

int cli_gc(const Arguments *arguments, Error *error) {
    const char *user = option_text(arguments, "user", nullptr);
    bool all = option_given(arguments, "all-users");
    AUTO_POLICY_FILE file = {};
    GcOptions options = {.policy = &file.policy};
    uid_t uid = getuid();
    if (!policy_file_read(POLICY_PATH, &file, error) || !read_options(arguments, &options, error) ||
        (user && !user_parse(user, &uid, error)))
        return -1;
    if ((all && user) || (getuid() && (all || uid != getuid())))
        return fail_as(-1, error,
                       all && user ? "give --user or --all-users, not both"
                                   : "only root can clean another user's store");
    return all               ? clean_all(&options, error)
           : uid == getuid() ? clean_own(&options, error)
                             : clean_as(&options, uid, error);
}
