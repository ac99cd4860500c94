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
    const char *pinned = pins_get(&plan->pins, name);
    return pinned && digest_parse(pinned, layer) && store_has_layer(&plan->store, layer);
}

static bool fail_lost(const Plan *plan, const char *name, const char *what, Error *error) {
    return pins_get(&plan->pins, name) &&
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
    if (pins_get(&outlook->seen, name) || find_pinned(plan, name, &(Digest){0}))
        return true;
    if (!image_estimate(&plan->store, &source, &estimate, error)) {
        fail_lost(plan, name, "this image", error);
        return fail_at(&plan->script, &base->place, error);
    }
    pins_set(&outlook->seen, name, estimate.ready ? "" : "to make");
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
    const char *to_make = pins_get(&plan->outlook.seen, name);
    Digest layer;
    if (find_pinned(plan, name, &layer))
        return image_open_layer(&plan->store, &layer, image, error);
    if (to_make && *to_make && plan->builds_nothing)
        return true;
    if (to_make && *to_make)
        text_print(stderr, "trialbox: making the image of %s\n", base->source.what);
    if (!image_obtain(&plan->store, &source, image, error))
        return fail_lost(plan, name, "this image", error);
    pins_set(&plan->pins, name, image->layer.hex);
    return true;
}

/* Where it is, is pinned too: another account has another home. */
static bool pin_prefix(Plan *plan, const char *written, bool conda, Ground *ground, Error *error) {
    AUTO_FREE char *name = format_text("prefix:%s", written);
    AUTO_FREE char *where = format_text("prefix:%s is at", written);
    if (!pins_get(&plan->pins, where)) {
        AUTO_FREE char *path = prefix_find(plan->script.folder, written, conda, error);
        if (!path)
            return false;
        pins_set(&plan->pins, where, path);
    }
    const char *path = pins_get(&plan->pins, where);
    bool mounted = !ground->on_image && path_within(path, "/usr");
    Digest layer;
    if (!mounted && !find_pinned(plan, name, &layer)) {
        /* A lock may come from a stranger, and must not choose which of our folders is read. */
        AUTO_FREE char *own = prefix_find(plan->script.folder, written, conda, error);
        if (!own || (!same_text(own, path) && !fail(error, "it was at %s", path)) ||
            !prefix_snapshot(&plan->store, own, &layer, error))
            return fail_lost(plan, name, "it", error);
        pins_set(&plan->pins, name, layer.hex);
    }
    return ground_add_prefix(ground, path, conda, mounted ? NULL : &layer, error);
}

static bool pin_prefixes(Plan *plan, const Environment *environment, Ground *ground, Error *error) {
    if (environment->conda && !pin_prefix(plan, environment->conda, true, ground, error))
        return fail_within(error, "conda");
    return !environment->venv || pin_prefix(plan, environment->venv, false, ground, error) ||
           fail_within(error, "venv");
}

bool grounding_start(Plan *plan, const Environment *environment, const Layers *system,
                     const Place *place, Ground *ground, Error *error) {
    static const Base plain = {0};
    const Base *base = environment->base ? environment->base : &plain;
    AUTO_IMAGE image = {0};
    GroundWish wish = {.user = environment->root == YES ? "root" : environment->user,
                       .shuns_root = environment->root == NO,
                       .default_user = base->default_user,
                       .workdir = environment->workdir,
                       .default_workdir = base->default_workdir,
                       .shared = &environment->shared,
                       .keeps_history = base->keeps_history};
    if (base->source.what && !pin_image(plan, base, &image, error))
        return fail_at(&plan->script, &base->place, error);
    return (ground_start(ground, &plan->store, system, base->source.what ? &image : NULL, &wish,
                         error) &&
            pin_prefixes(plan, environment, ground, error)) ||
           fail_at(&plan->script, place, error);
}

/* A setup as it is about to run. */
typedef struct {
    const Setup *setup;
    const Environment *environment;
    Ground *ground;
    Account account;
    Strings variables;
} Work;

static void work_free(Work *work) {
    strings_free(&work->variables);
}

