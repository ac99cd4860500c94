/* Serving recorded replies in place of a provider's. */
#include "gateway/server/recording.h"

bool replay_has(const ModelCall *call) {
    AUTO(differences_free) Differences unused = {};
    const RecordedCall *recorded = recording_find(call, &unused);
    return call->is_control ? recorded_has_reply(recorded) : recorded != nullptr;
}

bool replay_has_path(const ModelCall *call) {
    const Recording *recording = call->connection->endpoint->recording;
    for (size_t i = 0; i < recording->count; i++)
        if (recorded_is_to_path(&recording->calls[i], call->path))
            return true;
    return false;
}

void replay_diverge(Connection *connection, const char *format, ...) {
    char text[KIB];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    if (!connection->endpoint->diverged)
        connection_report(connection, "diverged", "%s", text);
    connection->endpoint->diverged = true;
    connection_wake_workers(connection);
}

RecordedCall *replay_tell_mismatch(const ModelCall *call) {
    AUTO(differences_free) Differences found = {};
    RecordedCall *nearest = recording_find_nearest(call, &found);
    if (nearest)
        replay_diverge(call->connection,
                       "call %.0f tells the model something else than it did in the recording%s%s",
                       (double)recorded_number(nearest), *found.how ? ": " : "", found.how);
    return nearest;
}

/* An agent that has diverged still gets the next recorded reply. A judge, which has no socket, does
 * not: that reply would be a verdict on other work. */
void replay_choose(ModelCall *call) {
    AUTO(differences_free) Differences unused = {};
    call->recorded = recording_find(call, &unused);
    if (!call->recorded && call->client.fd >= 0)
        call->recorded = replay_tell_mismatch(call);
    if (call->recorded) {
        call->recorded->used = true;
        edits_learn(call, call->recorded->entry);
    }
}

/* The agent gets what it had of a reply that it did not wait for, and is left to stop waiting
 * again. Whose doing that was, the host learns from the recorded row. */
static bool leave_waiting(ModelCall *call, const cJSON *entry) {
    Buffer *body = &call->transfer.body;
    bool was_under_way =
        !json_text(entry, "error", nullptr) && cJSON_IsNull(json_get(entry, "ending"));
    if (call->client.fd < 0 || call->route->kind != ROUTE_GENERATES || call_is_free(call) ||
        !(was_under_way || json_get(entry, "abandoned")))
        return false;
    if (json_get(entry, "abandoned"))
        buffer_resize(body, smaller(body->length, json_count(entry, "abandoned")));
    connection_send_text(call->connection, "excuse", "the agent gave up on a call");
    return true;
}

bool replay_call(ModelCall *call) {
    Endpoint *endpoint = call->connection->endpoint;
    if (!recorded_has_reply(call->recorded)) {
        replay_diverge(call->connection, "call %.0f has no recorded reply",
                       endpoint->charged.calls);
        error_set(&call->error, "the recording has no reply to this call");
    } else if (recording_read_reply(endpoint->recording, call->recorded, &call->transfer.body,
                                    &call->error)) {
        const cJSON *entry = call->recorded->entry;
        call->transfer.status = (long)json_number(entry, "status", 0);
        call->transfer.streamed = json_flag(entry, "streamed");
        call->transfer.reply_headers = json_strings(json_get(entry, "reply_headers"));
        call->transfer.done = !leave_waiting(call, entry);
        return true;
    }
    connection_report(call->connection, "fault", "%s", call->error.text);
    return false;
}

/* Nothing waits for a list of models or a control. */
void replay_tell_rest(Connection *connection) {
    const Recording *recording = connection->endpoint->recording;
    for (size_t i = 0; i < recording->count; i++) {
        const RecordedCall *left = &recording->calls[i];
        if (!left->used && !member_is(left->entry, "model", "") &&
            !json_flag(left->entry, "control"))
            replay_diverge(connection, "the agent ended before recorded call %.0f",
                           (double)recorded_number(left));
    }
}
