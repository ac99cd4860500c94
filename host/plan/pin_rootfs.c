#include "plan/pin_rootfs.h"

#include "rootfs/inputs/repo.h"
#include "rootfs/inputs/system_fingerprint.h"
#include "util/files.h"

/* By its paths as they are written, which are the same wherever the run is opened again. */
static char *name_image(const ImageSource *source) {
    if (source->kind == FROM_NAME)
        return format_text("image:%s", source->what);
    Hasher hasher;
    hasher_start(&hasher);
    hasher_add_number(&hasher, source->kind);
    hasher_add_text(&hasher, source->context ? source->context : "");
    hasher_add_text(&hasher, source->target ? source->target : "");
    hasher_add_strings(&hasher, &source->args);
    hasher_add_strings(&hasher, &source->swaps);
    return format_text("image:%s #%.16s", source->what, hasher_finish(&hasher).hex);
}

/* `paths` comes to own the result's. */
static ImageSource locate_source(const Plan *plan, const Base *base, Strings *paths) {
    ImageSource source = base->source;
    bool is_path = source.kind == FROM_DOCKERFILE || source.kind == FROM_ARCHIVE;
    const char **const fields[] = {&source.what, &source.context};
    for (size_t i = 0; is_path && i < LENGTH(fields) && *fields[i]; i++) {
        strings_take(paths, path_join(plan->script.folder, *fields[i]));
        *fields[i] = paths->items[i];
    }
    return source;
}

static bool find_pinned(const Plan *plan, const char *name, Digest *layer) {
    const char *pinned = map_get(&plan->pins, name);
    return pinned && digest_parse(pinned, layer) && store_has_layer(&plan->store, layer);
}

static bool fail_lost(const Plan *plan, const char *name, const char *what, Error *error) {
    return map_get(&plan->pins, name) &&
           fail_within(error, "your store has no sound copy of %s, and it can't be made again",
                       what);
}

bool grounding_survey(Plan *plan, const Base *base, Error *error) {
    if (!base || !base->source.what)
        return true;
    AUTO_FREE char *name = name_image(&base->source);
    AUTO_STRINGS paths = {0};
    ImageSource source = locate_source(plan, base, &paths);
    Outlook *outlook = &plan->outlook;
    ImageEstimate estimate;
    if (map_get(&outlook->seen, name) || find_pinned(plan, name, &(Digest){0}))
        return true;
    if (!image_estimate(&plan->store, &source, &estimate, error)) {
        fail_lost(plan, name, "this image", error);
        return fail_at(&plan->script, &base->place, error);
    }
    map_set(&outlook->seen, name, estimate.ready ? "" : "to make");
    outlook->images += !estimate.ready;
    outlook->bytes += estimate.bytes;
    outlook->partial |= estimate.partial;
    return true;
}

/* Leaves the image empty if it would have to be made, and may not be. */
static bool pin_image(Plan *plan, const Base *base, Image *image, Error *error) {
    AUTO_FREE char *name = name_image(&base->source);
    AUTO_STRINGS paths = {0};
    ImageSource source = locate_source(plan, base, &paths);
    const char *to_make = map_get(&plan->outlook.seen, name);
    Digest layer;
    if (find_pinned(plan, name, &layer))
        return image_open_layer(&plan->store, &layer, image, error);
    if (to_make && *to_make && plan->builds_nothing)
        return true;
    if (to_make && *to_make)
        text_print(stderr, "trialbox: making the image of %s\n", base->source.what);
    if (!image_obtain(&plan->store, &source, image, error))
        return fail_lost(plan, name, "this image", error);
    map_set(&plan->pins, name, image->layer.hex);
    return true;
}

