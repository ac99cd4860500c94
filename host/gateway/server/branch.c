/* A replay that goes live at one of its calls (docs/branch.md).
 *
 * The calls whose replies began before that one's are replayed, in whatever order they come. That
 * call, and any later one that a parallel subagent makes meanwhile, waits until they all have been,
 * and until the host has checked the files. So it is settled whether the trial has diverged before
 * anything is live. */
#include "gateway/server/recording.h"

#include "units.h"

/* How long a call waits for an earlier one, beyond twice the time that the whole replay stands for.
 */
#define EARLIER_CALL_TIMEOUT (5 * SECOND)
#define USED_ID_LENGTH_MIN 4

static const cJSON *settings_of(const Connection *connection) {
    return json_get(connection->config, "branch");
}

static bool is_before(const Connection *connection, const RecordedCall *recorded) {
    return recorded_number(recorded) < json_count(settings_of(connection), "call");
}

static bool was_tried_again(const Recording *recording, const RecordedCall *failed) {
    for (const RecordedCall *later = failed + 1; later < recording->calls + recording->count;
         later++)
        if (member_is(later->entry, "fingerprint", json_text(failed->entry, "fingerprint", "")) &&
            member_is(later->entry, "path", json_text(failed->entry, "path", "")))
            return true;
    return false;
}

/* Whether an agent tries a failed call again may hang on timing, so it gets the good reply at once.
 * The failed call has still spent one of its budget's calls. */
void branch_open(Connection *connection) {
    Endpoint *endpoint = connection->endpoint;
    for (size_t i = 0; i < endpoint->recording->count; i++) {
        RecordedCall *recorded = &endpoint->recording->calls[i];
        const cJSON *entry = recorded->entry;
        bool is_control = json_flag(entry, "control");
        recorded->used =
            is_control ||
            (json_text(entry, "error", nullptr) && !json_text(entry, "ending", nullptr) &&
             is_before(connection, recorded) && !json_get(entry, "said") &&
             was_tried_again(endpoint->recording, recorded));
        endpoint->charged.calls += recorded->used && !is_control;
    }
    endpoint->branch.state = BRANCH_REPLAYING;
}

static bool was_answered(const cJSON *entry) {
    return json_text(entry, "ending", nullptr) ||
           (!json_text(entry, "error", nullptr) && json_count(json_get(entry, "tokens"), "output"));
}

/* The first earlier call that the agent has yet to make. One that gave the agent no reply, or only
 * a count or a list, leaves nothing to miss. */
static const RecordedCall *find_missing(const Connection *connection) {
    const Recording *recording = connection->endpoint->recording;
    for (size_t i = 0; i < recording->count; i++) {
        const RecordedCall *recorded = &recording->calls[i];
        if (!recorded->used && is_before(connection, recorded) && was_answered(recorded->entry))
            return recorded;
    }
    return nullptr;
}

static bool wait_unless_diverged(const ModelCall *call, uint64_t until) {
    return !call->connection->endpoint->diverged &&
           connection_wait(call->connection, nullptr, 0, until);
}

/* Work that the agent has left running may need the time that the model took. */
static void keep_pace(const ModelCall *call, const RecordedCall *recorded) {
    uint64_t until = clock_now() + (uint64_t)(json_number(recorded->entry, "seconds", 0) * SECOND);
    while (json_flag(settings_of(call->connection), "paced") && wait_unless_diverged(call, until))
        continue;
}

static void reach(ModelCall *call, const RecordedCall *target, uint64_t until) {
    Connection *connection = call->connection;
    Branch *branch = &connection->endpoint->branch;
    keep_pace(call, target);
    while ((find_missing(connection) || branch->replaying) && wait_unless_diverged(call, until))
        continue;
    if (find_missing(connection) && !connection->closing)
        replay_diverge(connection, "the agent did not make recorded call %.0f",
                       (double)recorded_number(find_missing(connection)));
    if (connection->endpoint->diverged || connection->closing)
        return;
    cJSON *event = cJSON_CreateObject();
    json_set(event, "ids", json_new_strings(&branch->ids));
    branch->state = BRANCH_REACHED;
    connection_send(connection, "reached", event);
}

