#include "plan/pin_rootfs.h"

#include "plan/inputs_version.h"
#include "plan/makers.h"
#include "rootfs/inputs/system_fingerprint.h"
#include "rootfs/obtain_image.h"
#include "store/text_layers.h"
#include "util/files.h"
#include "util/progress.h"

/* The image that a `base` names. */
typedef struct {
    ImageSource source;   /* with absolute paths */
    const char *written;  /* its name or path */
    char *pin;            /* goes by the paths as they are written, which are the same anywhere */
    char *path, *context; /* own the source's */
} WantedImage;

static WantedImage want_image(const Plan *plan, const cJSON *base) {
    static const char *const keys[] = {[FROM_NAME] = "name",
                                       [FROM_DOCKERFILE] = "dockerfile",
                                       [FROM_REGISTRY] = "image",
                                       [FROM_ARCHIVE] = "archive"};
    ImageSource source = {.context = json_text(base, "context", nullptr),
                          .target = json_text(base, "target", nullptr),
                          .args = json_strings(json_get(base, "args")),
                          .swaps = json_strings(json_get(base, "swap")),
                          .allow = json_strings(json_get(json_get(base, "network"), "allow")),
                          .limits = limits_of(json_get(base, "limits"))};
    source.limits.of[TIME] = json_count(base, "time");
    while (source.kind < FROM_ARCHIVE && !json_get(base, keys[source.kind]))
        source.kind++;
    WantedImage image = {.written = source.what = json_text(base, keys[source.kind], "")};
    Hasher hasher = hasher_new();
    hasher_add_number(&hasher, source.kind);
    hasher_add_text(&hasher, source.context ? source.context : "");
    hasher_add_text(&hasher, source.target ? source.target : "");
    hasher_add_strings(&hasher, &source.args);
    hasher_add_strings(&hasher, &source.swaps);
    const char *role = json_text(base, "role", "");
    image.pin = source.kind == FROM_NAME ? format_text("%simage:%s", role, source.what)
                                         : format_text("%simage:%s #%.16s", role, source.what,
                                                       hasher_finish(&hasher).hex);
    if (source.kind == FROM_DOCKERFILE || source.kind == FROM_ARCHIVE)
        source.what = image.path = path_join(plan->script.folder, source.what);
    if (source.context)
        source.context = image.context = path_join(plan->script.folder, source.context);
    image.source = source;
    return image;
}

static void wanted_image_free(WantedImage *image) {
    strings_free(&image->source.args);
    strings_free(&image->source.swaps);
    strings_free(&image->source.allow);
    free(image->pin);
    free(image->path);
    free(image->context);
}

static bool find_pinned(const Plan *plan, const char *name, Digest *layer) {
    const char *pinned = plan_find_pin(plan, name);
    return pinned && digest_parse(pinned, layer) && store_has_layer(&plan->store, layer);
}

static bool fail_lost(const Plan *plan, const char *name, const char *what, Error *error) {
    return plan_find_pin(plan, name) &&
           fail_within(error, "your store has no sound copy of %s, and it can't be made again",
                       what);
}

/* It is not tried again for another task, nor when the run is opened again. */
static bool has_failed(const Plan *plan, const char *name, Error *error) {
    AUTO_FREE char *failed_name = format_text(FAILED_PIN "%s", name);
    const char *cause = plan_find_pin(plan, failed_name);
    if (cause)
        error_set_code(error, ERROR_BUILD, "%s", cause);
    return cause;
}

/* What a run has had before, it can't go on without. */
static bool fail_to_make(Plan *plan, const char *name, const char *what, Error *error) {
    if (plan_find_pin(plan, name))
        return fail_lost(plan, name, what, error);
    if (plan->must_build || json_get(plan->recorded_pins, name) || error->code == ECANCELED ||
        error->code == ENOSPC || error->code == ERROR_MACHINE)
        return false;
    AUTO_FREE char *failed_name = format_text(FAILED_PIN "%s", name);
    plan_set_pin(plan, failed_name, error->text);
    error->code = ERROR_BUILD;
    return false;
}

