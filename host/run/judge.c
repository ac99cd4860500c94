/* trial:ask: a plugin's own question to a model, metered apart from the agent's calls. */
#include "plan/models.h"
#include "run/trial.h"

#include <math.h>

#define QUESTION_SIZE_MAX (16 * MIB)

typedef struct {
    char *provider, *model;
    Buffer system, prompt;
} Question;

static void question_free(Question *question) {
    free(question->provider);
    free(question->model);
    buffer_free(&question->system);
    buffer_free(&question->prompt);
}

static bool read_question(lua_State *lua, Question *question, Error *error) {
    static const Field fields[] = {
        {"provider", read_name, offsetof(Question, provider), true},
        {"model", read_name, offsetof(Question, model), true},
        {"system", read_bytes, offsetof(Question, system), false},
        {"prompt", read_bytes, offsetof(Question, prompt), true},
        {0},
    };
    Reader reader = {.lua = lua, .error = error};
    lua_settop(lua, 2);
    bool ok = read_fields(&reader, fields, question);
    buffer_free(&reader.path);
    return ok && (question->system.length + question->prompt.length <= QUESTION_SIZE_MAX ||
                  fail(error, "the question is over 16 MiB"));
}

static cJSON *question_to_json(const Question *question) {
    cJSON *object = cJSON_CreateObject();
    json_set_text(object, "model", question->model);
    json_set(object, "prompt",
             json_new_text(buffer_text(&question->prompt), question->prompt.length));
    if (question->system.length)
        json_set(object, "system", json_new_text(question->system.data, question->system.length));
    return object;
}

/* An unknown amount, which is null, makes the sum unknown. */
static void add_amount(cJSON *sum, const char *key, double amount) {
    json_set_number(sum, key, amount + (json_get(sum, key) ? json_number(sum, key, NAN) : 0));
}

static void add_to_row(Trial *trial, const cJSON *totals) {
    cJSON *judge = json_get(trial->row, "judge");
    judge = judge ? judge : cJSON_AddObjectToObject(trial->row, "judge");
    add_amount(judge, "calls", json_number(totals, "calls", 0));
    add_amount(judge, "input", json_number(json_get(totals, "tokens"), "input", 0));
    add_amount(judge, "output", json_number(json_get(totals, "tokens"), "output", 0));
    add_amount(judge, "cost", trial->run->replay ? 0 : json_number(totals, "cost", NAN));
}

static cJSON *await_outcome(GatewayConnection *connection) {
    const Call *call = call_current();
    cJSON *event;
    while ((event = gateway_await(connection, call ? call->deadline : 0)) &&
           same_text(json_text(event, "event", ""), "diverged"))
        cJSON_Delete(event);
    return event;
}

static bool ask(lua_State *lua, Trial *trial, Error *error) {
    AUTO(question_free) Question question = {0};
    AUTO_JSON *config = network_config(trial, JUDGE_FILE);
    if (trial->fiber != fiber_current())
        return fail(error, "only the trial's own plugins can ask for it");
    if (!read_question(lua, &question, error) ||
        !plan_add_model_terms(trial->run->plan, question.provider, &(Strings){&question.model, 1},
                              config, error))
        return false;
    if (trial->run->replay)
        cJSON_DeleteItemFromObject(config, "run_budget");
    GatewayConnection *connection = gateway_open(config, NULL, 0, error);
    if (!connection)
        return false;
    log_step("%s: asking %s", trial->id, question.model);
    gateway_send(connection, "ask", question_to_json(&question));
    AUTO_JSON *event = await_outcome(connection);
    AUTO_JSON *totals = network_close_connection(trial, &connection, NULL);
    const char *name = json_text(event, "event", "");
    const char *text = json_text(event, "text", "no answer came in time");
    add_to_row(trial, totals);
    json_set(json_get(trial->row, "judge"), "provider_host",
             plan_provider_host(trial->run->plan, question.provider));
    if (same_text(name, "run_budget"))
        network_note_spent_run(trial, text);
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
