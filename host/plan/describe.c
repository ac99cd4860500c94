/* A plan in other forms: run.json, text for `check`, and a digest. */
#include "plan/models.h"
#include "results/run_folder.h"

#include <inttypes.h>

#define TASKS_SHOWN 20

static cJSON *task_to_json(const Plan *plan, const Task *task) {
    cJSON *object = cJSON_CreateObject();
    json_set_text(object, "id", task->id);
    json_set(object, "tags", json_new_strings(&task->tags));
    lua_State *lua = plan->script.lua;
    Error ignored;
    lua_rawgeti(lua, LUA_REGISTRYINDEX, task->meta);
    cJSON *meta = task->meta ? value_to_json(lua, -1, &ignored) : NULL;
    lua_pop(lua, 1);
    json_set(object, "meta", meta ? meta : cJSON_CreateObject());
    const Inputs *repos =
        task->gives.repos.count ? &task->gives.repos : &plan->experiment.gives.repos;
    AUTO_FREE char *url = repos->count ? url_without_secret(repos->items->repo.url) : NULL;
    json_set_text(object, "repo", url);
    return object;
}

static bool brings_files(const Contribution *gives) {
    return gives->repos.count || gives->fixtures.count;
}

static void set_word(cJSON *label, const char *word, char *reason) {
    json_set(label, word, reason ? cJSON_CreateString(reason) : cJSON_CreateTrue());
    free(reason);
}

/* A reason never holds the word that it denies, so a search for the word can be trusted. */
static cJSON *label_of(const Plan *plan) {
    char *empty = NULL, *shared = NULL, *unpinned = NULL;
    for (size_t t = 0; t < plan->task_count; t++) {
        const Task *task = plan->tasks[t];
        bool files = brings_files(&plan->experiment.gives) || brings_files(&task->gives);
        for (const Arm *arm = plan->arms; arm < plan->arms + plan->arm_count; arm++) {
            AUTO_ENVIRONMENT environment = plan_environment(plan, task, arm->treatment);
            if (!empty && !files && !brings_files(&arm->treatment->gives) &&
                !environment.shared.count)
                empty = format_text("task %s has no repo or fixtures", task->id);
            const cJSON *service = json_first(json_get(environment.network, "services"));
            if (!shared && service)
                shared = format_text("trials share the live service %s", service->string);
            if (!unpinned && (service || json_first(json_get(environment.network, "allow"))))
                unpinned = copy_text("what trials reach over the network can change");
            if (!unpinned && environment.shared.count)
                unpinned =
                    format_text("the shared folder %s can change", environment.shared.items[0]);
        }
    }
    cJSON *label = cJSON_CreateObject();
    set_word(label, "production-like", empty);
    set_word(label, "isolated", shared);
    set_word(label, "reproducible", unpinned);
    return label;
}

cJSON *plan_to_json(const Plan *plan) {
    cJSON *run = cJSON_CreateObject();
    json_set_number(run, "format", RUN_FORMAT);
    json_set_text(run, "name", plan->experiment.name);
    json_set_text(run, "file", plan->script.file);
    json_set_text(run, "created", format_now().text);
    json_set_text(run, "trialbox", VERSION);
    cJSON *tasks = json_set(run, "tasks", cJSON_CreateArray());
    for (size_t i = 0; i < plan->task_count; i++)
        cJSON_AddItemToArray(tasks, task_to_json(plan, plan->tasks[i]));
    cJSON *arms = json_set(run, "arms", cJSON_CreateArray());
    for (const Arm *arm = plan->arms; arm < plan->arms + plan->arm_count; arm++) {
        cJSON *object = cJSON_CreateObject();
        json_set_text(object, "agent", arm->agent->id);
        json_set_text(object, "model", arm->model);
        json_set_text(object, "treatment", arm->treatment->id);
        cJSON_AddItemToArray(arms, object);
    }
    json_set_number(run, "repeats", (double)plan->repeats);
    json_set_number(run, "total", (double)plan_total(plan));
    AUTO_ENVIRONMENT environment = plan_environment(plan, NULL, NULL);
    cJSON *limits = json_set(run, "limits", cJSON_CreateObject());
    for (Resource resource = MEMORY; resource < RESOURCE_COUNT; resource++)
        json_set_number(limits, resource_names[resource],
                        (double)environment.limits.of[resource] / (resource == TIME ? 1000 : 1));
    json_set(run, "label", label_of(plan));
    json_set(run, "pins", pins_to_json(&plan->pins));
    return run;
}