bool survey_image(Plan *plan, const cJSON *base, Error *error) {
    AUTO(wanted_image_free) WantedImage wanted = want_image(plan, base);
    const char *name = wanted.pin;
    DiskEstimate *total = &plan->estimate;
    ImageEstimate estimate;
    if (map_get(&total->seen, name) || find_pinned(plan, name, &(Digest){}) ||
        has_failed(plan, name, error))
        return true;
    if (!image_estimate(&plan->store, &wanted.source, &estimate, error)) {
        fail_to_make(plan, name, "this image", error);
        return error->code == ERROR_BUILD || fail_at(plan, base, error);
    }
    map_set(&total->seen, name, estimate.ready ? "" : "to make");
    total->images += !estimate.ready;
    total->bytes += estimate.bytes;
    total->partial |= estimate.partial;
    return true;
}

static void watch_image(const Plan *plan, const WantedImage *image) {
    AUTO_FREE char *names = path_join(plan->store.path, "images");
    AUTO_FREE char *beside = image->path ? path_parent(image->path) : nullptr;
    if (image->source.kind != FROM_ARCHIVE)
        plan_watch(plan, names, "");
    if (image->path)
        plan_watch(plan, "/", image->path);
    if (image->source.kind == FROM_DOCKERFILE)
        plan_watch(plan, "/", image->context ? image->context : beside);
}

typedef struct {
    const WantedImage *wanted;
    bool is_new;
    Image *image;
} ImageOrder;

static bool make_image(Plan *plan, void *context, Error *error) {
    const ImageOrder *order = context;
    const WantedImage *wanted = order->wanted;
    if (order->is_new) {
        progress_erase();
        text_print(stderr, "trialbox: making the image of %s\n", wanted->written);
    }
    if (!image_obtain(&plan->store, &wanted->source, order->image, error))
        return fail_to_make(plan, wanted->pin, "this image", error);
    plan_set_pin(plan, wanted->pin, order->image->layer.hex);
    return true;
}

/* Of the image, only `layer` is sure to be set. That is empty if it would have to be made, and may
 * not be. */
static bool pin_image(Plan *plan, const cJSON *base, Image *image, Error *error) {
    AUTO(wanted_image_free) WantedImage wanted = want_image(plan, base);
    const char *name = wanted.pin;
    const char *to_make = map_get(&plan->estimate.seen, name);
    Digest layer;
    watch_image(plan, &wanted);
    if (find_pinned(plan, name, &layer)) {
        image->layer = layer;
        return true;
    }
    if (has_failed(plan, name, error))
        return false;
    ImageOrder order = {&wanted, to_make && *to_make, image};
    if (!order.is_new)
        return make_image(plan, &order, error);
    return plan->builds_nothing || plan_make(plan, &(Piece){name, name, make_image, &order}, error);
}

/* What its scripts set depends on the image and the user too, as PATH and HOME do. */
static bool pin_activation(Plan *plan, const char *written, const char *path, Rootfs *rootfs,
                           Error *error) {
    if (plan->builds_nothing || !map_get(&plan->pins, INPUTS_PIN))
        return true;
    AUTO_FREE char *start =
        format_text("%s %u %s", rootfs->image.hex, rootfs->user.ids.uid, rootfs->cwd);
    AUTO_FREE char *name =
        format_text("prefix:%s sets #%.16s", written, digest_of(start, strlen(start)).hex);
    if (!plan_find_pin(plan, name)) {
        AUTO_STRINGS changed = {};
        AUTO_BUFFER text = {};
        if (!conda_activate(rootfs, path, &changed, error))
            return false;
        strings_sort(&changed);
        AUTO_JSON *list = json_new_strings(&changed);
        json_print(&text, list);
        plan_set_pin(plan, name, text.data);
    }
    const char *pinned = plan_find_pin(plan, name);
    AUTO_JSON *variables = json_parse(pinned, strlen(pinned), error);
    json_add_variables(variables, &rootfs->variables);
    return variables;
}

