#include "plan/agent_programs.h"

#include "plan/sandbox_view.h"
#include "rootfs/inputs/system_base.h"
#include "util/files.h"

#define FIRST_LINE_MAX 256 /* as in the kernel */

/* One agent in one start. */
typedef struct {
    const Plan *plan;
    SandboxView view;
    Strings variables;
    const char *folder; /* where the command's `cd` has led, or "" */
    StringMap digests;  /* of files on this machine, by path */
    /* Most starts differ only in their workspaces, and most programs are found without a look
     * there. This set has the programs, and the whole starts, that have passed in that way. */
    Map passed;
} Search;

static void search_free(Search *search) {
    sandbox_view_free(&search->view);
    strings_free(&search->variables);
    map_free(&search->digests);
    map_free(&search->passed);
}

static bool can_run(const ViewedFile *file) {
    return file->unknown || (S_ISREG(file->mode) && file->mode & 0111);
}

static ViewedFile find_file(Search *search, const char *name) {
    AUTO_FREE char *path = path_join(search->folder, name);
    return sandbox_view_find(&search->view, path);
}

/* As a shell does. If nothing on PATH can be run, it is the first file of that name. */
static ViewedFile find_program(Search *search, const char *name) {
    if (strchr(name, '/'))
        return find_file(search, name);
    AUTO_FREE char *folders =
        format_text("%s:" AGENT_PATH, strings_get_variable(&search->variables, "PATH"));
    ViewedFile best = {};
    for (char *rest = folders; rest && !can_run(&best);) {
        AUTO_FREE char *path = path_join(strsep(&rest, ":"), name);
        ViewedFile file = find_file(search, path);
        bool better = can_run(&file) || (S_ISREG(file.mode) && !best.mode);
        viewed_file_free(better ? &best : &file);
        best = better ? file : best;
    }
    return best;
}

/* The file of that name beside the experiment, or nullptr. The caller frees it. */
static char *find_beside(const Search *search, const char *name) {
    AUTO_FREE char *path = path_join(search->plan->script.folder, name);
    struct stat status;
    return *name != '/' && !*search->folder && stat(path, &status) == 0 && S_ISREG(status.st_mode)
               ? copy_text(path)
               : nullptr;
}

static bool fail_as_missing(const Search *search, const char *name, Error *error) {
    AUTO_FREE char *beside = find_beside(search, name);
    if (!beside)
        return fail(error, "the sandbox has no \"%s\"", name);
    return fail(error,
                "\"%s\" lies beside the experiment, but not in the sandbox; list it in the agent's "
                "`files`, and write " AGENT_PATH "/%s",
                name, path_name(name));
}

/* "" for a file that can't be read. */
static const char *digest_file(Search *search, const char *path) {
    AUTO_BUFFER text = {};
    if (!map_get(&search->digests, path))
        map_set(&search->digests, path,
                file_read(path, GIB, &text, IGNORED) ? digest_of(text.data, text.length).hex : "");
    return map_get(&search->digests, path);
}

/* A run keeps to its own copies, whatever has become of the file since. */
static bool could_be_meant(const Plan *plan, const char *beside) {
    struct stat status;
    return !plan->recorded_at || (!plan->has_old_plan_pin && stat(beside, &status) == 0 &&
                                  status.st_ctime < plan->recorded_at);
}

/* `file` is what the sandbox has under that name. */
static bool check_only_one(Search *search, const char *name, const ViewedFile *file, Error *error) {
    AUTO_FREE char *beside = S_ISREG(file->mode) ? find_beside(search, name) : nullptr;
    if (!beside || !could_be_meant(search->plan, beside))
        return true;
    if (!sandbox_view_make_readable(&search->view, file, error))
        return false;
    if (same_text(digest_file(search, beside), digest_file(search, file->path)))
        return true;
    return fail(error,
                "\"%s\" could be the file beside the experiment, or the other one in the "
                "workspace. For the first, list it in the agent's `files` and write " AGENT_PATH
                "/%s; for the second, write %s/%s",
                name, path_name(name), search->view.layout->cwd,
                name + (starts_with(name, "./") ? 2 : 0));
}

/* A script's first line names its interpreter: "#!/bin/bash", or "#!/usr/bin/env python3". */
static bool check_interpreter(Search *search, const char *name, const char *path, Error *error) {
    char line[FIRST_LINE_MAX + 1] = "", *rest;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, line, FIRST_LINE_MAX) < 2 || !starts_with(line, "#!"))
        return true;
    *strchrnul(line, '\n') = '\0';
    for (const char *word = strtok_r(line + 2, " \t", &rest); word && !strchr(word, '=');) {
        AUTO_VIEWED_FILE file = find_program(search, word);
        if (*word != '-' && !can_run(&file))
            return fail(error, "\"%s\" needs \"%s\", which the sandbox lacks", name, word);
        word = same_text(path_name(word), "env") ? strtok_r(nullptr, " \t", &rest) : nullptr;
    }
    return true;
}

