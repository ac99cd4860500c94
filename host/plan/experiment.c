#include "plan/experiment.h"

#include "util/files.h"
#include "util/process.h"

#define ID_LENGTH_MAX 1024

bool action_is_set(const Action *action) {
    return action->argv.count || action->function;
}

static bool read_action(Reader *reader, void *target) {
    Action *action = target;
    if (lua_isfunction(reader->lua, -1))
        return read_function(reader, &action->function);
    if (!lua_istable(reader->lua, -1) && lua_type(reader->lua, -1) != LUA_TSTRING)
        return read_expecting(reader, "a command or a function");
    return read_command(reader, &action->argv);
}

/* A verifier or a solution may be just what it runs. */
static bool is_action(lua_State *lua) {
    return !lua_istable(lua, -1) || lua_rawlen(lua, -1);
}

static bool read_sandbox_choice(Reader *reader, void *same) {
    int index = 0;
    bool ok = read_choice(reader, ARGV("fresh", "same"), &index);
    *(bool *)same = index;
    return ok;
}

/* No pattern at all must mean that no change carries over, and not that all do. */
static bool read_changes(Reader *reader, void *changes) {
    if (!read_strings(reader, changes))
        return false;
    if (!((Strings *)changes)->count)
        strings_add(changes, "/..");
    return true;
}

/* What is there is removed, so it may not be the workspace, which a relative path lies in. */
static bool read_own_paths(Reader *reader, void *target) {
    const Strings *paths = target;
    return read_paths(reader, target) &&
           (!(strings_contain(paths, "") || strings_contain(paths, "/")) ||
            fail(reader->error, "may not be / or the workspace itself"));
}

static bool read_private(Reader *reader, void *path) {
    AUTO_STRINGS paths = {0};
    if (lua_type(reader->lua, -1) != LUA_TSTRING)
        return read_expecting(reader, "text");
    return read_own_paths(reader, &paths) && (*(char **)path = copy_text(paths.items[0]));
}

static bool read_verifier(Reader *reader, void *target) {
    static const Field fields[] = {
        {"run", read_action, offsetof(Verifier, run), true},
        {"files", read_files, offsetof(Verifier, files), false},
        {"changes", read_changes, offsetof(Verifier, changes), false},
        {"protect", read_strings, offsetof(Verifier, protect), false},
        {"restore", read_strings, offsetof(Verifier, restore), false},
        {"env", read_variables, offsetof(Verifier, variables), false},
        {"secrets", read_secrets, offsetof(Verifier, secrets), false},
        {"judge", read_judge, offsetof(Verifier, judge), false},
        {"time", read_time_limit, offsetof(Verifier, time), false},
        {"pass_score", read_number, offsetof(Verifier, pass_score), false},
        {"user", read_name, offsetof(Verifier, user), false},
        {"network", read_allow, offsetof(Verifier, network), false},
        {"clear", read_own_paths, offsetof(Verifier, clear), false},
        {"private", read_private, offsetof(Verifier, private), false},
        {"artifacts", read_paths, offsetof(Verifier, artifacts), false},
        {"sandbox", read_sandbox_choice, offsetof(Verifier, same_sandbox), false},
        {0},
    };
    Verifier *verifier = target;
    verifier->pass_score = 1;
    if (is_action(reader->lua))
        return read_action(reader, &verifier->run);
    if (!read_fields(reader, fields, verifier))
        return false;
    bool filters = verifier->changes.count || verifier->protect.count || verifier->restore.count;
    return !(filters && verifier->same_sandbox) ||
           fail(reader->error, "in the agent's own sandbox no change can be held back; drop "
                               "`sandbox = \"same\"`, or `changes`, `protect` and `restore`");
}

static bool read_solution(Reader *reader, void *target) {
    static const Field fields[] = {
        {"run", read_action, offsetof(Solution, run), true},
        {"files", read_files, offsetof(Solution, files), false},
        {0},
    };
    return is_action(reader->lua) ? read_action(reader, &((Solution *)target)->run)
                                  : read_fields(reader, fields, target);
}

static bool read_meta(Reader *reader, void *reference) {
    if (!lua_istable(reader->lua, -1))
        return read_expecting(reader, "a table");
    AUTO_JSON *as_json = value_to_json(reader->lua, -1, reader->error);
    lua_pushvalue(reader->lua, -1);
    *(int *)reference = luaL_ref(reader->lua, LUA_REGISTRYINDEX);
    return as_json;
}

typedef struct {
    char *id;
    Place place;
} Named;

static bool read_id(Reader *reader, void *id) {
    const char *text = read_name(reader, id) ? *(char **)id : NULL;
    uint32_t code;
    for (size_t i = 0, size; text && text[i]; i += size)
        if (i >= ID_LENGTH_MAX || !(size = utf8_decode(text + i, strnlen(text + i, 4), &code)))
            return fail(reader->error, "must be UTF-8 text of at most %d bytes", ID_LENGTH_MAX);
    return text;
}

static bool read_named(Reader *reader, const Field *fields, void *target) {
    ((Named *)target)->place = reader_place(reader);
    return read_fields(reader, fields, target);
}

/* `env` comes after `environment`, and so wins over the `env` in it. */
#define CONTRIBUTION_FIELDS(Type)                                                                  \
    {"environment", read_environment, offsetof(Type, gives.environment), false},                   \
        {"env", read_variables, offsetof(Type, gives.environment.variables), false},               \
        {"secrets", read_secrets, offsetof(Type, gives.environment.secrets), false},               \
        {"artifacts", read_paths, offsetof(Type, gives.environment.artifacts), false},             \
        {"repos", read_repos, offsetof(Type, gives.repos), false}, {                               \
        "fixtures", read_fixtures, offsetof(Type, gives.fixtures), false                           \
    }