static bool await_live(const ModelCall *call, uint64_t until) {
    const Branch *branch = &call->connection->endpoint->branch;
    while (branch->state != BRANCH_LIVE &&
           wait_unless_diverged(call, branch->state == BRANCH_REACHED ? NEVER : until))
        continue;
    return branch->state == BRANCH_LIVE;
}

bool branch_admit(ModelCall *call) {
    Connection *connection = call->connection;
    Branch *branch = &connection->endpoint->branch;
    const cJSON *settings = settings_of(connection);
    if (branch->state == BRANCH_LIVE || connection->endpoint->diverged)
        return branch->state == BRANCH_LIVE;
    AUTO(differences_free) Differences found = {};
    RecordedCall *recorded = recording_find(call, &found);
    if (!call_is_billed(call) && !recorded) /* it is free, and the model does nothing for it */
        return true;
    if (!recorded && branch->state == BRANCH_REACHED)
        return await_live(call, NEVER);
    if (!recorded) {
        replay_tell_mismatch(call);
        replay_diverge(connection, "the agent made a call to %.100s that is not in the recording",
                       call->model);
        return false;
    }
    recorded->used = true;
    bool is_target = recorded_number(recorded) == json_count(settings, "call");
    bool is_replayed = is_before(connection, recorded) || !call_is_billed(call);
    if (is_replayed || is_target)
        strings_add_all(&branch->ids, &found.ids);
    if (is_replayed) {
        branch->replaying++;
        call->recorded = recorded;
        edits_learn(call, recorded->entry);
        keep_pace(call, recorded);
        return true;
    }
    uint64_t until = clock_now() + EARLIER_CALL_TIMEOUT + 2 * json_count(settings, "time");
    if (is_target)
        reach(call, recorded, until);
    if (!await_live(call, until)) {
        if (!connection->closing)
            replay_diverge(connection, "the agent went on to recorded call %.0f without call %.0f",
                           (double)recorded_number(recorded), json_number(settings, "call", 0));
        return false;
    }
    if (is_target) {
        edits_learn(call, recorded->entry);
        edits_learn(call, settings);
    }
    return true;
}

/* An id is not beside the point if the model went on to use it, as it now names nothing. */
void branch_note_replayed(const ModelCall *call) {
    Branch *branch = &call->connection->endpoint->branch;
    for (size_t i = 0; i < branch->ids.count; i++) {
        const char *pair = branch->ids.items[i];
        if (starts_with_any(pair, ARGV(DURATION_MARK, TIME_MARK)))
            continue;
        AUTO_FREE char *id = format_text("%.*s", (int)strcspn(pair, " "), pair);
        for (size_t n = 0; n < call->reply.parts.count && strlen(id) >= USED_ID_LENGTH_MIN; n++) {
            const Part *part = &call->reply.parts.items[n];
            if (part->kind == PART_TOOL_CALL && strstr(buffer_text(&part->text), id))
                replay_diverge(call->connection,
                               "the reply to call %.0f uses \"%.100s\", which is now \"%.100s\"",
                               (double)recorded_number(call->recorded), id, pair + strlen(id) + 1);
        }
    }
    branch->replaying--;
    connection_wake_workers(call->connection);
}

/* A replayed reply does not show that the provider takes the branch's requests. So if it refuses
 * the first, that is not the agent's doing (blame.c). */
void endpoint_go_live(Connection *connection) {
    Endpoint *endpoint = connection->endpoint;
    endpoint->branch.state = BRANCH_LIVE;
    endpoint->succeeded = false;
    edits_set_model(connection, json_text(settings_of(connection), "model", nullptr));
    connection_wake_workers(connection);
}
