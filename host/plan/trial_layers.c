#include "plan/trial_layers.h"

#include "plan/inputs_version.h"
#include "plan/pin_inputs.h"
#include "plan/pin_rootfs.h"
#include "rootfs/inputs/shared.h"
#include "rootfs/inputs/system_base.h"
#include "store/text_layers.h"
#include "util/files.h"
#include "util/log.h"

/* Adds the identities of the layers from `first` on to a text of the object. Lua digests these
 * texts, so that a trial's digest covers the contents of its files. */
static void add_contents(cJSON *object, const char *key, const Layers *layers, size_t first) {
    AUTO_BUFFER text = {};
    buffer_add_text(&text, json_text(object, key, ""));
    for (size_t i = first; i < layers->count; i++)
        if (!layer_is_shared(&layers->items[i])) {
            buffer_add_text(&text, layers->items[i].identity.hex);
            buffer_add_text(&text, HELD_NUL);
        }
    if (text.length)
        json_set_text(object, key, text.data);
}

static bool note_pinned(const Plan *plan, cJSON *pinned, Error *error) {
    AUTO_JSON *result =
        plan_call(plan, "note_pinned", cJSON_CreateObjectReference(pinned->child), error);
    return result;
}

static bool pin_shared(Pinning *pinning, const Strings *names, Error *error) {
    for (size_t i = 0; i < names->count; i++) {
        AUTO_FREE char *name = format_text("shared:%s", names->items[i]);
        if (map_set_once(&pinning->shared, name, strlen(name), "") &&
            plan_find_pin(pinning->plan, name))
            continue;
        AUTO_FREE char *path = site_shared_path(pinning->plan->site, names->items[i], error);
        Digest digest;
        if (!path || !shared_fingerprint(path, &digest, error))
            return false;
        plan_set_pin(pinning->plan, name, digest.hex);
    }
    return true;
}

/* Each of a sandbox's `layers` has one member: `repos`, `fixtures` or `setup`. */
static bool add_layers(Plan *plan, const cJSON *sandbox, Rootfs *rootfs, cJSON *contents,
                       Error *error) {
    JSON_EACH (layer, json_get(sandbox, "layers")) {
        const cJSON *what = layer->child;
        InputPlace place = {plan, rootfs, rootfs->cwd, "", &rootfs->layers};
        size_t before = rootfs->layers.count;
        if (same_text(what->string, "setup")
                ? !pin_setup(plan, json_get(sandbox, "base"), what, rootfs, error)
                : !pin_inputs(&place, what, error) ||
                      !(rootfs_preserve_modes(rootfs, error) || fail_at(plan, what->child, error)))
            return false;
        add_contents(contents, what->string, &rootfs->layers, before);
    }
    return true;
}

/* One of a start's sandboxes: the agent's, the verifier's own, or a container of either. */
typedef struct {
    const cJSON *sandbox;
    const cJSON *place;               /* the table that a mistake is reported at */
    const cJSON *verifier, *solution; /* each is nullptr unless it runs in this sandbox */
    const cJSON *collect, *turn_fixtures;
    cJSON *contents; /* gets the texts that stand for its files */
} Wanted;

static bool pin_hidden_files(Pinning *pinning, const Wanted *wanted, Rootfs *rootfs,
                             TrialLayers *layers, Error *error) {
    Plan *plan = pinning->plan;
    InputPlace verifier = {plan, rootfs, VERIFY_PATH, "verify-", &layers->verifier};
    /* A turn's files are sent to a live sandbox, whose init may be unable to write to /. */
    bool is_turn = json_flag(wanted->place, "is_turn");
    InputPlace solution = {plan, rootfs, is_turn ? "/tmp/solution" : "/solution", "solution-",
                           &layers->solution};
    InputPlace turn = {plan, rootfs, rootfs->cwd, "turn-", &layers->turn};
    if ((layers->layout->copies_verifier && !rootfs->root &&
         !base_add_verify_link(&plan->store, &layers->start, error)) ||
        !pin_inputs(&verifier, json_get(wanted->verifier, "files"), error) ||
        !pin_inputs(&turn, wanted->turn_fixtures, error) ||
        !pin_inputs(&solution, json_get(wanted->solution, "files"), error))
        return false;
    size_t most = larger(layers->verifier.count, layers->solution.count);
    /* sandbox_start adds one, and the image's parent. */
    if (layers->start.count + rootfs->has_parent + most + pinning->most_agent_layers < LAYERS_MAX)
        return true;
    error_set(error,
              "its repos, folders and archives are more than a sandbox's %d layers; put some into "
              "one folder",
              LAYERS_MAX);
    return fail_at(plan, wanted->place, error);
}

