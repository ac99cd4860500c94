/* What a plan's trials depend on, as digests. */
#include "plan/plan.h"

static void hash_layers(Hasher *hasher, const Layers *layers, size_t first) {
    for (size_t i = first; i < layers->count; i++)
        hasher_add_text(hasher, layers->items[i].identity.hex);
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
        const TrialLayers *footing = plan_footing(plan, index, arm->treatment);
        AUTO_ENVIRONMENT environment = plan_environment(plan, task, arm->treatment);
        hasher_add(hasher, &environment.limits, sizeof environment.limits);
        hasher_add_strings(hasher, &environment.variables);
        hasher_add_text(hasher, buffer_text(&arm->treatment->prompt));
        hasher_add_text(hasher, footing->setting->digest.hex);
        for (size_t i = 0; i < environment.service_count; i++) {
            hasher_add_strings(hasher, &environment.services[i]->run);
            hasher_add_strings(hasher, &environment.services[i]->ready);
            hasher_add_strings(hasher, &environment.services[i]->variables);
        }
        hash_layers(hasher, &footing->start, !footing->setting->on_image);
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
                    hasher_add_text(&hasher, layers->items[i].identity.hex);
            hasher_add_text(&hasher, "");
        }
    }
    return hasher_finish(&hasher);
}
