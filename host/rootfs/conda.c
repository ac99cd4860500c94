/* Activating a conda environment. Its packages bring scripts that set variables such as JAVA_HOME
 * and GDAL_DATA, without which they don't work. The scripts run in a sandbox that is thrown away.
 */
#include "rootfs/internal.h"

#define BEFORE "/tmp/variables-before"
#define AFTER "/tmp/variables-after"
#define SCRIPT                                                                                     \
    "cat /proc/self/environ >" BEFORE "\n"                                                         \
    "for script in \"$CONDA_PREFIX\"/etc/conda/activate.d/*.sh; do\n"                              \
    "    if [ -f \"$script\" ]; then . \"$script\"; fi\n"                                          \
    "done\n"                                                                                       \
    "cat /proc/self/environ >" AFTER

typedef struct {
    char *state; /* the file in which `conda env config vars` keeps the user's own variables */
    Strings *changed;
} Activation;

static bool read_variables(Sandbox *sandbox, const char *path, Strings *variables, Error *error) {
    AUTO_BUFFER text = {};
    if (!sandbox_read(sandbox, path, MIB, &text, error))
        return fail_within(error, "%s", path);
    for (size_t at = 0; at < text.length; at += strlen(text.data + at) + 1)
        strings_add(variables, text.data + at);
    return true;
}

static bool find_changed(Sandbox *sandbox, void *context, Error *error) {
    const Activation *activation = context;
    AUTO_STRINGS before = {};
    AUTO_STRINGS after = {};
    AUTO_BUFFER text = {};
    if (!read_variables(sandbox, BEFORE, &before, error) ||
        !read_variables(sandbox, AFTER, &after, error))
        return false;
    for (size_t i = 0; i < after.count; i++)
        if (!strings_contain(&before, after.items[i]) &&
            !starts_with_any(after.items[i], ARGV("_=", "SHLVL=", "PWD=", "OLDPWD=")))
            strings_add(activation->changed, after.items[i]);
    if (!sandbox_read(sandbox, activation->state, MIB, &text, error))
        return error->code == ENOENT || fail_within(error, "%s", activation->state);
    AUTO_JSON *state = json_parse(buffer_text(&text), text.length, error);
    JSON_EACH (variable, json_get(state, "env_vars"))
        if (variable->string && !same_text(json_as_text(variable), "***unset***"))
            strings_set_variable(activation->changed, variable->string, json_as_text(variable));
    return state || fail_within(error, "%s", activation->state);
}

bool conda_activate(Rootfs *rootfs, const char *path, Strings *changed, Error *error) {
    AUTO_FREE char *state = path_join(path, "conda-meta/state");
    AUTO_STRINGS argv = {};
    AUTO_STRINGS variables = {};
    strings_add_each(&argv, ARGV(rootfs->has_bash ? "bash" : "sh", "-c", SCRIPT));
    rootfs_add_variables(rootfs, &rootfs->user, &variables);
    ImageUser user = {.uid = rootfs->user.ids.uid, .gid = rootfs->user.ids.gid};
    BuildCommand command = {&argv, &variables, rootfs->cwd, .user = &user};
    SandboxSpec spec = {};
    if (!rootfs_finish(rootfs, nullptr, false, error) || !store_commit(rootfs->store, error))
        return false;
    rootfs_fill_spec(rootfs, &spec);
    return builder_run(&spec, &(Builder){.commands = &command, .command_count = 1}, find_changed,
                       &(Activation){state, changed}, error) ||
           fail_within(error, "can't activate it");
}
