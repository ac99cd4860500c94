/* The sandboxes of a trial's containers, and the links between them. */
#include "run/trial.h"

#include <sys/statvfs.h>

#define USUAL_TIME MINUTE

static const cJSON *list_of(const Trial *trial) {
    return json_get(trial->environment, "containers");
}

/* As in Compose, the image's health check is the default for `ready`. */
static cJSON *settle(const cJSON *given, const SandboxLayout *layout) {
    cJSON *spec = cJSON_Duplicate(given, true);
    const cJSON *check = json_get(given, "ready") || json_flag(given, "once")
                             ? nullptr
                             : json_get(layout->startup, "healthcheck");
    AUTO_STRINGS command = container_command(given, layout->startup);
    json_set(spec, "run", json_new_strings(&command));
    if (cJSON_IsFalse(json_get(spec, "ready")))
        cJSON_DeleteItemFromObjectCaseSensitive(spec, "ready");
    if (json_first(json_get(check, "ready")))
        json_set_copy(spec, "ready", json_get(check, "ready"));
    if (!json_get(spec, "timeout"))
        json_set_copy(spec, "timeout", json_get(check, "timeout"));
    if (!json_get(spec, "time"))
        json_set_number(spec, "time", (double)larger(json_count(check, "time"), USUAL_TIME));
    return spec;
}

uint64_t containers_time(const Trial *trial) {
    uint64_t time = 0;
    const TrialLayers *layers = trial->layers->containers;
    JSON_EACH (given, list_of(trial)) {
        AUTO_JSON *spec = settle(given, layers++->layout);
        time += smaller(json_count(spec, "time"), UINT32_MAX);
    }
    return time;
}

Container *containers_find(const Trial *trial, const char *name) {
    for (size_t i = 0; i < trial->containers.count; i++)
        if (same_text(trial->containers.items[i].name, name))
            return &trial->containers.items[i];
    return nullptr;
}

void container_add_variables(const Trial *trial, const Container *container, size_t user,
                             Strings *variables) {
    strings_add_all(variables, &container->layout->users[user].variables);
    environment_add_variables(container->spec, container->layout->cwd, variables);
    sandbox_add_variables(container->sandbox, variables);
    secrets_add_variables(trial->run, json_get(container->spec, "secrets"), variables);
}

static const Container *add_container(Trial *trial, const cJSON *given,
                                      const SandboxLayout *layout) {
    cJSON *spec = settle(given, layout);
    const char *name = json_text(spec, "name", "");
    Container *container = APPEND(trial->containers.items, trial->containers.count);
    *container = (Container){.name = name,
                             .label = format_text("%s/%s", trial->id, name),
                             .spec = spec,
                             .layout = layout,
                             .stage = json_flag(spec, "after_main") ? AFTER_MAIN : BEFORE_MAIN};
    return container;
}

/* `configs` is a list that owns the configuration of its way out. */
static SandboxSpec describe(const Trial *trial, const Container *container,
                            const TrialLayers *layers, const SandboxSpec *own, cJSON *configs) {
    const SandboxLayout *layout = container->layout;
    SandboxSpec spec = {.name = container->label,
                        .limits = limits_of(json_get(container->spec, "limits")),
                        .memory_scratch = own->memory_scratch,
                        .root = layout->root,
                        .workdir = layout->workspace,
                        .on_image = layout->on_image,
                        .owner = &layout->owner,
                        .owners = &layout->owners,
                        .user = &layout->users[USER_AGENT].ids,
                        .layers = &layers->start,
                        .volumes = layers->volumes,
                        .cancel = own->cancel};
    spec.limits.of[TIME] = own->limits.of[TIME];
    const cJSON *allow = json_get(json_get(container->spec, "network"), "allow");
    if (allow) {
        cJSON *config = network_config(trial, nullptr);
        json_set_copy(config, "allow", allow);
        cJSON_AddItemToArray(configs, config);
        spec.connections[CONNECTION_NETWORK] = config;
    }
    return spec;
}

