#include "plan/environment.h"

#include "util/files.h"
#include "util/process.h"

#define DEFAULT_OUTPUT_MAX (32 * MIB)
#define DEFAULT_CHANGES_MAX (256 * MIB)
#define DEFAULT_ARTIFACTS_MAX (64 * MIB)

bool read_time_limit(Reader *reader, void *milliseconds) {
    return read_duration(reader, milliseconds) &&
           site_check_limit(reader->site, TIME, *(uint64_t *)milliseconds, reader->error);
}

static bool read_limit(Reader *reader, void *limit) {
    Resource resource;
    return read_amount(reader, &resource, limit) &&
           site_check_limit(reader->site, resource, *(uint64_t *)limit, reader->error);
}

/* They pass through the host's memory. */
static bool read_artifacts_max(Reader *reader, void *size) {
    return read_size(reader, size) &&
           (*(uint64_t *)size <= GIB || fail(reader->error, "may be at most 1G"));
}

static bool read_limits(Reader *reader, void *environment) {
    static const Field fields[] = {
        {"memory", read_limit, offsetof(Environment, limits.of[MEMORY]), false},
        {"cpus", read_limit, offsetof(Environment, limits.of[CPUS]), false},
        {"pids", read_limit, offsetof(Environment, limits.of[PIDS]), false},
        {"disk", read_limit, offsetof(Environment, limits.of[DISK]), false},
        {"time", read_time_limit, offsetof(Environment, limits.of[TIME]), false},
        {"output", read_size, offsetof(Environment, output_max), false},
        {"changes", read_size, offsetof(Environment, changes_max), false},
        {"artifacts", read_artifacts_max, offsetof(Environment, artifacts_max), false},
        {0},
    };
    return read_fields(reader, fields, environment);
}

static bool read_scratch(Reader *reader, void *memory_scratch) {
    int index = 0;
    bool ok = read_choice(reader, ARGV("disk", "memory"), &index);
    *(Switch *)memory_scratch = index ? YES : NO;
    return ok;
}

static bool read_root(Reader *reader, void *root) {
    return read_switch(reader, root) &&
           (*(Switch *)root == NO || site_check_root(reader->site, reader->error));
}

static bool read_shared(Reader *reader, void *target) {
    Strings *names = target;
    if (!read_strings(reader, names))
        return false;
    for (size_t i = 0; i < names->count; i++) {
        AUTO_FREE char *path = site_shared_path(reader->site, names->items[i], reader->error);
        if (!path)
            return false;
        if (access(path, R_OK | X_OK) < 0)
            return fail_errno(reader->error, "%s", path);
    }
    return true;
}

bool read_environment(Reader *reader, void *environment) {
    static const Field fields[] = {
        {"base", read_base, offsetof(Environment, given), false},
        {"setup", read_setup, offsetof(Environment, given), false},
        {"services", read_services, offsetof(Environment, given), false},
        {"conda", read_name, offsetof(Environment, conda), false},
        {"venv", read_name, offsetof(Environment, venv), false},
        {"user", read_name, offsetof(Environment, user), false},
        {"artifacts", read_paths, offsetof(Environment, artifacts), false},
        {"env", read_variables, offsetof(Environment, variables), false},
        {"limits", read_limits, 0, false},
        {"scratch", read_scratch, offsetof(Environment, memory_scratch), false},
        {"workdir", read_workdir, offsetof(Environment, workdir), false},
        {"root", read_root, offsetof(Environment, root), false},
        {"shared", read_shared, offsetof(Environment, shared), false},
        {"path", read_strings, offsetof(Environment, path), false},
        {"network", read_network, offsetof(Environment, network), false},
        {"secrets", read_secrets, offsetof(Environment, secrets), false},
        {"target", read_target, offsetof(Environment, target), false},
        {"location", read_location, offsetof(Environment, location), false},
        {0},
    };
    const Environment *read = environment;
    return read_fields(reader, fields, environment) &&
           (!read->user || !read->root || fail(reader->error, "give `user` or `root`, not both"));
}

static void replace_text(char **text, const char *other) {
    free(*text);
    *text = other ? copy_text(other) : NULL;
}

static void add_new(Strings *into, const Strings *more) {
    for (size_t i = 0; i < more->count; i++)
        if (!strings_contain(into, more->items[i]))
            strings_add(into, more->items[i]);
}

static void merge_provision(Environment *into, const Provision *over) {
    into->base = over->base ? over->base : into->base;
    for (size_t i = 0; i < over->service_count; i++) {
        size_t n = 0;
        while (n < into->service_count && !service_replaces(&over->services[i], into->services[n]))
            n++;
        if (n == into->service_count)
            (void)APPEND(into->services, into->service_count);
        into->services[n] = &over->services[i];
    }
}

#define TAKE_TEXT(field) (over->field ? replace_text(&into->field, over->field) : (void)0)
#define TAKE(field) (into->field = over->field ? over->field : into->field)

void environment_merge(Environment *into, const Environment *over) {
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++)
        TAKE(limits.of[resource]);
    TAKE(output_max);
    TAKE(changes_max);
    TAKE(memory_scratch);
    TAKE(artifacts_max);
    TAKE_TEXT(workdir);
    TAKE_TEXT(conda);
    TAKE_TEXT(venv);
    if (over->user || over->root) {
        replace_text(&into->user, over->user);
        into->root = over->root;
    }
    merge_provision(into, &over->given);
    add_new(&into->artifacts, &over->artifacts);
    strings_merge_variables(&into->variables, &over->variables);
    network_merge(&into->network, over->network);
    access_merge(&into->secrets, over->secrets);
    access_merge(&into->target, over->target);
    access_merge(&into->location, over->location);
    add_new(&into->shared, &over->shared);
    AUTO_STRINGS earlier = into->path;
    into->path = (Strings){0};
    strings_add_all(&into->path, &over->path);
    strings_add_all(&into->path, &earlier);
}

void environment_fill_defaults(Environment *environment, const Site *site) {
    site_fill_limits(site, &environment->limits);
    if (!environment->output_max)
        environment->output_max = DEFAULT_OUTPUT_MAX;
    if (!environment->changes_max)
        environment->changes_max = DEFAULT_CHANGES_MAX;
    if (!environment->artifacts_max)
        environment->artifacts_max = DEFAULT_ARTIFACTS_MAX;
}

void environment_add_variables(const Environment *environment, const char *cwd,
                               Strings *variables) {
    strings_merge_variables(variables, &environment->variables);
    AUTO_BUFFER path = {0};
    for (size_t i = 0; i < environment->path.count; i++) {
        AUTO_FREE char *folder = path_join(cwd, environment->path.items[i]);
        buffer_printf(&path, "%s:", folder);
    }
    buffer_add_text(&path, strings_get_variable(variables, "PATH"));
    strings_set_variable(variables, "PATH", path.data);
}

void environment_free(Environment *environment) {
    free(environment->workdir);
    free(environment->user);
    free(environment->conda);
    free(environment->venv);
    free(environment->services);
    provision_free(&environment->given);
    strings_free(&environment->artifacts);
    strings_free(&environment->variables);
    strings_free(&environment->shared);
    strings_free(&environment->path);
    json_free(&environment->network);
    json_free(&environment->secrets);
    json_free(&environment->target);
    json_free(&environment->location);
}
