/* trial:ask: a judge's or a simulated user's question to a model, metered apart from the agent's
 * calls. */
#include "run/trial.h"

#include "gateway/protocol.h"

#include <math.h>

#define QUESTION_SIZE_MAX (16 * MIB)
#define CONTROL_TIME (2 * MINUTE)

/* Takes the provider out of the question, and has the configuration name it instead. */
static bool configure(const Plan *plan, cJSON *question, cJSON *config, Error *error) {
    AUTO_JSON *provider = cJSON_DetachItemFromObject(question, "provider");
    AUTO_JSON *models = cJSON_CreateArray();
    cJSON_AddItemToArray(models, cJSON_Duplicate(json_get(question, "model"), true));
    if (!*json_text(question, "system", ""))
        cJSON_DeleteItemFromObject(question, "system");
    return plan_configure_models(plan, provider->valuestring, models, config, error);
}

/* The agent's work can make the prompt missing or too long. So the judge has failed only if the
 * question is wrong with an empty prompt too. */
static cJSON *check_question(lua_State *lua, Trial *trial, Error *error) {
    const Plan *plan = trial->run->plan;
    cJSON *question = plan_check(plan, "Question", lua, 2, error);
    if (strlen(json_text(question, "system", "")) + strlen(json_text(question, "prompt", "")) >
        QUESTION_SIZE_MAX) {
        error_set(error, "the question is over 16 MiB");
        json_free(&question);
    }
    if (question || !lua_istable(lua, 2))
        return question;
    lua_newtable(lua);
    for (lua_pushnil(lua); lua_next(lua, 2); lua_rawset(lua, 3)) {
        lua_pushvalue(lua, -2);
        lua_insert(lua, -2);
    }
    lua_pushliteral(lua, "");
    lua_setfield(lua, 3, "prompt");
    AUTO_JSON *control = plan_check(plan, "Question", lua, 3, IGNORED);
    trial->judge_failed &= !control;
    return nullptr;
}

/* An unknown amount, which is null, makes the sum unknown. */
static void add_amount(cJSON *sum, const char *key, double amount) {
    json_set_number(sum, key, amount + (json_get(sum, key) ? json_number(sum, key, NAN) : 0));
}

static void add_to_row(Trial *trial, const cJSON *totals, const cJSON *config) {
    const char *key = trial->turns.user_speaks ? "simulated_user" : "judge";
    cJSON *judge = json_get(trial->row, key);
    judge = judge ? judge : cJSON_AddObjectToObject(trial->row, key);
    json_set_copy(judge, "provider_host", json_get(config, "host"));
    add_amount(judge, "calls", json_number(totals, "calls", 0));
    add_amount(judge, "input", json_number(json_get(totals, "tokens"), "input", 0));
    add_amount(judge, "output", json_number(json_get(totals, "tokens"), "output", 0));
    add_amount(judge, "cost", network_replays(trial) ? 0 : json_number(totals, "cost", NAN));
}

/* What a call costs is known only after it. A cost that is unknown has spent a budget in money. */
static bool check_user_budget(Trial *trial, Error *error) {
    const cJSON *spent = trial->turns.user_spending;
    JSON_EACH (most, json_get(json_get(trial->spec, "simulated_user"), "budget")) {
        if (!spent || json_number(spent, most->string, NAN) < most->valuedouble)
            continue;
        json_set_text(json_get(trial->row, "simulated_user"), "ended", "budget");
        return fail(error, "the simulated user's budget of %s is spent", most->string);
    }
    return true;
}

/* A replay costs nothing, but must stop where its recording did. So this is kept beside the row. */
static void note_user_spending(Trial *trial, const cJSON *totals) {
    const cJSON *tokens = json_get(totals, "tokens");
    cJSON **spent = &trial->turns.user_spending;
    *spent = *spent ? *spent : cJSON_CreateObject();
    add_amount(*spent, "calls", json_number(totals, "calls", 0));
    add_amount(*spent, "tokens",
               json_number(tokens, "input", 0) + json_number(tokens, "output", 0));
    add_amount(*spent, "cost", json_number(totals, "cost", NAN));
}

static void note_user_outage(Trial *trial, const char *text) {
    Error error;
    error_set(&error, "the simulated user: %s", text);
    trial->network.outage |= !trial->failed;
    trial_fail(trial, &error);
}