static void add_limits(Buffer *line, const Environment *environment) {
    for (Resource resource = MEMORY; resource < RESOURCE_COUNT; resource++) {
        uint64_t limit = environment->limits.of[resource];
        if (limit)
            buffer_printf(line, ", %s %s", resource_names[resource],
                          amount_format(resource, limit).text);
    }
}

static void add_contribution(Buffer *line, const Contribution *gives) {
    access_describe(line, gives->environment.network, gives->environment.secrets);
    const Inputs *lists[] = {&gives->repos, &gives->fixtures};
    for (size_t list = 0; list < LENGTH(lists); list++) {
        for (size_t i = 0; i < lists[list]->count; i++) {
            const Input *input = &lists[list]->items[i];
            AUTO_FREE char *url = list ? NULL : url_without_secret(input->repo.url);
            buffer_printf(line, ", %s %s%s%s", url ? "repo" : "fixture",
                          url           ? url
                          : input->path ? input->path
                                        : input->at,
                          input->repo.ref ? " at " : "", input->repo.ref ? input->repo.ref : "");
        }
    }
    const Environment *environment = &gives->environment;
    for (size_t i = 0; i < environment->variables.count; i++)
        buffer_printf(line, ", variable %.*s", (int)strcspn(environment->variables.items[i], "="),
                      environment->variables.items[i]);
    for (size_t i = 0; i < environment->path.count; i++)
        buffer_printf(line, ", tools in %s", environment->path.items[i]);
    for (size_t i = 0; i < environment->shared.count; i++)
        buffer_printf(line, ", shared folder %s", environment->shared.items[i]);
    if (environment->root)
        buffer_add_text(line, environment->root == YES ? ", as root" : ", not as root");
    add_limits(line, environment);
}

/* `details` is a list in which each item starts with a comma and a space. */
static void print_item(FILE *out, const char *name, const Buffer *details) {
    AUTO_BUFFER line = {0};
    text_escape_line(&line, name, 200);
    if (details->length) {
        buffer_add_text(&line, ":");
        text_escape_line(&line, details->data + 1, 400);
    }
    fprintf(out, "  %s\n", line.data);
}

static void print_arm(const Plan *plan, const Arm *arm, FILE *out) {
    const Arm *baseline = plan->arms;
    AUTO_FREE char *name = format_text("%s%s%s · %s", arm->agent->id, arm->model ? " · " : "",
                                       arm->model ? arm->model : "", arm->treatment->id);
    AUTO_BUFFER details = {0};
    if (arm == baseline && plan->arm_count > 1)
        buffer_add_text(&details, ", the baseline");
    if (arm->agent != baseline->agent)
        buffer_add_text(&details, ", another agent");
    if (arm->model && (!baseline->model || !same_text(arm->model, baseline->model)))
        buffer_add_text(&details, ", another model");
    if (arm->treatment != baseline->treatment || arm == baseline) {
        size_t length = details.length;
        if (arm->treatment->prompt.length)
            buffer_printf(&details, ", %zu more bytes of prompt", arm->treatment->prompt.length);
        add_contribution(&details, &arm->treatment->gives);
        if (arm != baseline && details.length == length)
            buffer_add_text(&details, ", a treatment that adds no prompt, file or variable");
    }
    print_item(out, name, &details);
}

