/* Putting a stored trial's sandbox back together: its start, then its turns' fixtures, then its
 * recorded changes. The verifier's view goes on from there by way of verdict/open.lua. */
#include "run/regrade.h"
#include "run/trial.h"

#include <inttypes.h>

static const StoredTrial *stored_of(const Trial *trial) {
    return trial->client->stored;
}

static bool read_changes(const TrialFolder *folder, const char *name, ExactChanges *changes,
                         Error *error) {
    return trial_file_open(folder, name, &changes->file, &(uint64_t){}, error) &&
           (!changes->file || changes_list_on_thread(changes, error) ||
            fail_within(error, "%s/%s", folder->path, name));
}

static bool read_work(Trial *trial, bool *masked, Error *error) {
    const StoredTrial *stored = stored_of(trial);
    AUTO(trial_folder_close) TrialFolder folder = {.fd = -1};
    AUTO_FCLOSE FILE *answer = nullptr;
    if (!record_check(trial->run->plan, &stored->results, &stored->row, masked))
        return fail(error,
                    "the record of %s is damaged, or has been edited; --start opens it as it began",
                    trial->id);
    if (!trial_folder_open(&stored->results, stored->index, &folder, error) ||
        !trial_file_open(&folder, "answer", &answer, &(uint64_t){}, error))
        return false;
    trial_read_answer(trial, answer);
    return read_changes(&folder, "changes", &trial->changes, error) &&
           read_changes(&folder, "outside", &trial->outside, error) &&
           read_changes(&folder, "inputs", &trial->inputs, error);
}

static bool tell_gaps(Trial *trial, bool masked, Error *error) {
    static const char *const views[] = {"end", "start", "verifier"};
    cJSON *given = cJSON_CreateObject();
    json_set_text(given, "view", views[stored_of(trial)->view]);
    json_set_copy(given, "row", stored_of(trial)->row.json);
    json_set_copy(given, "environment", trial->environment);
    json_set_copy(given, "verifier", trial->verifier);
    json_set_copy(given, "turn", json_get(trial->turns.present, "id"));
    json_set_text(given, "workspace", trial->layout->workspace);
    json_set(given, "root", cJSON_CreateBool(trial->layout->root));
    json_set(given, "masked", cJSON_CreateBool(masked));
    json_set(given, "answer", json_new_text(buffer_text(&trial->answer), trial->answer.length));
    AUTO_JSON *lines = trial_call(trial, "plan.stored.describe_gaps", given, error);
    AUTO_STRINGS texts = json_strings(lines);
    for (size_t i = 0; i < texts.count; i++)
        text_print(stderr, "trialbox: %s\n", texts.items[i]);
    return lines;
}

/* From 1: the first for its start, and else the last that its agent began. */
static size_t choose_turn(const Trial *trial) {
    const StoredTrial *stored = stored_of(trial);
    size_t begun = 0;
    JSON_EACH (turn, stored->view == VIEW_START ? nullptr : json_get(stored->row.json, "turns"))
        begun += json_text(turn, "ended", nullptr) != nullptr;
    return smaller(larger(begun, 1), trial->turns.last);
}

static bool *choose_all(const ExactChanges *changes) {
    return memset(allocate(changes->count + 1, sizeof(bool)), true, changes->count);
}

/* The verifier's patterns would keep some times back. */
static bool apply_all_changes(Trial *trial, Error *error) {
    AUTO_FREE bool *workspace = choose_all(&trial->changes);
    AUTO_FREE bool *outside = choose_all(&trial->outside);
    const cJSON *verifier = trial->verifier;
    trial->verifier = nullptr;
    bool applied = changes_apply(trial, &(ChosenChanges){trial, workspace, outside}, error);
    trial->verifier = verifier;
    return applied;
}

static void set_turn_variable(Trial *trial, size_t turn) {
    const StoredTrial *stored = stored_of(trial);
    const cJSON *user =
        stored->view == VIEW_END ? json_get(stored->row.json, "simulated_user") : nullptr;
    AUTO_FREE char *number = format_text("%" PRIu64, larger(turn, 1) + json_count(user, "replies"));
    strings_set_variable(&trial->variables, "TRIALBOX_TURN", number);
}

/* A service, container or setup that fails may be the very thing that the user wants to look at. */
static bool go_on_after(Trial *trial, const Error *error) {
    if (!trial->sandbox || sandbox_is_lost(trial->sandbox))
        return false;
    text_print(stderr, "trialbox: %s\ntrialbox: so what comes after that has not been started\n",
               error->text);
    trial->failed = false;
    agent_set_variables(trial);
    trial_set_user(trial, USER_AGENT);
    return true;
}

/* The services come first, as they did in the trial. So none can write over the agent's work. */
static bool restore_agents_sandbox(Trial *trial, size_t turn, Error *error) {
    bool has_changes = stored_of(trial)->view != VIEW_START &&
                       json_text(stored_of(trial)->row.json, "started", nullptr);
    json_set_number(json_get(trial->environment, "limits"), "disk",
                    (double)(trial->limits.of[DISK] = changes_disk_needed(trial)));
    /* A turn's setup has left its files among the changes. */
    if ((!agent_start(trial, error) && !go_on_after(trial, error)) ||
        (!turns_furnish(trial, turn, !has_changes, error) && !go_on_after(trial, error)) ||
        !apply_all_changes(trial, error))
        return false;
    trial_start_clock(trial, trial->limits.of[TIME]);
    if (conversation_is_wanted(trial))
        set_turn_variable(trial, turn);
    return true;
}

/* A live service's `before` would wipe the work of a trial that is using it now. */
static bool enter_live_services(Trial *trial, Error *error) {
    const Results *results = &stored_of(trial)->results;
    cJSON *network = json_get(trial->environment, "network");
    if (!json_first(json_get(network, "services")) ||
        !(results->job_spec || writer_is_open(results->folder)))
        return services_enter(trial, error);
    fputs("trialbox: the live services are left out, since the run is still using them\n", stderr);
    trial->lacks_live_services = true;
    cJSON_DeleteItemFromObjectCaseSensitive(network, "services");
    cJSON_DeleteItemFromObjectCaseSensitive(trial->turns.network, "services");
    return true;
}

bool stored_trial_enter(Trial *trial, Error *error) {
    const StoredTrial *stored = stored_of(trial);
    size_t turn = choose_turn(trial);
    bool masked = false;
    free(trial->id);
    trial->id = results_trial_id(&stored->results, stored->index);
    trial->row = row_start(trial);
    cJSON_DeleteItemFromObjectCaseSensitive(trial->spec, "hooks");
    cJSON_DeleteItemFromObjectCaseSensitive(json_get(trial->spec, "agent"), "provider");
    if (trial->layers->failure)
        return fail(error, "%s never had a sandbox: %s", trial->id, trial->layers->failure);
    turns_enter(trial, turn);
    if (stored->view == VIEW_VERIFIER && !trial->verifier)
        return fail(error, "%s has no verifier%s", trial->id, turn ? " for its last turn" : "");
    if (!stored_trial_check_start(trial, error) ||
        (stored->view != VIEW_START && !read_work(trial, &masked, error)) ||
        !tell_gaps(trial, masked, error) || !enter_live_services(trial, error) ||
        ((stored->view != VIEW_VERIFIER || trial->same_sandbox) &&
         !restore_agents_sandbox(trial, turn, error)))
        return false;
    return (stored->view == VIEW_VERIFIER ? grade_find : trial->client->act)(trial, error);
}
