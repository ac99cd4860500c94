#include "run/trial.h"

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

/* plan/replays.lua says which of the ids and durations that differ are random. */
static void hold_to_controls(Trial *trial, const Strings *pairs) {
    cJSON *replay = cJSON_CreateObject();
    json_set_copy(replay, "step", json_get(trial->branch.point, "step"));
    json_set_number(replay, "began", (double)trial->branch.began);
    json_set_number(replay, "now", (double)clock_now());
    json_set(replay, "pairs", json_new_strings(pairs));
    Error error = {.text = "this replay is a control, to tell which ids and durations are random"};
    AUTO_JSON *found = plan_call(trial->run->plan, "weigh_replay", replay, &error);
    json_set_copy(trial->row, "changed_times", json_get(found, "changed_times"));
    if (json_get(found, "diverged"))
        branch_diverge(trial, json_text(found, "diverged", ""));
    if (!found || (trial->branch.control_wait = json_count(found, "wait")))
        trial_fail(trial, &error);
}

void branch_take_reached(Trial *trial, const cJSON *event) {
    AUTO(differences_free) Differences found = {.ids = json_strings(json_get(event, "ids"))};
    GatewayConnection *connection = *sandbox_connection(trial->sandbox, CONNECTION_MODEL);
    Error error;
    if (trial->network.closing || trial->stopped || trial->timed_out)
        return;
    if (branch_compare_files(trial, &found, &error))
        hold_to_controls(trial, &found.ids);
    else if (*found.how)
        branch_diverge(trial, found.how);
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
