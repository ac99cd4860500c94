/* The order of a run's trials, which gives each its id. */
#include "plan/plan.h"

#include <assert.h>

uint64_t size_total(const PlanSize *size) {
    return size->tasks * size->arms * size->repeats;
}

uint64_t plan_total(const Plan *plan) {
    return size_total(&plan->size);
}

uint64_t plan_first_total(const Plan *plan) {
    return size_total(plan->earlier_count ? plan->earlier_sizes : &plan->size);
}

/* Trials go repeat by repeat and task by task, with all arms in a row. The arm that goes first
 * moves on with each task and each repeat, so drift in time favours none, and a run that is cut
 * short is balanced. `n` counts the trials that `now` has and `before` lacks. */
static PlannedTrial find_added(PlanSize before, PlanSize now, uint64_t n) {
    uint64_t new_arms = now.arms - before.arms, for_old_tasks = before.tasks * new_arms;
    uint64_t per_repeat = for_old_tasks + (now.tasks - before.tasks) * now.arms, repeat = 0;
    if (n >= before.repeats * per_repeat) { /* in a new repeat, every task is as good as new */
        n -= before.repeats * per_repeat;
        repeat = before.repeats;
        per_repeat = now.tasks * now.arms;
        before.tasks = for_old_tasks = 0;
    }
    repeat += n / per_repeat;
    n %= per_repeat;
    bool is_old = n < for_old_tasks;
    uint64_t arms = is_old ? new_arms : now.arms, place = is_old ? n : n - for_old_tasks;
    uint64_t task = place / arms + (is_old ? 0 : before.tasks);
    return (PlannedTrial){.task = task,
                          .arm = now.arms - arms + (place + task + repeat) % arms,
                          .repeat = repeat + 1};
}

/* Each `extend` numbers its trials after all earlier ones, so no id ever changes. */
PlannedTrial plan_trial(const Plan *plan, uint64_t index) {
    assert(index < plan_total(plan));
    PlanSize before = {}, now = plan->size;
    for (size_t i = 0; i < plan->earlier_count; i++) {
        if (index < size_total(&plan->earlier_sizes[i])) {
            now = plan->earlier_sizes[i];
            break;
        }
        before = plan->earlier_sizes[i];
    }
    PlannedTrial trial = find_added(before, now, index - size_total(&before));
    trial.index = index;
    return trial;
}

cJSON *plan_call_for(const Plan *plan, const char *name, PlannedTrial trial, Error *error) {
    cJSON *which = cJSON_CreateObject();
    json_set_number(which, "task", (double)trial.task);
    json_set_number(which, "arm", (double)trial.arm);
    if (trial.is_proof)
        json_set(which, "is_proof", cJSON_CreateTrue());
    return plan_call(plan, name, which, error);
}