/* Where it is, is pinned too: another account has another home. */
static bool pin_prefix(Plan *plan, const char *written, bool conda, Rootfs *rootfs, Error *error) {
    AUTO_FREE char *name = format_text("prefix:%s", written);
    AUTO_FREE char *where = format_text("prefix:%s is at", written);
    if (!map_get(&plan->pins, where)) {
        AUTO_FREE char *path = python_env_find(plan->script.folder, written, conda, error);
        if (!path)
            return false;
        map_set(&plan->pins, where, path);
    }
    const char *path = map_get(&plan->pins, where);
    bool mounted = !rootfs->on_image && path_within(path, "/usr");
    Digest layer;
    if (!mounted && !find_pinned(plan, name, &layer)) {
        /* A lock may come from a stranger, and must not choose which of our folders is read. */
        AUTO_FREE char *own = python_env_find(plan->script.folder, written, conda, error);
        if (!own || (!same_text(own, path) && !fail(error, "it was at %s", path)) ||
            !python_env_snapshot(&plan->store, own, &layer, error))
            return fail_lost(plan, name, "it", error);
        map_set(&plan->pins, name, layer.hex);
    }
    return rootfs_add_python_env(rootfs, path, conda, mounted ? NULL : &layer, error);
}

static bool pin_prefixes(Plan *plan, const Environment *environment, Rootfs *rootfs, Error *error) {
    if (environment->conda && !pin_prefix(plan, environment->conda, true, rootfs, error))
        return fail_within(error, "conda");
    return !environment->venv || pin_prefix(plan, environment->venv, false, rootfs, error) ||
           fail_within(error, "venv");
}

bool grounding_start(Plan *plan, const Environment *environment, const Layers *system,
                     const Place *place, Rootfs *rootfs, Error *error) {
    static const Base plain = {0};
    const Base *base = environment->base ? environment->base : &plain;
    AUTO_IMAGE image = {0};
    RootfsOptions options = {.user = environment->root == YES ? "root" : environment->user,
                             .avoid_root = environment->root == NO,
                             .default_user = base->default_user,
                             .workdir = environment->workdir,
                             .default_workdir = base->default_workdir,
                             .shared = &environment->shared,
                             .keeps_history = base->keeps_history};
    if (base->source.what && !pin_image(plan, base, &image, error))
        return fail_at(&plan->script, &base->place, error);
    return (rootfs_start(rootfs, &plan->store, system, base->source.what ? &image : NULL, &options,
                         error) &&
            pin_prefixes(plan, environment, rootfs, error)) ||
           fail_at(&plan->script, place, error);
}

/* A setup as it is about to run. */
typedef struct {
    const Setup *setup;
    const Environment *environment;
    Rootfs *rootfs;
    Account account;
    Strings variables;
} Work;

static void work_free(Work *work) {
    strings_free(&work->variables);
}

/* Without the system base, which each machine makes for itself. */
static Digest digest_work(const Work *work) {
    const Rootfs *rootfs = work->rootfs;
    Hasher hasher;
    hasher_start(&hasher);
    for (size_t i = !rootfs->on_image; i < rootfs->layers.count; i++) {
        hasher_add_number(&hasher, rootfs->layers.items[i].kind);
        hasher_add_text(&hasher, rootfs->layers.items[i].identity.hex);
    }
    if (rootfs->unbuilt && work->environment->base && work->environment->base->source.what) {
        AUTO_FREE char *image = name_image(&work->environment->base->source);
        hasher_add_text(&hasher, image);
    }
    hasher_add_text(&hasher, rootfs->cwd);
    hasher_add(&hasher, &rootfs->user.ids, sizeof(Ids));
    hasher_add(&hasher, &work->account.ids, sizeof(Ids));
    hasher_add_strings(&hasher, &work->variables);
    hasher_add_strings(&hasher, &work->setup->allow);
    for (size_t i = 0; i < work->setup->command_count; i++)
        hasher_add_strings(&hasher, &work->setup->commands[i]);
    return hasher_finish(&hasher);
}

