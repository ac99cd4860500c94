/* Calls from a trial into its plugins. */
#include "run/trial.h"

#define HOOK_TIME (5 * MINUTE)
/* Over all of a trial's steps, hooks may take as long as its agent may, and this much more. */
#define STEP_HOOKS_SLACK (10 * SECOND)
#define COMPUTE_MAX (10 * SECOND)

static const char *const event_names[HOOK_EVENT_COUNT] = {"on_start", "on_step", "on_finish"};

/* A trial with a short time limit does not wait long for a plugin that loops. */
static void begin_call(Trial *trial, int function, uint64_t deadline, Call *call) {
    call_begin(&trial->run->plan->script, function, deadline, call);
    call->compute_max = smaller(COMPUTE_MAX, trial->limits.of[TIME] + SECOND);
}

/* A hook's failure may hang on what the agent did, so after the start the trial goes on. But one
 * that watches steps may be a guard, and a pass that it did not watch is suspect. */
static void note_failure(Trial *trial, HookEvent event, const Error *error) {
    if (event == ON_START)
        trial_fail(trial, error);
    else if (event == ON_FINISH || !trial->hook_failure)
        row_add_friction(trial, error->text);
    if (event == ON_STEP && !trial->hook_failure)
        trial->hook_failure = format_text("a hook did not see every step: %s", error->text);
}

static void call_each(Trial *trial, HookEvent event, const cJSON *argument) {
    size_t number = 0;
    JSON_EACH (hook, json_get(trial->spec, "hooks")) {
        int function = (int)json_count(hook, event_names[event]);
        number++;
        if (!function || (trial->failed && event != ON_FINISH))
            continue;
        AUTO_CALL call = {};
        Error error;
        if (event == ON_STEP && trial->step_hook_time > trial->limits.of[TIME] + STEP_HOOKS_SLACK) {
            error_set(&error, "hooks have taken longer than the agent's time limit");
            note_failure(trial, event, &error);
            return;
        }
        if (event != ON_STEP)
            log_step("%s: calling hooks[%zu].%s", trial->id, number, event_names[event]);
        begin_call(trial, function, clock_now() + HOOK_TIME, &call);
        lua_trial_push(call.lua, trial);
        if (argument)
            value_push(call.lua, argument);
        trial->in_hook = true;
        if (!call_run(&call, 0, &error)) {
            error_add_context(&error, "hooks[%zu].%s", number, event_names[event]);
            note_failure(trial, event, &error);
        }
        trial->in_hook = false;
    }
}

/* An agent's function waits for the hooks of its steps, and gets that time back. A command does not
 * wait. Either could keep its trial going for ever with a flood of steps, if hooks had no end. */
void hooks_call(Trial *trial, HookEvent event, const cJSON *argument) {
    if (!json_first(json_get(trial->spec, "hooks")))
        return;
    ClockMark mark = trial_mark_clock(trial);
    uint64_t computed = fiber_clock();
    call_each(trial, event, argument);
    if (event != ON_STEP)
        return;
    trial->step_hook_time += clock_now() - mark.time;
    if (!trial->clock.call || trial->sandbox_busy)
        return;
    trial_charge(trial, mark, 0);
    /* Nor is a hook's computing the function's. */
    trial->clock.call->last_wait += fiber_clock() - computed;
}

void hooks_begin_call(Trial *trial, int function, Call *call) {
    begin_call(trial, function, NEVER, call);
    lua_sandbox_push(call->lua, trial);
    lua_trial_push(call->lua, trial);
    lua_pushlstring(call->lua, buffer_text(&trial->answer), trial->answer.length);
    lua_setfield(call->lua, -2, "answer");
}