/* Where it is, is pinned too: another account has another home. */
static bool pin_python_env(Plan *plan, const char *written, bool conda, Rootfs *rootfs,
                           Error *error) {
    AUTO_FREE char *name = format_text("prefix:%s", written);
    AUTO_FREE char *where = format_text("prefix:%s is at", written);
    if (!plan_find_pin(plan, where)) {
        AUTO_FREE char *path = python_env_find(plan->script.folder, written, conda, error);
        if (!path)
            return false;
        plan_set_pin(plan, where, path);
    }
    const char *path = plan_find_pin(plan, where);
    bool mounted = !rootfs->on_image && path_within(path, "/usr");
    Digest layer;
    if (!mounted && !find_pinned(plan, name, &layer)) {
        /* A lock may come from a stranger, and must not choose which of our folders is read. */
        AUTO_FREE char *own = python_env_find(plan->script.folder, written, conda, error);
        if (!own || (!same_text(own, path) && !fail(error, "it was at %s", path)) ||
            !python_env_snapshot(&plan->store, own, &layer, error))
            return fail_lost(plan, name, "it", error);
        plan_set_pin(plan, name, layer.hex);
    }
    return rootfs_add_python_env(rootfs, path, conda, mounted ? nullptr : &layer, error) &&
           (!conda || pin_activation(plan, written, path, rootfs, error));
}

static bool pin_python_envs(Plan *plan, const cJSON *sandbox, Rootfs *rootfs, Error *error) {
    const char *conda = json_text(sandbox, "conda", nullptr),
               *venv = json_text(sandbox, "venv", nullptr);
    if (conda && !pin_python_env(plan, conda, true, rootfs, error))
        return fail_within(error, "conda");
    return !venv || pin_python_env(plan, venv, false, rootfs, error) || fail_within(error, "venv");
}

/* Whether a verifier, a setup or a service is to run as the usual user. */
static bool names_agent(const cJSON *value) {
    const char *user = json_text(value, "user", "");
    bool found = starts_with(user, "agent") || starts_with(user, "1000");
    for (const cJSON *part = value->child; part && !found; part = part->next)
        found = names_agent(part);
    return found;
}

static Digest digest_start(const Digest *image, const RootfsOptions *options) {
    Hasher hasher = hasher_of(image->hex);
    const char *const texts[] = {options->user, options->default_user, options->workdir,
                                 options->default_workdir};
    for (size_t i = 0; i < LENGTH(texts); i++)
        hasher_add_text(&hasher, texts[i] ? texts[i] : ""); /* none of them may be empty */
    hasher_add_strings(&hasher, options->shared);
    char flags[] = {options->avoid_root, options->needs_agent, options->sets_locale,
                    (char)options->keeps_history};
    hasher_add(&hasher, flags, sizeof flags);
    return hasher_finish(&hasher);
}

/* Neighbouring tasks mostly have the same images, and so start from copies. */
static bool start_on_image(Pinning *pinning, const Digest *layer, const RootfsOptions *options,
                           Rootfs *rootfs, Error *error) {
    Store *store = &pinning->plan->store;
    Digest digest = digest_start(layer, options);
    for (size_t i = 0; i < LENGTH(pinning->started); i++)
        if (same_text(pinning->started[i].digest.hex, digest.hex)) {
            *rootfs = rootfs_copy(&pinning->started[i].rootfs);
            return true;
        }
    AUTO_IMAGE image = {};
    if ((*layer->hex && !image_open_layer(store, layer, &image, error)) ||
        !rootfs_start(rootfs, store, pinning->system, &image, options, error))
        return false;
    struct Started *oldest = &pinning->started[pinning->start_count++ % LENGTH(pinning->started)];
    rootfs_free(&oldest->rootfs);
    *oldest = (struct Started){digest, rootfs_copy(rootfs)};
    return true;
}