/* The store's copy serves a new run only while all that the commands could read is the same. */
static Digest recipe_of(const Plan *plan, const Work *work, const Digest *digest) {
    static Digest software;
    const Strings *shared = &work->environment->shared;
    Hasher hasher;
    hasher_start(&hasher);
    hasher_add_text(&hasher, "setup " ROOTFS_VERSION);
    hasher_add_text(&hasher, digest->hex);
    if (!work->rootfs->on_image) {
        software = *software.hex ? software : system_fingerprint();
        hasher_add_text(&hasher, software.hex);
        hasher_add_text(&hasher, plan->system_layer.hex);
    }
    for (size_t i = 0; i < shared->count; i++) {
        AUTO_FREE char *name = format_text("shared:%s", shared->items[i]);
        hasher_add_text(&hasher, map_get(&plan->pins, name));
    }
    return hasher_finish(&hasher);
}

static bool run_work(const Work *work, const Digest *recipe, Digest *outcome, Error *error) {
    const Setup *setup = work->setup;
    const Ids *ids = &work->account.ids;
    Rootfs *rootfs = work->rootfs;
    if (!rootfs_finish(rootfs,
                       rootfs_is_user(rootfs, &work->account)
                           ? NULL
                           : "it runs as another user than the agent (see its `user`)",
                       false, error))
        return false;
    ImageUser user = {.uid = ids->uid, .gid = ids->gid, .group_count = ids->group_count};
    memcpy(user.groups, ids->groups, sizeof user.groups);
    AUTO_FREE BuildCommand *commands = allocate(setup->command_count, sizeof *commands);
    for (size_t i = 0; i < setup->command_count; i++)
        commands[i] = (BuildCommand){.argv = &setup->commands[i],
                                     .variables = &work->variables,
                                     .folder = rootfs->cwd,
                                     .user = &user};
    Builder builder = {.allow = &setup->allow,
                       .limits = setup->limits,
                       .commands = commands,
                       .command_count = setup->command_count};
    SandboxSpec spec = {.shared = &work->environment->shared};
    rootfs_fill_spec(rootfs, &spec);
    return setup_build(rootfs, &spec, &builder, recipe, outcome, error);
}

static void leave_unbuilt(Plan *plan, const char *name, Rootfs *rootfs) {
    plan->outlook.setups += !map_get(&plan->outlook.seen, name);
    map_set(&plan->outlook.seen, name, "to make");
    rootfs->unbuilt = true;
}

static bool pin_setup(Plan *plan, const Work *work, Error *error) {
    AUTO_FREE char *summary = command_summary(work->setup->commands);
    Digest digest = digest_work(work), recipe = recipe_of(plan, work, &digest), outcome;
    AUTO_FREE char *name = format_text("setup:%s #%.16s", summary, digest.hex);
    Store *store = &plan->store;
    if (!(find_pinned(plan, name, &outcome) && setup_is_whole(store, &outcome)) &&
        !(store_cache_lookup(store, &recipe, &outcome) && setup_is_whole(store, &outcome))) {
        if (plan->builds_nothing) {
            leave_unbuilt(plan, name, work->rootfs);
            return true;
        }
        fprintf(stderr, "trialbox: running the setup `%s`\n", summary);
        if (!run_work(work, &recipe, &outcome, error))
            return fail_lost(plan, name, "its outcome", error);
    }
    map_set(&plan->pins, name, outcome.hex);
    return rootfs_add_setup(work->rootfs, &outcome, error);
}

bool grounding_add_setup(Plan *plan, const Environment *environment, const Setup *setup,
                         Rootfs *rootfs, Error *error) {
    AUTO(work_free) Work work = {.setup = setup, .environment = environment, .rootfs = rootfs};
    const char *user = setup->user ? setup->user : rootfs->on_image ? "root" : NULL;
    if (!rootfs_find_account(rootfs, user, &work.account, error))
        return fail_at(&plan->script, &setup->place, error);
    strings_set_variable(&work.variables, "DEBIAN_FRONTEND", "noninteractive");
    rootfs_add_variables(rootfs, &work.account, &work.variables);
    environment_add_variables(environment, rootfs->cwd, &work.variables);
    strings_merge_variables(&work.variables, &setup->variables);
    return pin_setup(plan, &work, error) || fail_at(&plan->script, &setup->place, error);
}
