/* What is said to an agent that gets more than one prompt. plugins/trialbox/turns/ words it. */
#include "run/trial.h"

#define USER_TIME (10 * MINUTE)

bool conversation_is_wanted(const Trial *trial) {
    return trial->turns.list || json_get(trial->spec, "simulated_user");
}

/* Begins a call of a function in plugins/trialbox/turns/, with the trial pushed. */
static void begin_call(Trial *trial, const char *name, uint64_t deadline, Call *call) {
    call_begin(&trial->run->plan->script, trial->run->calls, deadline, call);
    lua_pushfstring(call->lua, "turns.%s", name);
    lua_trial_push(call->lua, trial);
}

/* Makes the trial's prompt what the agent is to be told. */
static bool tell(Trial *trial, const char *text, bool is_new, Error *error) {
    AUTO_CALL call = {};
    AUTO_BUFFER said = {};
    const char *more = is_new ? json_text(json_get(trial->spec, "treatment"), "prompt", "") : "";
    json_add_bytes(&said, text);
    buffer_add_text(&said, said.length && *more ? "\n\n" : "");
    json_add_bytes(&said, more);
    begin_call(trial, "conversation.tell", NEVER, &call);
    lua_pushlstring(call.lua, buffer_text(&said), said.length);
    lua_pushboolean(call.lua, is_new);
    lua_pushboolean(call.lua, json_flag(trial->agent, "continues"));
    lua_pushinteger(call.lua, (lua_Integer)++trial->turns.prompts);
    if (!call_run(&call, 1, error))
        return trial_fail(trial, error);
    size_t length;
    const char *told = lua_tolstring(call.lua, -1, &length);
    buffer_resize(&trial->prompt, 0);
    buffer_add(&trial->prompt, told, length);
    steps_add_prompt(trial, &said);
    return true;
}

static bool note_answer(Trial *trial, Error *error) {
    AUTO_CALL call = {};
    begin_call(trial, "conversation.hear", NEVER, &call);
    lua_pushlstring(call.lua, buffer_text(&trial->answer), trial->answer.length);
    return call_run(&call, 0, error) || trial_fail(trial, error);
}

static bool take_turn(Trial *trial, const char *text, bool is_new, Error *error) {
    if (!tell(trial, text, is_new, error) || trial->failed || trial->stopped)
        return !trial->failed;
    agent_set_variables(trial);
    AUTO_FREE char *number = format_text("%zu", trial->turns.prompts);
    strings_set_variable(&trial->variables, "TRIALBOX_TURN", number);
    if (!is_new && json_flag(trial->agent, "continues"))
        strings_set_variable(&trial->variables, "TRIALBOX_CONTINUING", "1");
    buffer_resize(&trial->answer, 0);
    trial->has_message = false;
    json_set_text(trial->row, "exit_code", nullptr);
    bool acted = agent_run(trial, error);
    ClockMark mark = trial_mark_clock(trial);
    network_end_turn(trial);
    trial_charge(trial, mark, 0);
    steps_end_line(trial);
    steps_add_answer(trial);
    return note_answer(trial, &(Error){}) && acted;
}

/* Returns what the simulated user says next, or nullptr. A function's failure may hang on what the
 * agent said, so it is friction. A provider's has made the trial an error already (judge.c). */
static cJSON *hear_user(Trial *trial, const cJSON *user, cJSON *noted) {
    AUTO_CALL call = {};
    Error error;
    ClockMark mark = trial_mark_clock(trial);
    begin_call(trial, "user.reply", clock_now() + USER_TIME, &call);
    value_push(call.lua, user);
    if (json_count(user, "run")) {
        lua_rawgeti(call.lua, LUA_REGISTRYINDEX, (lua_Integer)json_count(user, "run"));
        lua_setfield(call.lua, -2, "run");
    }
    trial->turns.user_speaks = trial->in_hook = true;
    cJSON *reply = call_run(&call, 1, &error) ? value_to_json(call.lua, -1, &error) : nullptr;
    trial->turns.user_speaks = trial->in_hook = false;
    trial->clock.waited += clock_now() - mark.time;
    trial_charge(trial, mark, 0);
    if (cJSON_IsString(reply))
        return reply;
    if (!reply && !json_get(noted, "ended")) {
        error_add_context(&error, "simulated_user");
        row_add_friction(trial, error.text);
    }
    if (!json_get(noted, "ended"))
        json_set_text(noted, "ended", reply ? "done" : "failure");
    cJSON_Delete(reply);
    return nullptr;
}

static bool can_go_on(const Trial *trial) {
    return !trial->failed && !trial->stopped && !trial->timed_out && !trial->abandoned &&
           !fiber_cancelled() && !sandbox_is_lost(trial->sandbox);
}

static bool talk_with_user(Trial *trial, const cJSON *user, Error *error) {
    cJSON *noted = json_get(trial->row, "simulated_user");
    noted = noted ? noted : cJSON_AddObjectToObject(trial->row, "simulated_user");
    json_set_number(noted, "replies", json_number(noted, "replies", 0));
    cJSON_DeleteItemFromObjectCaseSensitive(noted, "ended");
    for (uint64_t count = 0; can_go_on(trial) && count < json_count(user, "replies"); count++) {
        AUTO_JSON *reply = hear_user(trial, user, noted);
        if (!reply)
            return true;
        json_set_number(noted, "replies", json_number(noted, "replies", 0) + 1);
        if (can_go_on(trial) && !take_turn(trial, reply->valuestring, false, error))
            return false;
    }
    json_set_text(noted, "ended", can_go_on(trial) ? "replies" : "agent");
    return true;
}

/* Nobody answers a solution, or an agent that proves a task. */
bool conversation_hold(Trial *trial, const char *prompt, bool is_new, Error *error) {
    const cJSON *user = json_get(trial->spec, "simulated_user");
    bool listens = !json_flag(trial->agent, "solves") && json_count(trial->spec, "agent_number");
    trial->timed_out = false;
    trial->step_hook_time = 0;
    trial_start_clock(trial, trial->limits.of[TIME]);
    bool acted = take_turn(trial, prompt, is_new, error) &&
                 (!user || !listens || talk_with_user(trial, user, error));
    trial->turns.spent += trial_time_spent(trial);
    trial->turns.given_back += trial_time_given_back(trial);
    return acted;
}

bool conversation_finish(Trial *trial, Error *error) {
    AUTO_CALL call = {};
    trial_set_prompt(trial);
    begin_call(trial, "conversation.finish", NEVER, &call);
    lua_pushlstring(call.lua, buffer_text(&trial->prompt), trial->prompt.length);
    value_push_text(call.lua, json_text(trial->spec, "prompt", ""));
    return call_run(&call, 0, error) || trial_fail(trial, error);
}
