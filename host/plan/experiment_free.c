#include "plan/experiment.h"

static void free_contribution(Contribution *gives) {
    environment_free(&gives->environment);
    inputs_free(&gives->repos);
    inputs_free(&gives->fixtures);
}

static void free_verifier(Verifier *verifier) {
    strings_free(&verifier->run.argv);
    inputs_free(&verifier->files);
    strings_free(&verifier->changes);
    strings_free(&verifier->protect);
    strings_free(&verifier->restore);
    strings_free(&verifier->variables);
    json_free(&verifier->secrets);
    json_free(&verifier->judge);
    json_free(&verifier->network);
    strings_free(&verifier->clear);
    strings_free(&verifier->artifacts);
    free(verifier->user);
    free(verifier->private);
}

static void free_task(Task *task) {
    free(task->id);
    free(task->place.path);
    buffer_free(&task->prompt);
    strings_free(&task->tags);
    free_contribution(&task->gives);
    free_verifier(&task->verifier);
    strings_free(&task->solution.run.argv);
    inputs_free(&task->solution.files);
}

static void free_agent(Agent *agent) {
    free(agent->id);
    free(agent->access.provider);
    free(agent->access.steps);
    strings_free(&agent->access.extra_models);
    free(agent->place.path);
    strings_free(&agent->run.argv);
    inputs_free(&agent->files);
    strings_free(&agent->variables);
    strings_free(&agent->models);
}

static void free_treatment(Treatment *treatment) {
    free(treatment->id);
    free(treatment->place.path);
    buffer_free(&treatment->prompt);
    free_contribution(&treatment->gives);
}

void experiment_free(Experiment *experiment) {
    for (size_t i = 0; i < experiment->task_count; i++)
        free_task(&experiment->tasks[i]);
    for (size_t i = 0; i < experiment->agent_count; i++)
        free_agent(&experiment->agents[i]);
    for (size_t i = 0; i < experiment->treatment_count; i++)
        free_treatment(&experiment->treatments[i]);
    free(experiment->tasks);
    free(experiment->agents);
    free(experiment->treatments);
    free(experiment->hooks);
    free(experiment->name);
    json_free(&experiment->providers);
    json_free(&experiment->prices);
    json_free(&experiment->budgets);
    free_contribution(&experiment->gives);
    free_verifier(&experiment->verifier);
    *experiment = (Experiment){0};
}
