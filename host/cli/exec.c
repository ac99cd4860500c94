/* `trialbox exec` and `trialbox shell`: one command in a fresh sandbox. */
#include "cli/exec.h"
#include "plan/inputs_version.h"
#include "plan/pin_inputs.h"
#include "rootfs/inputs/repo.h"
#include "rootfs/inputs/system_base.h"
#include "rootfs/inputs/uncommitted.h"
#include "rootfs/rootfs.h"
#include "sandbox/etc_layer.h"
#include "site/allowed.h"
#include "util/files.h"

typedef struct {
    const Arguments *arguments;
    const Rootfs *rootfs;
    const SandboxSpec *spec;
    int status;
    bool ran; /* the command was started */
    Error *error;
} Execution;

static bool read_spec(const Arguments *arguments, const Site *site, SandboxSpec *spec,
                      Error *error) {
    if (!option_limits(arguments, site, &spec->limits, error))
        return false;
    site_fill_limits(site, &spec->limits);
    int scratch = 0;
    if (!option_choice(arguments, "scratch", ARGV("disk", "memory"), &scratch, error))
        return false;
    spec->memory_scratch = scratch;
    spec->shared = option_values(arguments, "shared");
    for (size_t i = 0; i < spec->shared->count; i++) {
        AUTO_FREE char *path = site_shared_path(site, spec->shared->items[i], error);
        if (!path)
            return fail_within(error, "--shared");
    }
    return true;
}

/* Leaves `network` nullptr if no host is allowed. */
static bool read_network(const Arguments *arguments, const Site *site, cJSON **network,
                         Error *error) {
    const Strings *hosts = option_values(arguments, "allow");
    if (!access_check_hosts(site, hosts, error))
        return fail_within(error, "--allow");
    if (hosts->count)
        json_set(*network = cJSON_CreateObject(), "allow", json_new_strings(hosts));
    return true;
}

/* Its check takes less time than the sandbox's start, beside which it runs. */
static bool add_system(Store *store, Layers *system, Error *error) {
    Deferral usual = store->defers;
    store->defers = usual == DEFERS_NONE ? DEFERS_NONE : DEFERS_ALL;
    bool added = base_add_system(store, system, error);
    store->defers = usual;
    store_start_checks(store);
    return added;
}

static bool start_rootfs(const Arguments *arguments, Store *store, Rootfs *rootfs, Error *error) {
    const char *name = option_text(arguments, "image", "system");
    const char *written = option_text(arguments, "workdir", nullptr);
    bool root = option_given(arguments, "root"), on_image = !same_text(name, "system");
    AUTO_FREE char *workdir = written ? path_clean(written) : nullptr;
    AUTO(layers_free) Layers system = {};
    AUTO_IMAGE image = {};
    RootfsOptions rootfs_options = {.user = root ? "root" : option_text(arguments, "user", nullptr),
                                    .workdir = workdir,
                                    .shared = option_values(arguments, "shared")};
    if (written && (!workdir || *workdir != '/'))
        return fail(error, "--workdir: must be an absolute path, such as /app");
    if (root && option_given(arguments, "user"))
        return fail(error, "give --user or --root, not both");
    return (on_image ? image_open(store, name, &image, error)
                     : add_system(store, &system, error)) &&
           rootfs_start(rootfs, store, &system, on_image ? &image : nullptr, &rootfs_options,
                        error);
}

static bool add_repo(const Arguments *arguments, Rootfs *rootfs, Error *error) {
    Repo repo = {.url = (char *)option_text(arguments, "repo", nullptr),
                 .ref = (char *)option_text(arguments, "ref", nullptr),
                 .history = true,
                 .time = REPO_TIME};
    if (!repo.url)
        return !repo.ref || fail(error, "--ref needs --repo");
    AUTO(repo_pin_free) RepoPin pin = {};
    LayerKind kind;
    Digest layer;
    if (!(repo.at = (char *)rootfs_locate(rootfs, rootfs->cwd, &kind, error)) ||
        !rootfs_remove_image_git_dir(rootfs, rootfs->cwd, error) ||
        !rootfs_date_input(rootfs, &repo.time, error))
        return fail_within(error, "--repo");
    /* Each fixture takes a layer, and a few more are the sandbox's own. */
    size_t needed =
        rootfs->layers.count + rootfs->has_parent + option_values(arguments, "fixture")->count + 8;
    rootfs->spare_layers = LAYERS_MAX - smaller(needed, LAYERS_MAX);
    rootfs_offer_layers(rootfs, kind, &repo);
    if (!repo_resolve(rootfs->store, &repo, ".", &pin, error) ||
        !repo_snapshot(rootfs->store, &repo, &pin, &layer, error))
        return fail_within(error, "--repo");
    uncommitted_work_warn(&pin, repo.url);
    AUTO_FREE char *url = url_without_secret(repo.url);
    if (pin.lacks.length)
        text_print(stderr, "trialbox: of %s, the sandbox won't have %s\n", url, pin.lacks.data);
    inputs_wait_until_past();
    rootfs->input_time = repo.time;
    rootfs_add_shared_layers(rootfs, &pin);
    layers_add(&rootfs->layers, kind, &layer);
    return rootfs_preserve_modes(rootfs, error);
}