static bool check_program(Search *search, const char *name, bool brought, Error *error) {
    AUTO_VIEWED_FILE file = find_program(search, name);
    if (strchr(name, '/') && !check_only_one(search, name, &file, error))
        return false;
    if (brought && !file.mode) {
        AUTO_FREE char *own = path_join(AGENT_PATH, name);
        viewed_file_free(&file);
        file = sandbox_view_find(&search->view, own);
    }
    if (file.unknown)
        return true;
    if (!file.mode)
        return fail_as_missing(search, name, error);
    if (!can_run(&file))
        return fail(error, "\"%s\" is not an executable file", name);
    return sandbox_view_make_readable(&search->view, &file, error) &&
           check_interpreter(search, name, file.path, error);
}

/* Adds to a key of `passed` all that a start has outside its workspace. */
static void add_surroundings(Buffer *key, const SandboxLayout *layout, const Layers *layers) {
    buffer_add(key, &layout, sizeof(void *));
    for (size_t i = 0; i < layers->count; i++)
        if (layers->items[i].kind != LAYER_WORK) {
            buffer_add_char(key, (char)layers->items[i].kind);
            buffer_add_text(key, layers->items[i].name.hex);
        }
}

static bool check_program_once(Search *search, const char *name, bool brought, Error *error) {
    SandboxView *view = &search->view;
    size_t looks = view->workspace_looks;
    AUTO_BUFFER key = {};
    buffer_printf(&key, "program %d %s%c%s%c%s%c", brought, name, '\0', search->folder, '\0',
                  strings_get_variable(&search->variables, "PATH"), '\0');
    add_surroundings(&key, view->layout, &view->layers);
    if (map_lookup(&search->passed, key.data, key.length))
        return true;
    if (!check_program(search, name, brought, error))
        return false;
    if (view->workspace_looks == looks)
        map_set_once(&search->passed, key.data, key.length, "");
    return true;
}

/* Bash also looks for a script on PATH. */
static bool check_script(Search *search, const char *program, const char *name, Error *error) {
    AUTO_VIEWED_FILE file = find_file(search, name);
    if (file.mode || file.unknown)
        return check_only_one(search, name, &file, error);
    AUTO_VIEWED_FILE on_path =
        same_text(path_name(program), "bash") ? find_program(search, name) : (ViewedFile){};
    return on_path.mode || on_path.unknown || fail_as_missing(search, name, error);
}

static bool check_agent(Search *search, const TrialLayers *layers, const cJSON *start,
                        const cJSON *agent, Error *error) {
    SandboxView *view = &search->view;
    view->layout = layers->layout;
    layers_free(&view->layers);
    layers_add_all(&view->layers, &layers->start);
    layers_add_all(&view->layers, &search->plan->agent_layers[json_count(agent, "number")]);
    strings_free(&search->variables);
    strings_add_all(&search->variables, &view->layout->users[USER_AGENT].variables);
    environment_add_variables(start, view->layout->cwd, &search->variables);
    json_add_variables(json_get(agent, "env"), &search->variables);
    JSON_EACH (needs, json_get(agent, "needs")) {
        const char *program = json_text(needs, "program", "");
        const char *script = json_text(needs, "script", nullptr);
        search->folder = json_text(needs, "folder", "");
        AUTO_VIEWED_FILE folder = sandbox_view_find(view, search->folder);
        if (*search->folder && !S_ISDIR(folder.mode))
            continue;
        if (!check_program_once(search, program, json_flag(needs, "brought"), error) ||
            (script && !check_script(search, program, script, error)))
            return false;
    }
    return true;
}

static bool check_start(Search *search, size_t number, Error *error) {
    const Plan *plan = search->plan;
    const TrialLayers *layers = &plan->starts[number];
    size_t looks = search->view.workspace_looks;
    AUTO_JSON *like =
        plan_call(plan, "agent_programs_like", cJSON_CreateNumber((double)number), error);
    if (!like)
        return false;
    AUTO_BUFFER key = {};
    buffer_printf(&key, "start %d ", like->valueint);
    add_surroundings(&key, layers->layout, &layers->start);
    if (map_lookup(&search->passed, key.data, key.length))
        return true;
    AUTO_JSON *start = plan_call(plan, "agent_programs", cJSON_CreateNumber((double)number), error);
    if (!start || (plan->builds_nothing && json_flag(start, "built")))
        return start;
    JSON_EACH (agent, json_get(start, "agents"))
        if (!check_agent(search, layers, start, agent, error)) {
            error_add_context(error, "the agent \"%s\" can't start on the task \"%s\"",
                              json_text(agent, "id", ""), json_text(start, "task", ""));
            return fail_at(plan, agent, error);
        }
    if (search->view.workspace_looks == looks)
        map_set_once(&search->passed, key.data, key.length, "");
    return true;
}

bool plan_check_agent_programs(Plan *plan, bool elsewhere, Error *error) {
    AUTO(search_free)
    Search search = {.plan = plan,
                     .view = {.store = &plan->store, .elsewhere = elsewhere, .is_early = true}};
    for (size_t i = 0; i < plan->start_count; i++) {
        if (!plan->starts[i].layout || plan->starts[i].has_checked_agents)
            continue;
        plan->starts[i].has_checked_agents = true;
        if (!plan->starts[i].failure && !check_start(&search, i, error) &&
            !(plan->builds_nothing && plan_note_fault(plan, i, error->text)))
            return false;
    }
    return true;
}
