#include "plan/environment.h"

#include "base/files.h"
#include "base/process.h"
#include "inputs/base.h"

#define DEFAULT_OUTPUT_MAX (32 * MIB)
#define DEFAULT_CHANGES_MAX (256 * MIB)

bool read_time_limit(Reader *reader, void *milliseconds) {
    return read_duration(reader, milliseconds) &&
           site_check_limit(reader->site, TIME, *(uint64_t *)milliseconds, reader->error);
}

/* The key, which lies below the value, says which resource it is. */
static bool read_limit(Reader *reader, void *limit) {
    Resource resource = 0;
    while (!same_text(resource_names[resource], lua_tostring(reader->lua, -2)))
        resource++;
    if (!lua_isstring(reader->lua, -1))
        return read_expecting(reader, "text or a number");
    return amount_parse(resource, lua_tostring(reader->lua, -1), limit, reader->error) &&
           site_check_limit(reader->site, resource, *(uint64_t *)limit, reader->error);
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
        {0},
    };
    return read_fields(reader, fields, environment);
}

static bool read_base(Reader *reader, void *unused) {
    (void)unused;
    return read_choice(reader, ARGV("system"), &(int){0});
}

static bool read_scratch(Reader *reader, void *memory_scratch) {
    int index = 0;
    bool sound = read_choice(reader, ARGV("disk", "memory"), &index);
    *(Switch *)memory_scratch = index ? YES : NO;
    return sound;
}

static bool read_root(Reader *reader, void *root) {
    return read_switch(reader, root) &&
           (*(Switch *)root == NO || site_check_root(reader->site, reader->error));
}

static bool read_workdir(Reader *reader, void *workdir) {
    AUTO_FREE char *written = NULL;
    if (!read_text(reader, &written))
        return false;
    const char *path = *(char **)workdir = path_clean(written);
    if (!path || *path != '/' || !path[1] || strlen(path) > WORD_MAX / 2)
        return fail(reader->error, "must be an absolute path below /, such as \"/app\"");
    for (const char *const *own = ARGV("/etc", "/tmp", "/run", "/var", "/home", "/verify"); *own;
         own++)
        if (same_text(path, *own))
            return fail(reader->error, "the workspace would hide the sandbox's own %s", *own);
    return base_check_path(path, reader->error);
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
        {"base", read_base, 0, false},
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
    return read_fields(reader, fields, environment);
}

#define TAKE(field) (into->field = over->field ? over->field : into->field)

void environment_merge(Environment *into, const Environment *over) {
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++)
        TAKE(limits.of[resource]);
    TAKE(output_max);
    TAKE(changes_max);
    TAKE(memory_scratch);
    TAKE(root);
    if (over->workdir) {
        free(into->workdir);
        into->workdir = copy_text(over->workdir);
    }
    strings_merge_variables(&into->variables, &over->variables);
    network_merge(&into->network, over->network);
    access_merge(&into->secrets, over->secrets);
    access_merge(&into->target, over->target);
    access_merge(&into->location, over->location);
    for (size_t i = 0; i < over->shared.count; i++)
        if (!strings_contain(&into->shared, over->shared.items[i]))
            strings_add(&into->shared, over->shared.items[i]);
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
    if (!environment->workdir)
        environment->workdir = copy_text(DEFAULT_WORKDIR);
}

void environment_add_variables(const Environment *environment, Strings *variables) {
    base_add_variables(variables, environment->root == YES);
    strings_merge_variables(variables, &environment->variables);
    AUTO_BUFFER path = {0};
    for (size_t i = 0; i < environment->path.count; i++) {
        AUTO_FREE char *folder = path_join(environment->workdir, environment->path.items[i]);
        buffer_printf(&path, "%s:", folder);
    }
    buffer_add_text(&path, strings_get_variable(variables, "PATH"));
    strings_set_variable(variables, "PATH", path.data);
}

void environment_free(Environment *environment) {
    free(environment->workdir);
    strings_free(&environment->variables);
    strings_free(&environment->shared);
    strings_free(&environment->path);
    json_free(&environment->network);
    json_free(&environment->secrets);
    json_free(&environment->target);
    json_free(&environment->location);
}
