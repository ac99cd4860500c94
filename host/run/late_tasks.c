/* The tasks that are still being prepared when a run begins. Each is checked, saved and handed to
 * the scheduler as it becomes ready. */
#include "plan/agent_programs.h"
#include "plan/prepare.h"
#include "run/reopen.h"
#include "run/trial.h"

/* Saving newly pinned tasks writes all of them, so each pause is this many times what that took. */
#define PAUSE_PER_SAVE 5

/* A task's pins are on the disk before its first trial begins, so `resume` can hold it to them. */
static bool release_tasks(Run *run, Error *error) {
    Plan *plan = run->plan;
    bool holds = plan_update_pins(plan, error) && plan_check_late_drift(plan, error);
    plan_tell_notices(plan);
    if (!holds || !plan_check_agent_programs(plan, false, error) ||
        !run_save_pinned(plan, run->writer.folder, error))
        return false;
    AUTO_JSON *pinned = plan_call(plan, "pinned_tasks", nullptr, error);
    if (!pinned || !proofs_add(run->proofs, pinned, error))
        return false;
    JSON_EACH (task, pinned)
        run->ready[(size_t)task->valuedouble] = true;
    run->display.unprepared = plan->size.tasks - (uint64_t)cJSON_GetArraySize(pinned);
    run->looks_again = true;
    fiber_wake(run->supervisor);
    return true;
}

static bool follow_preparation(Run *run, Error *error) {
    Plan *plan = run->plan;
    size_t released = 0;
    for (uint64_t due = 0; !fiber_cancelled() && !*run->budget_spent;) {
        if (plan->pinned_count > released && (clock_now() >= due || !plan->preparation)) {
            uint64_t before = fiber_clock();
            released = plan->pinned_count;
            if (!release_tasks(run, error))
                return false;
            due = clock_now() + PAUSE_PER_SAVE * (fiber_clock() - before);
        }
        if (!plan->preparation)
            break;
        if (!plan_prepare_more(plan, plan->pinned_count > released ? due : clock_now() + SECOND,
                               error))
            return false;
    }
    return true;
}

/* Nothing is saved until the first proofs have ended. The process that prepares would stall if it
 * were not heard. */
static bool listen_while_proving(Run *run, Error *error) {
    while (run->workers && run->plan->preparation && !fiber_cancelled())
        if (!plan_prepare_more(run->plan, NEVER, error))
            return false;
    return true;
}

/* After a mistake in a late task, the trials under way go on, as they may have cost money. */
static void prepare_the_rest(void *context) {
    Run *run = context;
    Error error;
    fiber_set_token(&run->cancel);
    run->preparer = fiber_current();
    bool done = (run->only_proves ? listen_while_proving : follow_preparation)(run, &error);
    if (!done && !run->signal)
        run_take_signal(run); /* Ctrl-C also ends the processes that prepare */
    if (!done && !run->cancel.cancelled) {
        run->error = error;
        run->stopped = true;
    }
    if (!done || !run->only_proves)
        plan_stop_preparing(run->plan);
    run->preparer = nullptr;
    run->is_preparing = false;
    fiber_wake(run->supervisor);
}

void late_tasks_follow(Run *run) {
    if (!(run->is_preparing = plan_is_partial(run->plan)))
        return;
    run->ready = allocate(run->plan->size.tasks, 1);
    if (!run->skipped)
        run->skipped = allocate(plan_total(run->plan), 1);
    fiber_start(prepare_the_rest, run);
}