static bool read_task(Reader *reader, void *task) {
    static const Field fields[] = {
        {"id", read_id, offsetof(Task, id), true},
        {"prompt", read_bytes, offsetof(Task, prompt), false},
        {"tags", read_strings, offsetof(Task, tags), false},
        {"meta", read_meta, offsetof(Task, meta), false},
        CONTRIBUTION_FIELDS(Task),
        {"verify", read_verifier, offsetof(Task, verifier), false},
        {"solution", read_solution, offsetof(Task, solution), false},
        {0},
    };
    return read_named(reader, fields, task);
}

static bool read_models(Reader *reader, void *target) {
    Strings *models = target;
    if (!read_strings(reader, models))
        return false;
    for (size_t i = 0; i < models->count; i++)
        if (strings_contain(&(Strings){models->items, i}, models->items[i]))
            return fail(reader->error, "names \"%s\" twice", models->items[i]);
    return true;
}

static bool read_agent(Reader *reader, void *target) {
    static const Field fields[] = {
        {"id", read_id, offsetof(Agent, id), true},
        {"run", read_action, offsetof(Agent, run), false},
        {"solves", read_flag, offsetof(Agent, solves), false},
        {"files", read_files, offsetof(Agent, files), false},
        {"env", read_variables, offsetof(Agent, variables), false},
        {"models", read_models, offsetof(Agent, models), false},
        {"provider", read_name, offsetof(Agent, access.provider), false},
        {"extra_models", read_strings, offsetof(Agent, access.extra_models), false},
        {"steps", read_step_source, offsetof(Agent, access.steps), false},
        {0},
    };
    const Agent *agent = target;
    return read_named(reader, fields, target) && (agent->solves || action_is_set(&agent->run) ||
                                                  fail(reader->error, "\"run\" is missing"));
}

static bool read_treatment(Reader *reader, void *treatment) {
    static const Field fields[] = {
        {"id", read_id, offsetof(Treatment, id), true},
        {"prompt", read_bytes, offsetof(Treatment, prompt), false},
        CONTRIBUTION_FIELDS(Treatment),
        {0},
    };
    return read_named(reader, fields, treatment);
}

static bool read_hook(Reader *reader, void *hook) {
    static const Field fields[] = {
        {"on_start", read_function, offsetof(Hook, functions[ON_START]), false},
        {"on_step", read_function, offsetof(Hook, functions[ON_STEP]), false},
        {"on_finish", read_function, offsetof(Hook, functions[ON_FINISH]), false},
        {0},
    };
    return read_fields(reader, fields, hook);
}

static bool read_unique(Reader *reader, Read read, size_t size, void *items, size_t *count) {
    if (!read_list(reader, read, size, items, count))
        return false;
    AUTO(map_free) StringMap seen = {0};
    for (size_t i = 0; i < *count; i++) {
        const Named *named = (const Named *)(*(char **)items + i * size);
        const char *earlier = map_get(&seen, named->id);
        if (earlier) {
            error_set(reader->error, "%s has the id \"%s\" too", earlier, named->id);
            reader->placed = true;
            return fail_at(reader->script, &named->place, reader->error);
        }
        map_set(&seen, named->id, named->place.path);
    }
    return *count || fail(reader->error, "may not be empty");
}

static bool read_tasks(Reader *reader, void *target) {
    Experiment *experiment = target;
    return read_unique(reader, read_task, sizeof(Task), &experiment->tasks,
                       &experiment->task_count);
}

static bool read_agents(Reader *reader, void *target) {
    Experiment *experiment = target;
    return read_unique(reader, read_agent, sizeof(Agent), &experiment->agents,
                       &experiment->agent_count);
}

static bool read_treatments(Reader *reader, void *target) {
    Experiment *experiment = target;
    return read_unique(reader, read_treatment, sizeof(Treatment), &experiment->treatments,
                       &experiment->treatment_count);
}

static bool read_hooks(Reader *reader, void *target) {
    Experiment *experiment = target;
    return read_list(reader, read_hook, sizeof(Hook), &experiment->hooks, &experiment->hook_count);
}

bool experiment_read(Script *script, const Site *site, Experiment *experiment, Error *error) {
    static const Field fields[] = {
        {"name", read_id, offsetof(Experiment, name), false},
        {"trials", read_count, offsetof(Experiment, repeats), false},
        CONTRIBUTION_FIELDS(Experiment),
        {"verify", read_verifier, offsetof(Experiment, verifier), false},
        {"tasks", read_tasks, 0, true},
        {"agents", read_agents, 0, true},
        {"treatments", read_treatments, 0, false},
        {"hooks", read_hooks, 0, false},
        {"providers", read_providers, offsetof(Experiment, providers), false},
        {"prices", read_prices, offsetof(Experiment, prices), false},
        {"budget", read_budgets, offsetof(Experiment, budgets), false},
        {0},
    };
    *experiment = (Experiment){.repeats = 1};
    if (!lua_istable(script->lua, -1))
        return fail(error, "%s: it must end with `return tb.experiment { ... }`", script->shown);
    Reader reader = {.script = script, .site = site, .lua = script->lua, .error = error};
    bool ok = read_fields(&reader, fields, experiment);
    buffer_free(&reader.path);
    const char *file = path_name(script->file), *dot = strrchr(file, '.');
    if (!experiment->name)
        experiment->name =
            format_text("%.*s", dot && dot > file ? (int)(dot - file) : INT_MAX, file);
    if (!experiment->treatments)
        APPEND(experiment->treatments, experiment->treatment_count)->id = copy_text("baseline");
    return ok;
}
