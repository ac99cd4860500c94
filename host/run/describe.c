/* A plan as run.json. */
#include "plan/lock.h"
#include "results/run_folder.h"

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
                !environment.shared.count && !(environment.base && environment.base->source.what))
                empty = format_text("task %s has no repo or fixtures", task->id);
            const cJSON *service = json_first(json_get(environment.network, "services"));
            if (!shared && service)
                shared = format_text("trials share the live service %s", service->string);
            const Verifier *verifier = plan_verifier(plan, task);
            if (!unpinned && verifier && json_first(json_get(verifier->network, "allow")))
                unpinned = copy_text("what verifiers reach over the network can change");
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
    lock_write(plan, run);
    return run;
}
