/* A run over ssh. One worker does each round, on a copy of the run's folder in the far machine's
 * store, and goes on without us. Whoever holds the journal's lock here fetches its rows. */
#include "gateway/spending.h"
#include "run/lock.h"
#include "run/remote/driver.h"
#include "run/remote/keys.h"
#include "run/remote/status.h"
#include "store/transfer.h"
#include "util/fiber.h"
#include "util/files.h"
#include "util/progress.h"

/* The server sends a status several times a second, so this much silence is a lost connection. */
#define SILENCE_MAX MINUTE
#define RETRY_PAUSE_MAX (30 * SECOND)
#define IDLE_PAUSE (SECOND / 5)

static const char *host_of(const Remote *remote) {
    return json_text(remote->target, "on", "");
}

/* Closes the connection after an error. Returns true if it was only lost, and will be retried. */
static bool handle_failure(Remote *remote, Error *error) {
    bool lost = channel_was_lost(&remote->channel, error);
    channel_close(&remote->channel);
    remote->following = false;
    error_add_context(error, "%s", host_of(remote));
    if (!lost || !remote->reconnects)
        return false;
    remote_note_waiting(remote, "%s", error->text);
    remote->next_poll =
        clock_now() + smaller((SECOND / 4) << smaller(remote->failures++, 10), RETRY_PAUSE_MAX);
    return true;
}

/* Each new connection is checked: the name may now stand for another machine. */
static bool ensure_connected(Remote *remote, const cJSON *locations, Error *error) {
    if (remote->channel.in)
        return true;
    AUTO_JSON *greeting = channel_open(&remote->channel, remote->target, error);
    const char *version = json_text(greeting, "trialbox", "");
    if (!greeting)
        return false;
    if (!same_text(version, VERSION))
        return fail(error,
                    "it has trialbox %.40s, and this is " VERSION "; install the same on both",
                    version);
    if (json_get(greeting, "error"))
        return fail(error, "%s", json_text(greeting, "error", ""));
    return location_check(locations, json_text(greeting, "location", ""), "that machine", error);
}

static bool check(Remote *remote, const cJSON *locations, Error *error) {
    return ensure_connected(remote, locations, error) || handle_failure(remote, error);
}

static cJSON *new_request(const char *what, const char *id) {
    cJSON *request = cJSON_CreateObject();
    json_set_text(request, "do", what);
    json_set_text(request, "run", id);
    return request;
}

static bool await_ack(Remote *remote, Error *error) {
    AUTO_JSON *reply = channel_receive(&remote->channel, error);
    return reply;
}

/* `missing` has a boolean for each of `layers`, so the server can't ask for any other layer. */
static bool send_layers(Remote *remote, const Strings *layers, const cJSON *missing, Error *error) {
    AUTO_STORE store = {};
    AUTO_STRINGS wanted = {};
    AUTO_STRINGS had = {};
    const cJSON *is_missing = json_first(missing);
    for (size_t i = 0; i < layers->count; i++, is_missing = is_missing ? is_missing->next : nullptr)
        strings_add(cJSON_IsTrue(is_missing) ? &wanted : &had, layers->items[i]);
    if (!json_get(remote->job_spec, "idle"))
        text_print(stdout, "sending %zu of %zu layers to %s\n", wanted.count, layers->count,
                   host_of(remote));
    fflush(stdout);
    return store_open(&store, error) &&
           layers_export(&store, &wanted, &had, nullptr, remote->channel.out, error) &&
           (fflush(remote->channel.out) == 0 || fail_errno(error, "can't send"));
}

static bool send_round(Remote *remote, Error *error) {
    AUTO_JSON *recorded = run_folder_read_plan(remote->folder, error);
    AUTO_JSON *keys = recorded ? keys_collect(remote->job_spec, error) : nullptr;
    AUTO_STRINGS layers = {};
    AUTO_STRINGS spent = {};
    if (!keys || !lock_layers(recorded, &layers, error) ||
        !spending_read(remote->folder, &spent, error) || !job_spec_new_round(remote, 1, error) ||
        !ensure_connected(remote, json_get(remote->job_spec, "locations"), error))
        return false;
    cJSON *request = new_request("start", json_text(remote->job_spec, "run", ""));
    json_set_copy(request, "order", remote->job_spec);
    json_set(request, "layers", json_new_strings(&layers));
    json_set_copy(request, "variables", keys);
    json_set(request, "spent", json_new_strings(&spent));
    channel_set_timeout(&remote->channel, 0);
    AUTO_JSON *reply = channel_send(&remote->channel, request, error)
                           ? channel_receive(&remote->channel, error)
                           : nullptr;
    AUTO_PROGRESS progress = {};
    progress_start(&progress, PROGRESS_ITEMS, 0, "sending the run to %s", host_of(remote));
    return reply &&
           channel_send_tree(&remote->channel, remote->folder, ARGV("run.json", "sources"),
                             error) &&
           send_layers(remote, &layers, json_get(reply, "lacks"), error) &&
           await_ack(remote, error);
}