static bool add_volume(Rootfs *rootfs, const cJSON *given, bool is_container, Volumes *volumes,
                       Error *error) {
    Volume *volume = APPEND(volumes->items, volumes->count);
    *volume = (Volume){.name = copy_text(json_text(given, "name", "")),
                       .path = rootfs_add_mount_point(rootfs, json_text(given, "at", ""), error),
                       .read_only = json_flag(given, "read_only")};
    if (!volume->path)
        return false;
    if (!is_container && path_within(rootfs->workdir, volume->path))
        return fail(error, "it would cover the workspace %s, whose changes must be recorded",
                    rootfs->workdir);
    if (path_within(OWN_PATH, volume->path) || path_within(volume->path, VERIFY_PATH) ||
        path_within(volume->path, AGENT_PATH))
        return fail(error, "%s is the sandbox's own; use a folder such as /opt", volume->path);
    for (const Volume *other = volumes->items; other < volume; other++)
        if (path_within(other->path, volume->path) || path_within(volume->path, other->path))
            return fail(error, "it overlaps the volume at %s", other->path);
    return true;
}

static bool add_volumes(Plan *plan, const cJSON *sandbox, Rootfs *rootfs, Volumes *volumes,
                        Error *error) {
    JSON_EACH (given, json_get(sandbox, "volumes"))
        if (!add_volume(rootfs, given, json_get(sandbox, "name"), volumes, error)) {
            error_add_context(error, "the volume at %s", json_text(given, "at", ""));
            return fail_at(plan, given, error);
        }
    return true;
}

/* Counts the most that the sandbox could need besides. A list of inputs may bring a layer of modes,
 * and a setup brings two and may split others by owner. */
static size_t count_spare_layers(const Pinning *pinning, const Wanted *wanted,
                                 const Rootfs *rootfs) {
    enum { FOR_SETUP = 6, FOR_SANDBOX = 3 };
    size_t needed =
        rootfs->layers.count + rootfs->has_parent + pinning->most_agent_layers + FOR_SANDBOX;
    JSON_EACH (layer, json_get(wanted->sandbox, "layers"))
        needed +=
            json_get(layer, "setup") ? FOR_SETUP : (size_t)cJSON_GetArraySize(layer->child) + 1;
    needed += (size_t)(cJSON_GetArraySize(json_get(wanted->sandbox, "volumes")) +
                       cJSON_GetArraySize(json_get(wanted->verifier, "files")) +
                       cJSON_GetArraySize(json_get(wanted->solution, "files")));
    return LAYERS_MAX - smaller(needed, LAYERS_MAX);
}

static bool pin_sandbox(Pinning *pinning, const Wanted *wanted, TrialLayers *layers, Error *error) {
    Plan *plan = pinning->plan;
    const cJSON *sandbox = wanted->sandbox;
    AUTO_ROOTFS rootfs = {};
    AUTO_STRINGS shared = json_strings(json_get(sandbox, "shared"));
    if (!pin_rootfs(pinning, sandbox, wanted->place, &shared, &rootfs, error) ||
        !pin_shared(pinning, &shared, error))
        return false;
    rootfs.spare_layers = count_spare_layers(pinning, wanted, &rootfs);
    /* The lowest layer of the system base is each machine's own. */
    add_contents(wanted->contents, "base", &rootfs.layers, !rootfs.on_image);
    if (!add_layers(plan, sandbox, &rootfs, wanted->contents, error) ||
        !add_volumes(plan, sandbox, &rootfs, &layers->volumes, error))
        return false;
    add_contents(wanted->contents, "start", &rootfs.layers, !rootfs.on_image);
    if (!(layers->layout = sandbox_layout_make(&plan->layouts, &rootfs, sandbox, wanted->verifier,
                                               wanted->collect, error)))
        return fail_at(plan, wanted->place, error);
    layers_add_all(&layers->start, &rootfs.layers);
    if (!pin_hidden_files(pinning, wanted, &rootfs, layers, error))
        return false;
    sandbox_layout_describe(layers->layout, wanted->contents);
    return true;
}

static bool pin_with_containers(Pinning *pinning, const Wanted *wanted, TrialLayers *layers,
                                Error *error) {
    if (!pin_sandbox(pinning, wanted, layers, error))
        return false;
    JSON_EACH (container, json_get(wanted->sandbox, "containers")) {
        AUTO_FREE char *key = format_text("containers.%s", json_text(container, "name", ""));
        Wanted own = {.sandbox = container,
                      .place = container,
                      .collect = wanted->collect,
                      .contents = cJSON_AddObjectToObject(wanted->contents, key)};
        if (!pin_sandbox(pinning, &own, APPEND(layers->containers, layers->container_count), error))
            return false;
    }
    return true;
}

