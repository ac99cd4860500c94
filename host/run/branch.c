#include "gateway/alike.h"
#include "run/trial.h"
#include "util/blocking.h"

const cJSON *branch_of(const Trial *trial) {
    return json_get(trial->run->plan->summary, "branch");
}

/* The steps take turns, so a run that is cut short or extended has about as many trials of each. */
void branch_begin(Trial *trial) {
    const cJSON *points = json_get(branch_of(trial), "points");
    if (!json_first(points) || trial->planned.is_proof)
        return;
    uint64_t place = (trial->planned.repeat - 1) % (uint64_t)cJSON_GetArraySize(points);
    trial->branch = (TrialBranch){.point = cJSON_GetArrayItem(points, (int)place),
                                  .replaying = !trial->run->replay,
                                  .paced = trial->run->paces_replays,
                                  .began = clock_now()};
}

uint64_t branch_repeat(const Trial *trial) {
    return branch_of(trial) ? json_count(branch_of(trial), "repeat") : trial->planned.repeat;
}

char *branch_origin_path(const Trial *trial, const char *name) {
    AUTO_FREE char *pin = format_text(ORIGIN_PIN "%s", name);
    const char *digest = map_get(&trial->run->plan->pins, pin);
    return format_text("%s/sources/%s", trial->run->writer.folder,
                       digest && digest_parse(digest, &(Digest){}) ? digest : "none");
}

void branch_configure(const Trial *trial, cJSON *config) {
    const cJSON *branch = branch_of(trial);
    cJSON *settings = json_set(config, "branch", cJSON_CreateObject());
    json_set_copy(settings, "call", json_get(trial->branch.point, "call"));
    json_set_number(settings, "time", json_number(trial->branch.point, "seconds", 0) * SECOND);
    json_set(settings, "paced", cJSON_CreateBool(trial->branch.paced));
    json_set_copy(settings, "model", json_get(branch, "model"));
    if (json_get(branch, "say"))
        json_append_once(json_list_at(settings, "said"), json_text(branch, "say", ""));
}

/* A replayed call stands at the time that it had in the original. */
void branch_take_reply(Trial *trial, const cJSON *event) {
    const cJSON *original = cJSON_GetArrayItem(json_get(branch_of(trial), "call_seconds"),
                                               (int)json_count(event, "replayed") - 1);
    uint64_t spent = less_by(trial_time_spent_so_far(trial), json_count(event, "took"));
    AUTO_JSON *reply = cJSON_CreateObject();
    AUTO_BUFFER line = {};
    json_set_copy(reply, "call", json_get(event, "call"));
    json_set_number(reply, "step", (double)trial->step_count + 1);
    json_set_number(reply, "seconds",
                    trial->branch.replaying && original ? original->valuedouble
                                                        : (double)spent / SECOND);
    json_set_copy(reply, "clock", json_get(event, "clock"));
    json_print_line(&line, reply);
    files_add(trial, FILE_REPLIES, line.data, line.length);
}

void branch_diverge(Trial *trial, const char *reason) {
    if (json_get(trial->row, "diverged"))
        return;
    cJSON *diverged = json_set(trial->row, "diverged", cJSON_CreateObject());
    json_set_number(diverged, "step", (double)trial->step_count);
    json_set_text(diverged, "reason", reason);
    Error error;
    error_set(&error, "the replay diverged at step %.0f: %s", (double)trial->step_count, reason);
    if (trial->branch.replaying)
        trial_fail(trial, &error);
}

typedef struct {
    const char *recorded, *now;
    Differences found;
} TextPair;

static bool compare_pair(void *context, Error *) {
    TextPair *pair = context;
    return texts_are_alike(pair->recorded, pair->now, false, &pair->found);
}