void plan_print(const Plan *plan, FILE *out) {
    text_print(
        out, "%s: %" PRIu64 " trials (tasks %zu × arms %zu × repeats %" PRIu64 ")\n\nTasks\n",
        plan->experiment.name, plan_total(plan), plan->task_count, plan->arm_count, plan->repeats);
    for (size_t i = 0; i < plan->task_count && i < TASKS_SHOWN; i++) {
        AUTO_BUFFER details = {0};
        add_contribution(&details, &plan->experiment.gives);
        add_contribution(&details, &plan->tasks[i]->gives);
        if (!plan_verifier(plan, plan->tasks[i]))
            buffer_add_text(&details, ", no verifier");
        print_item(out, plan->tasks[i]->id, &details);
    }
    if (plan->task_count > TASKS_SHOWN)
        fprintf(out, "  and %zu more\n", plan->task_count - TASKS_SHOWN);
    fputs("Arms\n", out);
    for (size_t i = 0; i < plan->arm_count; i++)
        print_arm(plan, &plan->arms[i], out);
    AUTO_ENVIRONMENT environment = plan_environment(plan, NULL, NULL);
    AUTO_BUFFER limits = {0};
    add_limits(&limits, &environment);
    fprintf(out, "Limits\n %s\n", buffer_text(&limits) + 1);
    plan_print_budgets(plan, out);
}

static void hash_layers(Hasher *hasher, const Layers *layers, size_t first) {
    for (size_t i = first; i < layers->count; i++)
        hasher_add_text(hasher, layers->items[i].name.hex);
}

void plan_hash_task(const Plan *plan, size_t index, Hasher *hasher) {
    const Task *task = plan->tasks[index];
    const Verifier *verifier = plan_verifier(plan, task);
    hasher_add_text(hasher, task->id);
    hasher_add_text(hasher, buffer_text(&task->prompt));
    hasher_add_strings(hasher, &task->solution.run.argv);
    if (verifier) {
        hasher_add_strings(hasher, &verifier->run.argv);
        hasher_add_strings(hasher, &verifier->changes);
        hasher_add_strings(hasher, &verifier->variables);
    }
    for (const Arm *arm = plan->arms; arm < plan->arms + plan->arm_count; arm++) {
        const Footing *footing = plan_footing(plan, index, arm->treatment);
        AUTO_ENVIRONMENT environment = plan_environment(plan, task, arm->treatment);
        hasher_add(hasher, &environment.limits, sizeof environment.limits);
        hasher_add_strings(hasher, &environment.variables);
        hasher_add_text(hasher, buffer_text(&arm->treatment->prompt));
        hash_layers(hasher, &footing->start, 1);
        hash_layers(hasher, &footing->verifier, 0);
        hash_layers(hasher, &footing->solution, 0);
    }
}

Digest plan_digest(const Plan *plan) {
    Hasher hasher;
    hasher_start(&hasher);
    for (size_t i = 0; i < plan->task_count; i++)
        plan_hash_task(plan, i, &hasher);
    for (const Arm *arm = plan->arms; arm < plan->arms + plan->arm_count; arm++) {
        hasher_add_strings(&hasher, &arm->agent->run.argv);
        hasher_add_strings(&hasher, &arm->agent->variables);
    }
    return hasher_finish(&hasher);
}

Digest plan_start_digest(const Plan *plan) {
    Hasher hasher;
    hasher_start(&hasher);
    for (size_t task = 0; task < plan->task_count; task++) {
        for (const Arm *arm = plan->arms; arm < plan->arms + plan->arm_count; arm++) {
            const Layers *layers = &plan_footing(plan, task, arm->treatment)->start;
            for (size_t i = 0; i < layers->count; i++)
                if (layers->items[i].kind == LAYER_WORK)
                    hasher_add_text(&hasher, layers->items[i].name.hex);
            hasher_add_text(&hasher, "");
        }
    }
    return hasher_finish(&hasher);
}