/* Time in the provider's queue is given back to the plugin that asks. */
static cJSON *await_outcome(GatewayConnection *connection) {
    Call *call = call_current();
    while (call) {
        cJSON *event = gateway_await(connection, call->deadline);
        call->deadline += smaller(gateway_take_waited(connection), NEVER - call->deadline);
        if (event && !is_one_of(json_text(event, "event", ""), ARGV("diverged", "rate_limit")))
            return event;
        if (!event && (clock_now() >= call->deadline || fiber_cancelled()))
            break;
        cJSON_Delete(event);
    }
    return nullptr;
}

static cJSON *new_event(const char *name, const char *text) {
    cJSON *event = cJSON_CreateObject();
    json_set_text(event, "event", name);
    json_set_text(event, "text", text);
    return event;
}

/* Returns the gateway's event, or nullptr if none came in time. */
static cJSON *ask_once(Trial *trial, const cJSON *config, const cJSON *question) {
    Error error;
    GatewayConnection *connection = gateway_open(config, nullptr, 0, &error);
    if (!connection)
        return new_event("fault", error.text);
    log_step("%s: asking %s", trial->id, json_text(question, "model", ""));
    gateway_send(connection, "ask", cJSON_Duplicate(question, true));
    cJSON *event = await_outcome(connection);
    AUTO_JSON *totals = network_close_connection(trial, &connection, nullptr);
    add_to_row(trial, trial->branch.replaying ? nullptr : totals, config);
    if (trial->turns.user_speaks)
        note_user_spending(trial, totals);
    return event;
}

/* The gateway follows a failure with a control (gateway/server/ask.c). Silence gets the same here:
 * if the control is answered, the question is asked once more, with the time that it had. */
static cJSON *ask_with_control(Trial *trial, const cJSON *config, const cJSON *question) {
    static const char late[] = "no answer came in time";
    Call *call = call_current();
    uint64_t allowed = call ? less_by(call->deadline, clock_now()) : 0;
    cJSON *event = ask_once(trial, config, question);
    if (event || !call || fiber_cancelled())
        return event ? event : new_event("fault", late);
    AUTO_JSON *control = cJSON_Duplicate(question, true);
    json_set_text(control, "prompt", CONTROL_PROMPT);
    call->deadline = clock_now() + CONTROL_TIME;
    event = ask_once(trial, config, control);
    call->deadline = clock_now() + allowed;
    if (!same_text(json_text(event, "event", ""), "answer")) {
        if (same_text(json_text(event, "event", ""), "run_budget"))
            return event;
        cJSON_Delete(event);
        return new_event("fault", late);
    }
    cJSON_Delete(event);
    event = ask_once(trial, config, question);
    return event ? event : new_event("refused", late);
}

static bool ask(lua_State *lua, Trial *trial, Error *error) {
    bool for_user = trial->turns.user_speaks;
    const char *file = for_user ? USER_FILE : JUDGE_FILE;
    AUTO_JSON *config = network_config(trial, file);
    trial->asked |= !for_user;
    if (trial->control && (!json_flag(trial->verifier, "controls") || trial->run->replay))
        return fail(error, "a control asks no model");
    if (trial->fiber != fiber_current())
        return fail(error, "only the trial's own plugins can ask for it");
    lua_settop(lua, 2);
    if (for_user && !check_user_budget(trial, error))
        return false;
    trial->judge_failed = !for_user;
    AUTO_JSON *question = check_question(lua, trial, error);
    if (!question || !configure(trial->run->plan, question, config, error))
        return false;
    if (network_replays(trial)) {
        cJSON_DeleteItemFromObject(config, "run_budget");
        cJSON_DeleteItemFromObject(config, "run");
    }
    AUTO_JSON *event = ask_with_control(trial, config, question);
    const char *name = json_text(event, "event", ""), *text = json_text(event, "text", "");
    if (trial->branch.replaying && same_text(name, "fault"))
        branch_diverge(trial, "the recording has no reply to a question of trial:ask");
    if (for_user && !is_one_of(name, ARGV("answer", "refused", "run_budget")))
        note_user_outage(trial, text);
    if (same_text(name, "run_budget"))
        network_note_spent_run(trial, text);
    trial->judge_failed = !for_user && !is_one_of(name, ARGV("answer", "refused"));
    if (!same_text(name, "answer"))
        return fail(error, "%s", text);
    value_push(lua, json_get(event, "text"));
    return true;
}

int lua_trial_ask(lua_State *lua) {
    Trial *trial = lua_trial_check(lua);
    Error error;
    bool answered = ask(lua, trial, &error) || fail_within(&error, "trial:ask");
    call_note_wait();
    return answered ? 1 : script_raise(lua, &error);
}
