/* A request's life: its line, its fiber, its inputs, its events and its one answer. */
#include "plan/pin_rootfs.h"
#include "run/serve/server.h"
#include "util/encoding.h"

#include <inttypes.h>

#define REQUESTS_MAX 8192
#define HELD_MAX GIB /* of the lines and inputs of all requests under way */
#define BUCKETS 1024
#define CREDIT_MAX INT64_MAX

static LIST_HEAD(, ClientRequest) buckets[BUCKETS];
static size_t request_count, held;

static ClientRequest *find(uint64_t id) {
    ClientRequest *request = LIST_FIRST(&buckets[id % BUCKETS]);
    while (request && request->id != id)
        request = LIST_NEXT(request, in_bucket);
    return request;
}

/* `members` is an object, which it takes over. `id` is NEVER for null. */
static void send(uint64_t id, const char *event, cJSON *members) {
    AUTO_BUFFER line = {};
    buffer_printf(&line, id == NEVER ? "{\"id\":null" : "{\"id\":%" PRIu64, id);
    if (event)
        buffer_printf(&line, ",\"event\":\"%s\"", event);
    JSON_EACH (member, members) {
        buffer_printf(&line, ",\"%s\":", member->string);
        json_print(&line, member);
    }
    buffer_add_text(&line, "}\n");
    output_add(&line);
    cJSON_Delete(members);
}

static void send_one(uint64_t id, const char *event, const char *key, cJSON *value) {
    cJSON *members = cJSON_CreateObject();
    json_set(members, key, value);
    send(id, event, members);
}

static void send_error(uint64_t id, int code, const char *message) {
    static const struct {
        int code;
        const char *name;
    } codes[] = {
        {ERROR_BAD_REQUEST, "bad_request"}, {ERROR_BAD_SPEC, "bad_spec"}, {ERROR_BUILD, "build"},
        {ERROR_NO_SANDBOX, "no_sandbox"},   {ERROR_LOST, "lost"},         {ECANCELED, "cancelled"}};
    const char *errno_name = code > 0 && code != ECANCELED ? strerrorname_np(code) : nullptr;
    cJSON *error = cJSON_CreateObject();
    json_set_text(error, "code", errno_name ? "os" : "failed");
    for (size_t i = 0; i < LENGTH(codes); i++)
        if (codes[i].code == code)
            json_set_text(error, "code", codes[i].name);
    json_set_text(error, "message", message);
    if (errno_name)
        json_set_text(error, "errno", errno_name);
    send_one(id, nullptr, "error", error);
}

void requests_refuse_line(const Error *error) {
    send_error(NEVER, ERROR_BAD_REQUEST, error->text);
}

static bool spend_credit(ClientRequest *request, Error *error) {
    while (!request->credit && !fiber_cancelled())
        fiber_wait(NEVER);
    if (!request->credit)
        return fail_code(error, ECANCELED, "cancelled");
    request->credit--;
    return true;
}

bool request_send(ClientRequest *request, const char *event, cJSON *members, Error *error) {
    bool has_room =
        (!same_text(event, "entry") || spend_credit(request, error)) && output_await_room(error);
    if (has_room)
        send(request->id, event, members);
    else
        cJSON_Delete(members);
    return has_room;
}

bool request_send_data(ClientRequest *request, const char *event, const char *data, size_t length,
                       Error *error) {
    AUTO_BUFFER line = {};
    if (!spend_credit(request, error) || !output_await_room(error))
        return false;
    buffer_printf(&line, "{\"id\":%" PRIu64 ",\"event\":\"%s\",\"data\":\"", request->id, event);
    base64_encode(&line, data, length, BASE64_PLAIN);
    buffer_add_text(&line, "\"}\n");
    output_add(&line);
    return true;
}

void request_note_waiting(ClientRequest *request, const char *reason) {
    send_one(request->id, "waiting", "reason", cJSON_CreateString(reason));
}

Input *request_input(ClientRequest *request) {
    return request->input_count ? request->inputs : nullptr;
}

Input *request_await_input(ClientRequest *request, Error *error) {
    while (!request->input_count && !fiber_cancelled())
        fiber_wait(NEVER);
    if (fiber_cancelled())
        error_set_code(error, ECANCELED, "cancelled");
    return fiber_cancelled() ? nullptr : request->inputs;
}

static void forget_input(ClientRequest *request) {
    Input *first = request->inputs;
    buffer_free(&first->data);
    cJSON_Delete(first->entry);
    held -= first->size;
    memmove(first, first + 1, --request->input_count * sizeof *first);
}

void request_drop_input(ClientRequest *request) {
    if (!request->inputs->is_own) {
        request->untaken--;
        send(request->id, "taken", nullptr);
    }
    forget_input(request);
}