/* Without the system base, which each machine makes for itself. */
static Digest digest_work(const Work *work) {
    const Ground *ground = work->ground;
    Hasher hasher;
    hasher_start(&hasher);
    for (size_t i = !ground->on_image; i < ground->layers.count; i++) {
        hasher_add_number(&hasher, ground->layers.items[i].kind);
        hasher_add_text(&hasher, ground->layers.items[i].identity.hex);
    }
    if (ground->unbuilt && work->environment->base && work->environment->base->source.what) {
        AUTO_FREE char *image = name_image(&work->environment->base->source);
        hasher_add_text(&hasher, image);
    }
    hasher_add_text(&hasher, ground->cwd);
    hasher_add(&hasher, &ground->user.ids, sizeof(Ids));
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
    hasher_add_text(&hasher, "setup " GROUND_VERSION);
    hasher_add_text(&hasher, digest->hex);
    if (!work->ground->on_image) {
        software = *software.hex ? software : software_fingerprint();
        hasher_add_text(&hasher, software.hex);
        hasher_add_text(&hasher, plan->system_layer.hex);
    }
    for (size_t i = 0; i < shared->count; i++) {
        AUTO_FREE char *name = format_text("shared:%s", shared->items[i]);
        hasher_add_text(&hasher, pins_get(&plan->pins, name));
    }
    return hasher_finish(&hasher);
}

static bool run_work(const Work *work, const Digest *recipe, Digest *outcome, Error *error) {
    const Setup *setup = work->setup;
    const Ids *ids = &work->account.ids;
    Ground *ground = work->ground;
    if (!ground_finish(ground,
                       ground_is_user(ground, &work->account)
                           ? NULL
                           : "it runs as another user than the agent (see its `user`)",
                       false, error))
        return false;
    ImageUser user = {.uid = ids->uid, .gid = ids->gid, .group_count = ids->group_count};
    memcpy(user.groups, ids->groups, sizeof user.groups);
    AUTO_FREE WorkshopCommand *commands = allocate(setup->command_count, sizeof *commands);
    for (size_t i = 0; i < setup->command_count; i++)
        commands[i] = (WorkshopCommand){.argv = &setup->commands[i],
                                        .variables = &work->variables,
                                        .folder = ground->cwd,
                                        .user = &user};
    Workshop workshop = {.allow = &setup->allow,
                         .limits = setup->limits,
                         .commands = commands,
                         .command_count = setup->command_count};
    SandboxSpec spec = {.shared = &work->environment->shared};
    ground_fill_spec(ground, &spec);
    return setup_build(ground, &spec, &workshop, recipe, outcome, error);
}

static void leave_unbuilt(Plan *plan, const char *name, Ground *ground) {
    plan->outlook.setups += !pins_get(&plan->outlook.seen, name);
    pins_set(&plan->outlook.seen, name, "to make");
    ground->unbuilt = true;
}

static bool pin_setup(Plan *plan, const Work *work, Error *error) {
    AUTO_FREE char *summary = command_summary(work->setup->commands);
    Digest digest = digest_work(work), recipe = recipe_of(plan, work, &digest), outcome;
    AUTO_FREE char *name = format_text("setup:%s #%.16s", summary, digest.hex);
    Store *store = &plan->store;
    if (!(find_pinned(plan, name, &outcome) && setup_is_whole(store, &outcome)) &&
        !(store_recall(store, &recipe, &outcome) && setup_is_whole(store, &outcome))) {
        if (plan->builds_nothing) {
            leave_unbuilt(plan, name, work->ground);
            return true;
        }
        fprintf(stderr, "trialbox: running the setup `%s`\n", summary);
        if (!run_work(work, &recipe, &outcome, error))
            return fail_lost(plan, name, "its outcome", error);
    }
    pins_set(&plan->pins, name, outcome.hex);
    return ground_add_setup(work->ground, &outcome, error);
}

bool grounding_add_setup(Plan *plan, const Environment *environment, const Setup *setup,
                         Ground *ground, Error *error) {
    AUTO(work_free) Work work = {.setup = setup, .environment = environment, .ground = ground};
    const char *user = setup->user ? setup->user : ground->on_image ? "root" : NULL;
    if (!ground_find_account(ground, user, &work.account, error))
        return fail_at(&plan->script, &setup->place, error);
    strings_set_variable(&work.variables, "DEBIAN_FRONTEND", "noninteractive");
    ground_add_variables(ground, &work.account, &work.variables);
    environment_add_variables(environment, ground->cwd, &work.variables);
    strings_merge_variables(&work.variables, &setup->variables);
    return pin_setup(plan, &work, error) || fail_at(&plan->script, &setup->place, error);
}