/* For plan/init.lua's `note_pinned`. */
static void describe_layers(const Plan *plan, const TrialLayers *layers, cJSON *pinned) {
    const SandboxLayout *layout = layers->layout;
    AUTO(layers_free) Layers workspace = {};
    for (size_t i = 0; i < layers->start.count; i++)
        if (layers->start.items[i].kind == LAYER_WORK)
            layers_add_as(&workspace, &layers->start.items[i]);
    add_contents(pinned, "workspace", &workspace, 0);
    cJSON *contents = json_get(pinned, "contents");
    const TrialLayers *verifier = layers->own_verifier ? layers->own_verifier : layers;
    add_contents(contents, "verify.files", &verifier->verifier, 0);
    add_contents(contents, "solution.files", &layers->solution, 0);
    add_contents(contents, "fixtures", &layers->turn, 0);
    if (!plan->has_old_plan_pin) /* the rest is what format 1 digested */
        return;
    add_contents(pinned, "layers", &layers->start, !layout->on_image);
    add_contents(pinned, "layers", &layers->verifier, 0);
    add_contents(pinned, "layers", &layers->solution, 0);
    json_set_text(pinned, "layout", layout->digest.hex);
}

/* Also writes each path into its input. */
static bool find_inputs(const cJSON *inputs, TrialLayers *layers, Error *error) {
    JSON_EACH (input, inputs) {
        char *path = path_join(layers->layout->cwd, json_text(input, "path", ""));
        strings_take(&layers->inputs, path);
        json_set_text((cJSON *)input, "path", path);
        if (!path[1])
            return fail(error, "verify.inputs: one may not be /");
        for (const cJSON *other = inputs->child; other != input; other = other->next) {
            const char *earlier = json_text(other, "path", "");
            if (!same_text(json_text(other, "container", ""), json_text(input, "container", "")) &&
                (path_within(path, earlier) || path_within(earlier, path)))
                return fail(error,
                            "verify.inputs: %s and %s overlap, and are of different sandboxes",
                            earlier, path);
        }
    }
    return true;
}

static bool pin_start(Pinning *pinning, const cJSON *start, TrialLayers *layers, cJSON *pinned,
                      Error *error) {
    Plan *plan = pinning->plan;
    cJSON *verifier = json_get(start, "verify"), *own = json_get(verifier, "environment");
    Wanted wanted = {.sandbox = json_get(start, "sandbox"),
                     .place = start,
                     .verifier = own ? nullptr : verifier,
                     .solution = json_get(start, "solution"),
                     .turn_fixtures = json_get(start, "fixtures"),
                     .collect = json_get(verifier, "collect"),
                     .contents = cJSON_AddObjectToObject(pinned, "contents")};
    log_step("pinning the task %s", json_text(start, "task", ""));
    if (!pin_with_containers(pinning, &wanted, layers, error))
        return false;
    if (!find_inputs(json_get(verifier, "inputs"), layers, error))
        return fail_at(plan, start, error);
    if (own && !json_get(own, "base") && !json_get(own, "workdir") && layers->layout->cwd[1])
        json_set_text(own, "workdir", layers->layout->cwd);
    if (own) {
        wanted =
            (Wanted){.sandbox = own,
                     .place = start,
                     .verifier = verifier,
                     .contents = cJSON_AddObjectToObject(wanted.contents, "verify.environment")};
        layers->own_verifier = allocate(1, sizeof *layers);
        if (!pin_with_containers(pinning, &wanted, layers->own_verifier, error))
            return false;
    }
    if (plan->builds_nothing)
        return true;
    describe_layers(plan, layers, pinned);
    json_set_number(pinned, "start", (double)(layers - plan->starts));
    return note_pinned(plan, pinned, error);
}

/* An agent's files are the same for every task, so they lie outside any workspace. */
static bool pin_agents(Pinning *pinning, Error *error) {
    Plan *plan = pinning->plan;
    AUTO_ROOTFS nowhere = {.workdir = copy_text("/dev/null")};
    AUTO_JSON *agents = plan_call(plan, "agent_files", nullptr, error);
    JSON_EACH (agent, agents) {
        size_t number = json_count(agent, "number");
        while (plan->agent_count <= number)
            (void)APPEND(plan->agent_layers, plan->agent_count);
        Layers *layers = &plan->agent_layers[number];
        AUTO_JSON *pinned = cJSON_CreateObject();
        if (!pin_inputs(&(InputPlace){plan, &nowhere, AGENT_PATH, "agent-", layers},
                        json_get(agent, "files"), error) ||
            !text_layers_write(&plan->store, layers, error))
            return false;
        if (layers->count > pinning->most_agent_layers)
            pinning->most_agent_layers = layers->count;
        json_set_number(pinned, "agent", (double)number);
        add_contents(pinned, "layers", layers, 0);
        if (!note_pinned(plan, pinned, error))
            return false;
    }
    return agents;
}