bool pin_rootfs(Pinning *pinning, const cJSON *sandbox, const cJSON *place, const Strings *shared,
                Rootfs *rootfs, Error *error) {
    Plan *plan = pinning->plan;
    const cJSON *base = json_get(sandbox, "base");
    AUTO_IMAGE image = {};
    bool as_in_docker = base && json_get(sandbox, "name"); /* a container on an image */
    RootfsOptions options = {
        .user = json_flag(sandbox, "root") ? "root" : json_text(sandbox, "user", nullptr),
        .avoid_root = cJSON_IsFalse(json_get(sandbox, "root")),
        .default_user = json_text(base, "default_user", as_in_docker ? "root" : nullptr),
        .workdir = json_text(sandbox, "workdir", nullptr),
        .default_workdir = json_text(base, "default_workdir", as_in_docker ? "/" : nullptr),
        .shared = shared,
        .sets_locale = inputs_are_earlier(&plan->pins),
        .needs_agent = inputs_are_earlier(&plan->pins) || names_agent(place),
        .keeps_history = json_flag(base, "keep_history")   ? KEEPS_ALL
                         : inputs_are_earlier(&plan->pins) ? KEEPS_NO_TAGS
                                                           : KEEPS_PAST};
    if (base && !pin_image(plan, base, &image, error))
        return fail_at(plan, base, error);
    bool started =
        base ? start_on_image(pinning, &image.layer, &options, rootfs, error)
             : rootfs_start(rootfs, &plan->store, pinning->system, nullptr, &options, error);
    return (started && pin_python_envs(plan, sandbox, rootfs, error)) ||
           fail_at(plan, place, error);
}

/* A setup as it is about to run. */
typedef struct {
    const cJSON *setup, *base;
    Rootfs *rootfs;
    Account account;
    Strings variables, allow, shared;
    Strings *commands;
    size_t command_count;
} Work;

static void work_free(Work *work) {
    strings_free(&work->variables);
    strings_free(&work->allow);
    strings_free(&work->shared);
    for (size_t i = 0; i < work->command_count; i++)
        strings_free(&work->commands[i]);
    free(work->commands);
}

/* Without the system base, which each machine makes for itself. */
static Digest digest_work(const Plan *plan, const Work *work) {
    const Rootfs *rootfs = work->rootfs;
    Hasher hasher = hasher_new();
    for (size_t i = !rootfs->on_image; i < rootfs->layers.count; i++) {
        if (layer_is_shared(&rootfs->layers.items[i]))
            continue;
        hasher_add_number(&hasher, rootfs->layers.items[i].kind);
        hasher_add_text(&hasher, rootfs->layers.items[i].identity.hex);
    }
    if (rootfs->unbuilt && work->base) {
        AUTO(wanted_image_free) WantedImage image = want_image(plan, work->base);
        hasher_add_text(&hasher, image.pin);
    }
    hasher_add_text(&hasher, rootfs->cwd);
    hasher_add(&hasher, &rootfs->user.ids, sizeof(Ids));
    hasher_add(&hasher, &work->account.ids, sizeof(Ids));
    hasher_add_strings(&hasher, &work->variables);
    hasher_add_strings(&hasher, &work->allow);
    for (size_t i = 0; i < work->command_count; i++)
        hasher_add_strings(&hasher, &work->commands[i]);
    return hasher_finish(&hasher);
}

/* The store's copy serves a new run only while all that the commands could read is the same. */
static Digest cache_key_of(const Plan *plan, const Work *work, const Digest *digest) {
    static Digest software;
    const Strings *shared = &work->shared;
    Hasher hasher = hasher_new();
    hasher_add_text(&hasher, "setup " ROOTFS_VERSION);
    hasher_add_text(&hasher, digest->hex);
    if (!work->rootfs->on_image) {
        software = *software.hex ? software : system_fingerprint();
        hasher_add_text(&hasher, software.hex);
        hasher_add_text(&hasher, plan->system_layer.hex);
    }
    for (size_t i = 0; i < shared->count; i++) {
        AUTO_FREE char *name = format_text("shared:%s", shared->items[i]);
        hasher_add_text(&hasher, plan_find_pin(plan, name));
    }
    return hasher_finish(&hasher);
}