/* If the server refused, no worker was started, so the run is closed. After a lost connection one
 * may be running, so the job spec stays. */
static bool start(Remote *remote, Error *error) {
    if (send_round(remote, error))
        return true;
    bool refused = remote->channel.refused;
    if (handle_failure(remote, error))
        return true;
    if (refused)
        round_close(remote, error->text, IGNORED);
    return false;
}

static bool take_row(Remote *remote, const cJSON *row, Error *error) {
    AUTO_FREE char *files = round_path(remote->folder, remote->job_spec, "incoming");
    AUTO_BUFFER line = {};
    uint64_t index;
    json_print(&line, row);
    if (!row_is_valid(row, json_count(remote->job_spec, "total"), &index) ||
        line.length >= ROW_SIZE_MAX)
        return fail(error, "it sent a row that is not one of this run");
    return remove_tree(AT_FDCWD, files, error) &&
           channel_receive_tree(&remote->channel, files, error) &&
           round_take(remote, row, index, files, error);
}

static bool take_status(Remote *remote, const cJSON *message, Error *error) {
    AUTO_FREE char *shard = shard_path(remote->folder, remote->job_spec, (Shard){0, 1}, "");
    AUTO_BUFFER last = {};
    const cJSON *status = json_get(message, "status"), *spent = json_get(message, "spent");
    remote->seen_working |= json_flag(message, "working");
    return (!spent || spending_adopt(remote->folder, spent, error)) &&
           (!status ||
            (folder_make_all(shard, 0700, error) && status_write(shard, status, &last, error)));
}

/* `how` is "unknown" if the round never reached the server. It is then sent again, and does not
 * count as a round that finished no trial. */
static bool end_round(Remote *remote, const char *how, Error *error) {
    const char *stop = same_text(how, "cancelled") ? "it was cancelled"
                       : remote->last_round        ? "its worker is gone"
                                                   : nullptr;
    remote->following = false;
    if ((stop || !same_text(how, "unknown")) && !round_conclude(remote, stop, error))
        return false;
    return !remote->job_spec || send_round(remote, error);
}

static bool ask_to_follow(Remote *remote, Error *error) {
    if (!ensure_connected(remote, nullptr, error))
        return false;
    cJSON *request = new_request("follow", json_text(remote->job_spec, "run", ""));
    json_set_text(request, "round", json_text(remote->job_spec, "round", ""));
    json_set_number(request, "from", (double)remote->taken);
    channel_set_timeout(&remote->channel, SILENCE_MAX);
    remote->following = true;
    return channel_send(&remote->channel, request, error);
}

/* Records the rows that the server sends, up to its next status or the round's end. */
static bool follow(Remote *remote, Error *error) {
    if (!remote->following && !ask_to_follow(remote, error))
        return false;
    for (;;) {
        AUTO_JSON *message = channel_receive(&remote->channel, error);
        if (!message)
            return false;
        remote->failures = 0;
        *remote->waiting = '\0';
        if (json_get(message, "ended"))
            return end_round(remote, json_text(message, "ended", ""), error);
        if (!json_get(message, "row"))
            return take_status(remote, message, error);
        if (!take_row(remote, json_get(message, "row"), error))
            return false;
    }
}

static bool advance(Remote *remote, Error *error) {
    if (!remote_lock(remote, 0, error))
        return false;
    remote->seen_working |= !remote->writer;
    if (!remote->job_spec)
        return remote_unlock(remote, error);
    if (remote->writer && clock_now() >= remote->next_poll)
        return follow(remote, error) || handle_failure(remote, error);
    fiber_wait(clock_now() + IDLE_PAUSE);
    return true;
}

static bool request_and_await_ack(Remote *remote, const char *what, const char *id, Error *error) {
    return (ensure_connected(remote, nullptr, error) &&
            channel_send(&remote->channel, new_request(what, id), error) &&
            await_ack(remote, error)) ||
           handle_failure(remote, error);
}

/* A connection that is following a round takes no requests, so a new one is opened. If another
 * process is watching, that one fetches the last rows. */
static bool cancel(Remote *remote, Error *error) {
    channel_close(&remote->channel);
    remote->following = remote->reconnects = false;
    remote->next_poll = 0;
    if (!request_and_await_ack(remote, "cancel", json_text(remote->job_spec, "run", ""), error))
        return fail_within(error, "nothing was cancelled (--abandon gives the machine up)");
    while (remote->job_spec)
        if (!advance(remote, error) || (!remote->writer && !remote_reload(remote, error)))
            return false;
    return true;
}

static bool delete_copy(Remote *remote, const cJSON *, const char *id, Error *error) {
    return request_and_await_ack(remote, "forget", id, error);
}

const Driver ssh_driver = {check, start, advance, cancel, delete_copy};