int branch_compare_texts(lua_State *lua) {
    TextPair pair = {luaL_checkstring(lua, 2), luaL_checkstring(lua, 3), .found = {}};
    lua_pushboolean(lua, blocking_run(compare_pair, &pair, IGNORED));
    call_note_wait();
    AUTO_JSON *ids = json_new_strings(&pair.found.ids);
    value_push(lua, ids);
    lua_pushstring(lua, *pair.found.how ? pair.found.how : nullptr);
    differences_free(&pair.found);
    return 3;
}

/* The agent's command is running, so this takes a channel. */
static bool list_files(Trial *trial, Error *error) {
    TrialBranch *branch = &trial->branch;
    AUTO_FREE char *path = branch_origin_path(trial, "changes");
    if (!(branch->original.file = fopen(path, "re")))
        return !map_get(&trial->run->plan->pins, ORIGIN_PIN "changes") ||
               fail_errno(error, "can't read the original's changes");
    AUTO_SANDBOX *channel = sandbox_open_channel(trial->sandbox, error);
    if (!channel || !changes_collect_from(trial, channel, &branch->replayed, false, error))
        return fail_within(error, "can't compare the files with the original's");
    return changes_list_on_thread(&branch->original, error) ||
           fail_within(error, "the original's changes");
}

/* Returns what plan/replay_files.lua finds, with the gateway's `pairs` among its own. */
static cJSON *compare_files(Trial *trial, const cJSON *pairs, Error *error) {
    AUTO_JSON *given = cJSON_CreateObject();
    json_set_copy(given, "began", json_get(branch_of(trial), "clock"));
    json_set_copy(given, "step", json_get(trial->branch.point, "clock"));
    json_set_copy(given, "pairs", pairs);
    cJSON *found = list_files(trial, error) ? trial_call(trial, "plan.replay_files.compare",
                                                         cJSON_Duplicate(given, true), error)
                                            : nullptr;
    changes_discard(&trial->branch.original);
    changes_discard(&trial->branch.replayed);
    return found;
}

/* plan/replays.lua says which of the ids and durations that differ are random. It takes over
 * `replay`. */
static void hold_to_controls(Trial *trial, cJSON *replay) {
    json_set_copy(replay, "step", json_get(trial->branch.point, "step"));
    json_set_number(replay, "began", (double)trial->branch.began);
    json_set_number(replay, "now", (double)clock_now());
    Error error = {.text = "this replay is a control, to tell which ids and durations are random"};
    AUTO_JSON *found = plan_call(trial->run->plan, "weigh_replay", replay, &error);
    json_set_copy(trial->row, "changed_times", json_get(found, "changed_times"));
    if (json_get(found, "diverged"))
        branch_diverge(trial, json_text(found, "diverged", ""));
    if (!found || (trial->branch.control_wait = json_count(found, "wait")))
        trial_fail(trial, &error);
}

void branch_take_reached(Trial *trial, const cJSON *event) {
    GatewayConnection *connection = *sandbox_connection(trial->sandbox, CONNECTION_MODEL);
    Error error;
    if (trial->network.closing || trial->stopped || trial->timed_out)
        return;
    cJSON *replay = compare_files(trial, json_get(event, "ids"), &error);
    if (replay)
        hold_to_controls(trial, replay);
    else
        trial_fail(trial, &error);
    if (trial->failed)
        return;
    log_step("%s: the replay has reached its step", trial->id);
    trial->branch.replaying = false;
    trial_set_time_spent(trial,
                         (uint64_t)(json_number(trial->branch.point, "seconds", 0) * SECOND));
    gateway_send(connection, "go_live", cJSON_CreateTrue());
}

bool branch_tries_again(Trial *trial) {
    const TrialBranch *branch = &trial->branch;
    bool was_hurried = json_get(trial->row, "diverged") && !branch->paced;
    if (!branch->replaying || trial->abandoned || !(branch->control_wait || was_hurried))
        return false;
    trial->run->paces_replays |= was_hurried;
    uint64_t until = clock_now() + branch->control_wait;
    while (clock_now() < until && !fiber_cancelled())
        fiber_wait(until);
    return !fiber_cancelled();
}
