#include "run/trial.h"

/* An id may be made from the time, as a commit's is. So two replays show that it is not random only
 * if they lie this far apart. */
#define REPLAYS_APART (SECOND + 100)
/* A measured time has few digits, so it may well be the same in two replays. */
#define REPLAYS_FOR_A_SETTING 4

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
                                  .paced = trial->run->replays.paced,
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

/* Notes that this replay has seen it. Returns whether one did so well before this one began. */
static bool was_seen_before(const Trial *trial, const char *key) {
    Map *times = &trial->run->replays.times;
    const uint64_t *first = map_lookup(times, key, strlen(key));
    if (!first)
        map_put(times, key, strlen(key), &(uint64_t){clock_now()}, sizeof *first);
    return first && *first + REPLAYS_APART <= trial->branch.began;
}

static void diverge_by_control(Trial *trial, const char *pair) {
    const char *now = strchrnul(pair, ' ');
    AUTO_FREE char *reason = format_text("every replay has \"%.100s\" in place of \"%.*s\"",
                                         now + (*now != '\0'), (int)(now - pair), pair);
    branch_diverge(trial, reason);
}

/* A word that only looks random, such as the digest of a file that has changed, comes out the same
 * in every replay. So the first replay of a step that meets such words is a control for the rest.
 */
static void check_id(Trial *trial, const char *step, const char *pair) {
    trial->branch.is_control |= !was_seen_before(trial, step);
    if (was_seen_before(trial, pair))
        diverge_by_control(trial, pair);
}

static uint64_t *count_replays(const Trial *trial, const char *step, const char *pair) {
    AUTO_FREE char *key = format_text("%s %s", step, pair);
    return map_counter(&trial->run->replays.counts, key);
}

/* So does a duration that is a setting, such as a timeout. Replays are controls until one of them
 * has another duration there, or enough of them agree. */
static void check_duration(Trial *trial, const char *step, const char *pair, uint64_t replays) {
    uint64_t *agreeing = count_replays(trial, step, pair);
    if (*agreeing + 1 != replays)
        return;
    if (++*agreeing < REPLAYS_FOR_A_SETTING)
        trial->branch.is_control = true;
    else
        diverge_by_control(trial, pair);
}

static void note_changed_time(Trial *trial, const char *quote) {
    cJSON *quotes = json_list_at(trial->row, "changed_times");
    if (cJSON_GetArraySize(quotes) < CHANGED_TIMES_MAX)
        json_append_once(quotes, quote);
}

static void hold_to_controls(Trial *trial, const Strings *pairs) {
    AUTO_FREE char *step = format_text("%.0f", json_number(trial->branch.point, "step", 0));
    uint64_t replays = ++*count_replays(trial, step, "");
    for (size_t i = 0; i < pairs->count; i++) {
        if (starts_with(pairs->items[i], DURATION_MARK))
            check_duration(trial, step, pairs->items[i] + strlen(DURATION_MARK), replays);
        else if (starts_with(pairs->items[i], TIME_MARK))
            note_changed_time(trial, pairs->items[i] + strlen(TIME_MARK));
        else
            check_id(trial, step, pairs->items[i]);
    }
    Error error;
    error_set(&error, "this replay is a control, to tell which ids and durations are random");
    if (trial->branch.is_control)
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
    if (!branch->replaying || trial->abandoned || !(branch->is_control || was_hurried))
        return false;
    trial->run->replays.paced |= was_hurried;
    uint64_t until = branch->is_control ? clock_now() + REPLAYS_APART : 0;
    while (clock_now() < until && !fiber_cancelled())
        fiber_wait(until);
    return !fiber_cancelled();
}