static bool add_input(ClientRequest *request, cJSON *line, Input input, Error *error) {
    bool valid = base64_decode(&input.data, json_text(line, "data", ""));
    cJSON_DeleteItemFromObjectCaseSensitive(line, "data");
    input.entry = cJSON_DetachItemFromObjectCaseSensitive(line, "entry");
    request->inputs[request->input_count++] = input;
    request->takes_input = !input.is_end;
    request->untaken += !input.is_own;
    held += input.size;
    return valid || fail(error, "`data` must be base64");
}

static void request_free(ClientRequest *request) {
    while (request->input_count)
        forget_input(request);
    held -= request->size;
    cJSON_Delete(request->line);
    free(request->mistake);
    free(request);
}

static void run_request(void *argument) {
    ClientRequest *request = argument;
    cJSON *result = cJSON_CreateObject();
    Error error = {.text = "cancelled", .code = ECANCELED};
    request->fiber = fiber_current();
    cancel_set_parent(&request->cancel, &server_token);
    fiber_set_token(&request->cancel);
    bool done = !fiber_cancelled() && request->operation(request, result, &error);
    fiber_set_token(nullptr);
    cancel_set_parent(&request->cancel, nullptr);
    if (done) {
        send_one(request->id, nullptr, "result", result);
    } else {
        cJSON_Delete(result);
        if (request->mistake)
            send_error(request->id, ERROR_BAD_REQUEST, request->mistake);
        else if (request->is_cancelled || server_token.cancelled)
            send_error(request->id, ECANCELED, "cancelled");
        else
            send_error(request->id, error.code, error.text);
    }
    LIST_REMOVE(request, in_bucket);
    request_count--;
    request_free(request);
    server_count_fiber(-1);
}

static bool has_room(size_t size, Error *error) {
    return held + size <= HELD_MAX || fail(error, "the requests under way hold 1 GiB of input");
}

static bool begin(uint64_t id, cJSON **line, size_t size, Operation *operation, Error *error) {
    if (request_count == REQUESTS_MAX)
        return fail(error, "%d requests are under way already", REQUESTS_MAX);
    if (!has_room(size, error))
        return false;
    ClientRequest *request = allocate(1, sizeof *request);
    *request = (ClientRequest){.id = id, .line = *line, .operation = operation, .size = size};
    request->credit = json_get(*line, "credit") ? json_count(*line, "credit") : CREDIT_MAX;
    *line = nullptr;
    held += size;
    Input own = {.is_own = true, .is_end = !json_flag(request->line, "more")};
    if (!add_input(request, request->line, own, error)) {
        request_free(request);
        return false;
    }
    LIST_INSERT_HEAD(&buckets[id % BUCKETS], request, in_bucket);
    request_count++;
    server_count_fiber(1);
    fiber_start(run_request, request);
    return true;
}

static bool take_input(ClientRequest *request, cJSON *line, size_t size, Error *error) {
    if (!request->takes_input)
        return fail(error, "this request has no `more`, or its input has ended");
    if (request->untaken == INPUTS_MAX)
        return fail(error, "more than %d inputs are not taken yet", INPUTS_MAX);
    if (json_get(line, "entry") && request->operation != serve_copy_in)
        return fail(error, "only copy_in takes an `entry`");
    return has_room(size, error) &&
           add_input(request, line, (Input){.is_end = json_flag(line, "end"), .size = size}, error);
}

/* A mistake in such a line ends its request, which has only one answer to give. */
static void follow_up(ClientRequest *request, cJSON *line, size_t size) {
    Error error;
    const char *op = json_text(line, "op", "");
    if (request->cancel.cancelled)
        return;
    if (!line_check(line, &(Operation *){}, &error) ||
        (same_text(op, "input") && !take_input(request, line, size, &error)))
        request->mistake = copy_text(error.text);
    else if (same_text(op, "credit"))
        request->credit = smaller(request->credit + json_count(line, "credit"), CREDIT_MAX);
    request->is_cancelled = same_text(op, "cancel") || request->mistake;
    if (request->is_cancelled)
        cancel_request(&request->cancel);
    else if (request->fiber)
        fiber_wake(request->fiber);
}

void requests_take_line(const char *text, size_t length) {
    Error error;
    uint64_t id;
    Operation *operation;
    AUTO_JSON *line = json_parse(text, length, &error);
    if (!line || !line_id(line, &id)) {
        send_error(NEVER, ERROR_BAD_REQUEST,
                   line ? "a line must be an object whose `id` is a whole number" : error.text);
        return;
    }
    ClientRequest *request = find(id);
    if (is_one_of(json_text(line, "op", ""), ARGV("input", "credit", "cancel"))) {
        if (request)
            follow_up(request, line, length);
    } else if (request) {
        error_set(&error, "the id %" PRIu64 " is that of a request under way", id);
        requests_refuse_line(&error);
    } else if (!line_check(line, &operation, &error) ||
               !begin(id, &line, length, operation, &error)) {
        send_error(id, ERROR_BAD_REQUEST, error.text);
    }
}