void pinning_free(Pinning *pinning) {
    map_free(&pinning->shared);
    for (size_t i = 0; i < LENGTH(pinning->started); i++)
        rootfs_free(&pinning->started[i].rootfs);
}

bool trial_layers_begin(Pinning *pinning, Error *error) {
    Plan *plan = pinning->plan;
    if (!pin_agents(pinning, error))
        return false;
    plan->start_count = json_count(plan->summary, "starts");
    plan->starts = allocate(plan->start_count, sizeof *plan->starts);
    return true;
}

static bool copy_start(Plan *plan, size_t from, size_t number, cJSON *pinned, Error *error) {
    plan->starts[number] = plan->starts[from];
    plan->starts[number].is_copy = true;
    plan->starts[number].has_checked_agents = false;
    json_set_number(pinned, "start", (double)number);
    json_set_number(pinned, "like", (double)from);
    return plan->builds_nothing || note_pinned(plan, pinned, error);
}

bool trial_layers_pin(Pinning *pinning, size_t number, cJSON *pinned, Error *error) {
    Plan *plan = pinning->plan;
    AUTO_JSON *like = plan_call(plan, "start_like", cJSON_CreateNumber((double)number), error);
    size_t from = cJSON_IsNumber(like) ? (size_t)like->valueint : number;
    if (from != number && plan->starts[from].layout && !plan->starts[from].failure)
        return copy_start(plan, from, number, pinned, error);
    AUTO_JSON *start = plan_call(plan, "start", cJSON_CreateNumber((double)number), error);
    plan->noted_pins = cJSON_AddObjectToObject(pinned, "pins");
    bool done = start && pin_start(pinning, start, &plan->starts[number], pinned, error);
    plan->noted_pins = nullptr;
    if (!done)
        trial_layers_free(&plan->starts[number]);
    return done;
}

bool trial_layers_give_up(Plan *plan, size_t number, cJSON *pinned, Error *error) {
    static const SandboxLayout nowhere = {.workspace = "/", .cwd = "/"};
    plan->starts[number] = (TrialLayers){.layout = &nowhere, .failure = copy_text(error->text)};
    cJSON_DeleteItemFromObjectCaseSensitive(pinned, "contents");
    json_set_number(pinned, "start", (double)number);
    return note_pinned(plan, pinned, error);
}

bool trial_layers_make_one(Plan *plan, const Layers *system, size_t number, Error *error) {
    Pinning pinning = {.plan = plan, .system = system};
    map_set(&plan->pins, INPUTS_PIN, INPUTS_VERSION);
    if (!plan->starts && !trial_layers_begin(&pinning, error))
        return false;
    for (size_t i = 0; i < plan->pins.count; i++)
        if (starts_with(map_key(&plan->pins, i), "shared:"))
            map_set(&pinning.shared, map_key(&plan->pins, i), "");
    AUTO_JSON *start = plan_call(plan, "start", cJSON_CreateNumber((double)number), error);
    AUTO_JSON *pinned = cJSON_CreateObject();
    const cJSON *base = json_get(json_get(start, "sandbox"), "base");
    bool done = start && (!base || survey_image(plan, base, error)) &&
                trial_layers_pin(&pinning, number, pinned, error);
    if (done)
        inputs_wait_until_past();
    pinning_free(&pinning);
    return done;
}

static bool write_texts(const Store *store, const TrialLayers *layers, Error *error) {
    bool ok = text_layers_write(store, &layers->start, error) &&
              text_layers_write(store, &layers->verifier, error) &&
              text_layers_write(store, &layers->solution, error) &&
              text_layers_write(store, &layers->turn, error);
    for (size_t i = 0; ok && i < layers->container_count; i++)
        ok = write_texts(store, &layers->containers[i], error);
    return ok && (!layers->own_verifier || write_texts(store, layers->own_verifier, error));
}

bool trial_layers_write(const Plan *plan, const cJSON *spec, Error *error) {
    JSON_EACH (turn, json_get(spec, "turns"))
        if (!write_texts(&plan->store, &plan->starts[json_count(turn, "start")], error))
            return false;
    return write_texts(&plan->store, &plan->starts[json_count(spec, "start")], error);
}

void trial_layers_free(TrialLayers *layers) {
    if (layers->is_copy)
        return;
    layers_free(&layers->start);
    layers_free(&layers->verifier);
    layers_free(&layers->solution);
    layers_free(&layers->turn);
    volumes_free(&layers->volumes);
    for (size_t i = 0; i < layers->container_count; i++)
        trial_layers_free(&layers->containers[i]);
    free(layers->containers);
    if (layers->own_verifier)
        trial_layers_free(layers->own_verifier);
    free(layers->own_verifier);
    strings_free(&layers->inputs);
    free(layers->failure);
    *layers = (TrialLayers){};
}
