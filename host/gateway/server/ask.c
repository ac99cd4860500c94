/* A question from the host to a model: a judge's or a simulated user's.
 *
 * The question holds what an agent wrote. If a failure were always the provider's, an agent could
 * turn its failed trial into an error with text that the provider chokes on. So after a failure
 * comes a control: the same call with a prompt that has nothing of the agent's. */
#include "gateway/server/call.h"

void call_write_question(ModelCall *call, Connection *connection, const Dialect *dialect,
                         const char *model, const char *system, const char *prompt) {
    *call = (ModelCall){
        .connection = connection, .client = {.connection = connection, .fd = -1}, .query = ""};
    call->dialect = dialect;
    call->route = call->dialect->routes;
    call->model = copy_text(model);
    const char *pattern = call->route->path, *star = strchr(pattern, '*');
    call->path =
        star ? format_text("%.*s%s%s", (int)(star - pattern), pattern, call->model, star + 1)
             : copy_text(pattern);
    call->request = cJSON_CreateObject();
    call->request_size = strlen(prompt);
    json_set_text(call->request, "model", call->model);
    call->dialect->write_question(call->request, system, prompt);
    json_print(&call->body, call->request);
    call->fingerprint = digest_of(call->body.data, call->body.length);
}

static void write_call(ModelCall *call, Connection *connection, const cJSON *question,
                       const char *prompt) {
    const char *model = json_text(question, "model", "");
    call_write_question(call, connection, dialect_for_api(connection->endpoint->api, model), model,
                        json_text(question, "system", nullptr), prompt);
}

/* What is left of a quota, of credit or of a server's room may do for a control and not for the
 * question. But a 403 may come from a firewall that dislikes the agent's text. */
static bool is_surely_the_providers(const ModelCall *call) {
    return call->failure >= FAILURE_DENIED && call->failure <= FAILURE_OVERLOAD &&
           call->transfer.status != 403;
}

typedef enum { ASK_ANSWERED, ASK_REFUSED, ASK_FAILED, ASK_OVER_BUDGET } Outcome;

/* Leaves the cause of a refusal or a failure in `call->error`. */
static Outcome ask_once(ModelCall *call) {
    if (!endpoint_count_call(call, &call->error))
        return ASK_OVER_BUDGET;
    bool replied = call_make(call);
    if (replied && call->reply.ending == ENDING_LENGTH)
        return fail_as(ASK_FAILED, &call->error, "the reply was cut off at its limit of length");
    if (replied && call->reply.ending != ENDING_REFUSAL)
        return ASK_ANSWERED;
    bool failed = call_has_provider_failed(call) || (!*call->error.text && !call->reply.finished);
    if (!*call->error.text)
        error_set(&call->error, "%s", call->reply.ending_word);
    error_add_context(&call->error, "the provider %s", failed ? "failed" : "refused a request");
    return failed ? ASK_FAILED : ASK_REFUSED;
}

/* Gives the model room to think. If it has less, or the question leaves less of its context, the
 * request is refused, and goes again as the dialect wrote it. Both have the same fingerprint. */
static Outcome ask(ModelCall *call, const cJSON *question, const char *prompt) {
    Connection *connection = call->connection;
    double limit = json_number(json_get(connection->config, "reply_limits"), call->model, 0);
    if (!limit || !call->dialect->limit_reply)
        return ask_once(call);
    call->dialect->limit_reply(call->request, limit);
    buffer_resize(&call->body, 0);
    json_print(&call->body, call->request);
    Outcome outcome = ask_once(call);
    if (outcome != ASK_REFUSED ||
        (call->failure != FAILURE_BAD_REQUEST && call->failure != FAILURE_FULL_CONTEXT) ||
        (!connection->endpoint->provider && !replay_has(call)))
        return outcome;
    bool tries_once = call->tries_once;
    call_free(call);
    write_call(call, connection, question, prompt);
    call->tries_once = tries_once;
    return ask_once(call);
}

static void report(const ModelCall *call, Outcome outcome) {
    if (outcome == ASK_REFUSED || outcome == ASK_FAILED)
        connection_report(call->connection, outcome == ASK_REFUSED ? "refused" : "fault", "%s",
                          call->error.text);
    if (outcome != ASK_ANSWERED)
        return;
    AUTO_BUFFER answer = {};
    for (size_t i = 0; i < call->reply.parts.count; i++)
        if (call->reply.parts.items[i].kind == PART_MESSAGE)
            buffer_add_text(&answer, buffer_text(&call->reply.parts.items[i].text));
    connection_send_text(call->connection, "answer", buffer_text(&answer));
}

void endpoint_ask(Connection *connection, int, const cJSON *question) {
    const char *prompt = json_text(question, "prompt", "");
    AUTO(call_free) ModelCall first;
    AUTO(call_free) ModelCall control;
    write_call(&first, connection, question, prompt);
    write_call(&control, connection, question, CONTROL_PROMPT);
    first.tries_once = json_flag(question, "once");
    Outcome outcome = ask(&first, question, prompt);
    if (outcome == ASK_ANSWERED || outcome == ASK_OVER_BUDGET || connection->closing ||
        first.tries_once || is_surely_the_providers(&first) ||
        (!connection->endpoint->provider && !replay_has(&control))) {
        report(&first, outcome);
        return;
    }
    /* A provider that was not there or would not serve has been waited for already. */
    control.tries_once =
        outcome == ASK_FAILED && (first.failure != FAILURE_OUTAGE || !first.transfer.status);
    Outcome checked = ask(&control, question, CONTROL_PROMPT);
    if (checked != ASK_ANSWERED) {
        report(&first, checked == ASK_OVER_BUDGET ? checked : ASK_FAILED);
        return;
    }
    /* A refusal is never sampled again. But an outage may have ended just before the control. */
    if (outcome == ASK_FAILED) {
        call_free(&first);
        write_call(&first, connection, question, prompt);
        outcome = ask(&first, question, prompt);
    }
    report(&first,
           outcome == ASK_FAILED && !is_surely_the_providers(&first) ? ASK_REFUSED : outcome);
}