/* As an experiment would have it. */
static bool read_fixture(const char *written, cJSON *fixture, Error *error) {
    const char *colon = strrchr(written, ':'), *at = colon ? colon + 1 : "";
    AUTO_FREE char *path = format_text("%.*s", colon ? (int)(colon - written) : INT_MAX, written);
    AUTO_FREE char *clean = path_clean(at);
    if (!*path || !clean)
        return fail(error, "\"%s\" is not PATH or PATH:AT, with no \"..\" in AT", written);
    json_set_text(fixture, "path", path);
    if (*at)
        json_set_text(fixture, "at", at);
    return true;
}

/* The plan has no experiment. It is only what pin_inputs needs: a store, pins and a folder. */
static bool add_fixtures(const Arguments *arguments, Plan *plan, Rootfs *rootfs, Error *error) {
    const Strings *given = option_values(arguments, "fixture");
    if (!given->count)
        return true;
    AUTO_JSON *fixtures = cJSON_CreateArray();
    for (size_t i = 0; i < given->count; i++)
        if (!read_fixture(given->items[i], json_append_object(fixtures), error))
            return false;
    if (!(plan->script.folder = getcwd(nullptr, 0)))
        return fail_errno(error, "can't find the working folder");
    map_set(&plan->pins, INPUTS_PIN, INPUTS_VERSION);
    if (!pin_inputs(&(InputPlace){plan, rootfs, rootfs->cwd, "", &rootfs->layers}, fixtures, error))
        return false;
    for (size_t i = 0; i < plan->notices.count; i++)
        text_print(stderr, "trialbox: %s\n", plan->notices.items[i]);
    inputs_wait_until_past();
    return rootfs_preserve_modes(rootfs, error);
}

static bool make_rootfs(const Arguments *arguments, Plan *plan, Rootfs *rootfs, Error *error) {
    Store *store = &plan->store;
    return start_rootfs(arguments, store, rootfs, error) && add_repo(arguments, rootfs, error) &&
           (add_fixtures(arguments, plan, rootfs, error) || fail_within(error, "--fixture")) &&
           rootfs_finish(rootfs, nullptr, false, error) && store_commit(store, error) &&
           etc_layer_lease(store, rootfs->on_image, error);
}

static bool check_variables(const Strings *given, Error *error) {
    for (size_t i = 0; i < given->count; i++)
        if (!strchr(given->items[i], '=') || *given->items[i] == '=')
            return fail(error, "--env: \"%s\" is not NAME=VALUE", given->items[i]);
    return true;
}

static void run_in_new_sandbox(void *context) {
    Execution *execution = context;
    const Rootfs *rootfs = execution->rootfs;
    AUTO_SANDBOX *sandbox = sandbox_start(execution->spec, execution->error);
    AUTO_STRINGS variables = {};
    if (!sandbox || !store_await_checks(rootfs->store, execution->error))
        return;
    store_start_checks(rootfs->store); /* of large layers, for as long as the command runs */
    execution->ran = true;
    rootfs_add_variables(rootfs, &rootfs->user, &variables);
    sandbox_add_variables(sandbox, &variables);
    ExecPlace place = {sandbox,
                       &execution->spec->limits,
                       &variables,
                       rootfs->cwd,
                       ARGV(rootfs->has_bash ? "bash" : "sh"),
                       0};
    execution->status = exec_command(execution->arguments, &place, execution->error);
    if (!store_valid_so_far(rootfs->store, execution->error))
        execution->status = -1;
}

/* Sets `again` if a deferred check has found damage before the command began. */
static int try_once(const Arguments *arguments, const Site *site, Deferral defers, bool *again,
                    Error *error) {
    bool shell = same_text(arguments->command->name, "shell");
    AUTO_JSON *network = nullptr;
    AUTO_PLAN plan = {.site = site}; /* its store holds the layers while the sandbox lives */
    AUTO_ROOTFS rootfs = {};
    SandboxSpec spec = {.limits.of[TIME] = shell ? site_trial_cap(site, TIME) : 0};
    Execution execution = {arguments, &rootfs, &spec, .status = -1, .error = error};
    if (!read_spec(arguments, site, &spec, error) ||
        !read_network(arguments, site, &network, error) || !store_open(&plan.store, error))
        return -1;
    plan.store.defers = defers;
    if (make_rootfs(arguments, &plan, &rootfs, error)) {
        rootfs_fill_spec(&rootfs, &spec);
        spec.name = arguments->command->name;
        spec.user = &rootfs.user.ids;
        spec.connections[CONNECTION_NETWORK] = network;
        /* Only the gateway needs the event loop. */
        if (network)
            gateway_run(run_in_new_sandbox, &execution);
        else
            run_in_new_sandbox(&execution);
    }
    *again = !execution.ran && !store_finish_checks(&plan.store, error);
    return execution.status;
}

int cli_exec(const Arguments *arguments, Error *error) {
    const Site *site = site_load(error);
    if (!site || !check_variables(option_values(arguments, "env"), error))
        return -1;
    if (option_given(arguments, "trial"))
        return exec_in_stored_trial(arguments, error);
    for (const char *const *name = ARGV("start", "verifier", "allow-drift"); *name; name++)
        if (option_given(arguments, *name))
            return fail_as(-1, error, "--%s needs --trial", *name);
    if (option_given(arguments, "experiment"))
        return exec_in_task(arguments, error);
    if (option_given(arguments, "task") || option_given(arguments, "treatment"))
        return fail_as(-1, error, "--task and --treatment need --experiment");
    bool again = false;
    int status = try_once(arguments, site, DEFERS_LARGE, &again, error);
    return again ? try_once(arguments, site, DEFERS_NONE, &again, error) : status;
}