/* A verifier gets more disk if the agent filled its own. To ask for more than the containers leave
 * would be an error that the agent had caused. */
static void fit_disk(const Trial *trial, SandboxSpec *specs, size_t count) {
    const Plan *plan = trial->run->plan;
    uint64_t usual = trial_limit(trial, "disk"), room = site_total_cap(plan->site, DISK);
    struct statvfs space;
    if (specs->limits.of[DISK] <= usual || specs->memory_scratch)
        return;
    if (statvfs(plan->store.path, &space) == 0)
        room =
            smaller(room, less_by(space.f_bavail * space.f_frsize, trial_limit(trial, "changes")));
    for (size_t i = 1; i < count; i++)
        room = less_by(room, specs[i].limits.of[DISK]);
    specs->limits.of[DISK] = larger(usual, smaller(specs->limits.of[DISK], room));
}

static Strings names_of(const cJSON *spec) {
    Strings names = {};
    strings_add(&names, json_text(spec, "name", "main"));
    JSON_EACH (alias, json_get(spec, "aliases"))
        strings_add(&names, alias->valuestring);
    return names;
}

/* The trial's own sandbox is number 0. */
static const cJSON *spec_at(const Trial *trial, size_t number) {
    return number ? trial->containers.items[number - 1].spec : trial->environment;
}

static bool forward_ports(Sandbox *sandbox, const cJSON *spec, Error *error) {
    JSON_EACH (ports, json_get(spec, "forward"))
        JSON_EACH (port, ports)
            if (!sandbox_forward(sandbox, (uint16_t)port->valueint, ports->string, error))
                return false;
    return true;
}

static bool link_all(const Trial *trial, Sandbox **sandboxes, size_t count, Error *error) {
    for (size_t i = 0; i < count; i++) {
        for (size_t j = i; j < count; j++) {
            AUTO_STRINGS names = names_of(spec_at(trial, i));
            AUTO_STRINGS other_names = names_of(spec_at(trial, j));
            if ((i == j || json_has_text(json_get(spec_at(trial, j), "peers"), names.items[0])) &&
                !sandbox_link(sandboxes[i], &names, sandboxes[j], &other_names, error))
                return false;
        }
        if (!forward_ports(sandboxes[i], spec_at(trial, i), error))
            return false;
    }
    return true;
}

bool containers_start_sandboxes(Trial *trial, const SandboxSpec *own, Error *error) {
    size_t count = 1 + trial->layers->container_count;
    if (count == 1)
        return (trial->sandbox = sandbox_start(own, error));
    AUTO_FREE SandboxSpec *specs = allocate(count, sizeof *specs);
    AUTO_FREE Sandbox **sandboxes = allocate(count, sizeof(Sandbox *));
    AUTO_JSON *configs = cJSON_CreateArray();
    specs[0] = *own;
    for (size_t i = 1; i < count; i++) {
        const TrialLayers *layers = &trial->layers->containers[i - 1];
        const cJSON *given = cJSON_GetArrayItem(list_of(trial), (int)i - 1);
        specs[i] =
            describe(trial, add_container(trial, given, layers->layout), layers, own, configs);
    }
    fit_disk(trial, specs, count);
    trial->containers.of_verifier = trial->phase == PHASE_VERIFIER;
    if (!sandbox_start_group(specs, count, sandboxes, error)) {
        containers_free(&trial->containers);
        return false;
    }
    trial->sandbox = sandboxes[0];
    bool linked = link_all(trial, sandboxes, count, error);
    for (size_t i = 1; i < count; i++) {
        Container *container = &trial->containers.items[i - 1];
        container->sandbox = sandboxes[i];
        container_add_variables(trial, container, USER_AGENT, &container->variables);
    }
    return linked;
}

void containers_free(Containers *containers) {
    for (size_t i = 0; i < containers->count; i++) {
        Container *container = &containers->items[i];
        sandbox_close(&container->sandbox);
        free(container->label);
        cJSON_Delete(container->spec);
        strings_free(&container->variables);
    }
    free(containers->items);
    *containers = (Containers){};
}