static bool run_work(const Work *work, const Digest *cache_key, Digest *layers, Error *error) {
    const Ids *ids = &work->account.ids;
    Rootfs *rootfs = work->rootfs;
    if (!rootfs_finish(rootfs,
                       rootfs_is_user(rootfs, &work->account)
                           ? nullptr
                           : "it runs as another user than the agent (see its `user`)",
                       false, error))
        return false;
    ImageUser user = {.uid = ids->uid, .gid = ids->gid, .group_count = ids->group_count};
    memcpy(user.groups, ids->groups, sizeof user.groups);
    AUTO_FREE BuildCommand *commands = allocate(work->command_count, sizeof *commands);
    for (size_t i = 0; i < work->command_count; i++)
        commands[i] = (BuildCommand){.argv = &work->commands[i],
                                     .variables = &work->variables,
                                     .folder = rootfs->cwd,
                                     .user = &user};
    Builder builder = {.allow = &work->allow,
                       .limits = limits_of(json_get(work->setup, "limits")),
                       .commands = commands,
                       .command_count = work->command_count};
    builder.limits.of[TIME] = json_count(work->setup, "time");
    SandboxSpec spec = {.shared = &work->shared};
    rootfs_fill_spec(rootfs, &spec);
    return setup_build(rootfs, &spec, &builder, cache_key, layers, error);
}

static void leave_unbuilt(Plan *plan, const char *name, Rootfs *rootfs) {
    plan->estimate.setups += !map_get(&plan->estimate.seen, name);
    map_set(&plan->estimate.seen, name, "to make");
    rootfs->unbuilt = true;
}

typedef struct {
    const Work *work;
    const char *name;
    Digest cache_key, layers;
} SetupOrder;

static bool make_setup(Plan *plan, void *context, Error *error) {
    SetupOrder *order = context;
    progress_erase();
    fprintf(stderr, "trialbox: running the setup `%s`\n",
            json_text(order->work->setup, "name", ""));
    if (!run_work(order->work, &order->cache_key, &order->layers, error))
        return fail_to_make(plan, order->name, "its outcome", error);
    plan_set_pin(plan, order->name, order->layers.hex);
    return true;
}

static bool pin_work(Plan *plan, const Work *work, Error *error) {
    const char *summary = json_text(work->setup, "name", "");
    Digest digest = digest_work(plan, work), cache_key = cache_key_of(plan, work, &digest), layers;
    AUTO_FREE char *name = format_text("setup:%s #%.16s", summary, digest.hex);
    Store *store = &plan->store;
    if (has_failed(plan, name, error))
        return false;
    if (!(find_pinned(plan, name, &layers) && setup_is_whole(store, &layers)) &&
        !(store_cache_lookup(store, &cache_key, &layers) && setup_is_whole(store, &layers))) {
        if (plan->builds_nothing) {
            leave_unbuilt(plan, name, work->rootfs);
            return true;
        }
        SetupOrder order = {work, name, cache_key, {}};
        if (!text_layers_write(store, &work->rootfs->layers, error) ||
            !plan_make(plan, &(Piece){name, cache_key.hex, make_setup, &order}, error))
            return false;
        layers = order.layers;
    }
    plan_set_pin(plan, name, layers.hex);
    return text_layers_write(store, &work->rootfs->layers, error) &&
           rootfs_add_setup(work->rootfs, &layers, error);
}

bool pin_setup(Plan *plan, const cJSON *base, const cJSON *setup, Rootfs *rootfs, Error *error) {
    const cJSON *environment = json_get(setup, "sees");
    AUTO(work_free)
    Work work = {.setup = setup,
                 .base = base,
                 .rootfs = rootfs,
                 .allow = json_strings(json_get(json_get(setup, "network"), "allow")),
                 .shared = json_strings(json_get(environment, "shared"))};
    JSON_EACH (command, json_get(setup, "run"))
        *APPEND(work.commands, work.command_count) = json_strings(command);
    const char *user = json_text(setup, "user", rootfs->on_image ? "root" : nullptr);
    if (!rootfs_find_account(rootfs, user, &work.account, error))
        return fail_at(plan, setup, error);
    strings_set_variable(&work.variables, "DEBIAN_FRONTEND", "noninteractive");
    rootfs_add_variables(rootfs, &work.account, &work.variables);
    environment_add_variables(environment, rootfs->cwd, &work.variables);
    json_add_variables(json_get(setup, "env"), &work.variables);
    return pin_work(plan, &work, error) || fail_at(plan, setup, error);
}
