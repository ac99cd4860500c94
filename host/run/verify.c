/* One run of a verifier, in a sandbox that is made ready for it. Which runs a trial takes, and what
 * they mean, is for plugins/trialbox/verdict/ to say. */
#include "run/trial.h"
#include "run/turn_fixtures.h"
#include "util/files.h"

/* In memory, so that they have room in a sandbox whose disk the agent filled. */
#define NOTES_PARENT "/dev/shm"
#define NOTES "trialbox"
#define ANSWER_PATH NOTES_PARENT "/" NOTES "/answer"
#define SCORE_PATH NOTES_PARENT "/" NOTES "/score"
#define SCORE_SIZE_MAX (64 * KIB)
#define OUTPUT_KEPT (16 * KIB) /* of its start, and of its end */

static bool send_answer(FILE *stream, void *context, Error *) {
    const Buffer *answer = context;
    Entry entry;
    entry_describe(&entry, ENTRY_DELETED, NOTES, &(struct stat){});
    tree_write_entry(stream, &entry);
    entry_describe(&entry, ENTRY_FILE, NOTES "/answer",
                   &(struct stat){.st_mode = 0644, .st_size = (off_t)answer->length});
    tree_write_entry(stream, &entry);
    fwrite(buffer_text(answer), 1, answer->length, stream);
    return true;
}

static bool start_fresh(Trial *trial, const ChosenChanges *selection, Error *error) {
    AUTO(layers_free) Layers mountable = {};
    if (!trial->layout->copies_verifier)
        add_mountable_layers(&mountable, &trial->layers->verifier);
    bool has_own = json_get(trial->verifier, "environment");
    if (!selection && json_get(trial->verifier, "inputs"))
        return fail(error, "a verifier with `inputs` can't reset its sandbox");
    if (selection && selection->owner->inputs_failure)
        return fail(error, "%s", selection->owner->inputs_failure);
    if (selection && !has_own)
        trial->limits.of[DISK] = changes_disk_needed(selection->owner);
    if (!trial_start_sandbox(trial, &mountable, trial->verifier_time, error))
        return trial_fail(trial, error);
    trial_set_user(trial, has_own ? USER_VERIFIER : USER_AGENT);
    return !selection || (has_own ? inputs_apply(trial, selection, error)
                                  : changes_apply(trial, selection, error) &&
                                        turn_fixtures_put_back(trial, selection, error));
}

static bool make_private(Trial *trial, bool hides, Error *error) {
    const char *wanted = json_text(trial->verifier, "private", nullptr);
    AUTO_FREE char *path = wanted ? path_join(trial->layout->cwd, wanted) : nullptr;
    return !path || sandbox_make_private(trial->sandbox, path, hides, error) ||
           fail_within(error, "private");
}

bool verify_open_private(Trial *trial) {
    trial_start_clock(trial, trial->verifier_time);
    return make_private(trial, false, IGNORED);
}

static void set_variables(Trial *trial) {
    Strings *variables = &trial->variables;
    strings_free(variables);
    trial_add_variables(trial, USER_VERIFIER, variables);
    json_add_variables(json_get(trial->verifier, "env"), variables);
    strings_set_variable(variables, "TRIALBOX_ANSWER", ANSWER_PATH);
    strings_set_variable(variables, "TRIALBOX_SCORE", SCORE_PATH);
    network_add_variables(trial, false);
}

/* A service may run the agent's code. So the private folder and the folder for the score are made
 * after the services have started, which can then have put nothing there. */
bool verify_prepare(Trial *trial, const ChosenChanges *selection, Error *error) {
    const Layers *files = &trial->layers->verifier;
    bool fresh = !trial->same_sandbox;
    if (fresh ? !start_fresh(trial, selection, error)
              : trial->turns.goes_on && !copy_in_make_way(trial, error))
        return false;
    trial_set_user(trial, USER_VERIFIER);
    if ((trial->layout->copies_verifier && !copy_in_layers(trial, files, false, error)) ||
        !copy_in_layers(trial, files, true, error) ||
        (fresh && !local_services_start(trial, error)))
        return false;
    if (fresh && !selection)
        turns_prepare_untouched(trial);
    trial_set_user(trial, USER_VERIFIER);
    set_variables(trial);
    bool ready = make_private(trial, true, error) &&
                 sandbox_extract(trial->sandbox, NOTES_PARENT, true, send_answer,
                                 selection ? &trial->answer : &(Buffer){}, error);
    trial_start_clock(trial, trial->verifier_time);
    return ready;
}

static bool change_network(Trial *trial, Error *error) {
    const cJSON *network = json_get(trial->verifier, "network");
    if (!network || cJSON_Compare(json_get(network, "allow"),
                                  json_get(json_get(trial->environment, "network"), "allow"), true))
        return true;
    cJSON *own = json_get(trial->environment, "network");
    own = own ? own : cJSON_AddObjectToObject(trial->environment, "network");
    json_merge(&own, network);
    network_disconnect(trial);
    return !trial->same_sandbox || network_reconnect(trial, error);
}

static bool send_removal_of_notes(FILE *stream, void *, Error *) {
    Entry entry;
    entry_describe(&entry, ENTRY_DELETED, NOTES, &(struct stat){});
    tree_write_entry(stream, &entry);
    return true;
}

/* To make the private folder again empties it, wherever init has hidden it. */
bool verify_take_back(Trial *trial, Error *error) {
    bool gone =
        make_private(trial, true, error) && sandbox_put_back(trial->sandbox, error) &&
        sandbox_extract(trial->sandbox, NOTES_PARENT, true, send_removal_of_notes, nullptr, error);
    trial_set_user(trial, USER_AGENT);
    return gone || fail_within(error, "can't remove the verifier's files");
}

void verify_take_output(Trial *trial, const char *data, size_t length) {
    Buffer *kept = &trial->verifier_output;
    files_add_output(trial, FILE_VERIFIER, data, length);
    buffer_add(kept, data, length);
    if (kept->length <= 2 * OUTPUT_KEPT)
        return;
    memmove(kept->data + OUTPUT_KEPT, kept->data + kept->length - OUTPUT_KEPT, OUTPUT_KEPT);
    buffer_resize(kept, 2 * OUTPUT_KEPT);
}

bool verify_run_command(Trial *trial, int *exit_code, Buffer *score, bool *scored, Error *error) {
    AUTO_STRINGS argv = json_strings(json_get(trial->verifier, "run"));
    SandboxCommand command = trial_command(trial, &argv);
    /* A verifier with a private folder may run again, and need the same processes. */
    bool may_repeat = trial->same_sandbox && json_get(trial->verifier, "private");
    command.flags |= trial->turns.goes_on || may_repeat ? 0 : RUN_ALONE;
    CommandResult result;
    if (!trial_run_command(trial, &command, &result, error))
        return false;
    *exit_code = result.reply.exit_code;
    *scored = sandbox_read(trial->sandbox, SCORE_PATH, SCORE_SIZE_MAX, score, error);
    return *scored || error->code == ENOENT || fail_within(error, "$TRIALBOX_SCORE");
}

static bool call_function(Trial *trial, int function, Error *error) {
    AUTO_CALL call = {};
    log_step("%s: starting the verifier", trial->id);
    hooks_begin_call(trial, function, &call);
    lua_grading_push(call.lua, trial);
    bool done = trial_run_timed_call(trial, &call, 0, error);
    /* Also after a verifier that went wrong, since they may show why. */
    artifacts_keep(trial, json_get(trial->verifier, "artifacts"));
    return done;
}

static cJSON *run_once(Trial *trial, const ChosenChanges *selection, uint64_t time, int function) {
    Error error;
    trial->phase = PHASE_VERIFIER;
    trial->line->state = "verifying";
    trial->timed_out = false;
    trial->verifier_time = time;
    buffer_resize(&trial->verifier_output, 0);
    strings_free(&trial->network.refusals);
    log_step("%s: preparing the verifier", trial->id);
    bool ready = (change_network(trial, &error) || trial_fail(trial, &error)) &&
                 verify_prepare(trial, selection, &error);
    VerifierTurn turn = ready ? admission_await_verifier(trial) : (VerifierTurn){};
    bool done = ready && call_function(trial, function, &error);

    cJSON *run = cJSON_CreateObject();
    json_set(run, "crowded", cJSON_CreateBool(ready && admission_end_verifier(trial, &turn)));
    json_set(run, "ready", cJSON_CreateBool(ready));
    json_set(run, "timed_out", cJSON_CreateBool(trial->timed_out));
    json_set_number(run, "time", ready ? (double)trial_time_spent(trial) : 0);
    json_set_text(run, "broken", done ? nullptr : error.text);
    if (trial->sandbox && !trial_check_machine(trial, done ? nullptr : &error) && !trial->failed)
        json_set_text(run, "broken", "the verifier's sandbox ran out of memory");
    if (trial->turns.goes_on)
        network_take_events(trial);
    else
        trial_close_sandbox(trial);
    json_set(run, "refusals", json_new_strings(&trial->network.refusals));
    json_set(run, "output",
             json_new_text(buffer_text(&trial->verifier_output), trial->verifier_output.length));
    json_set(run, "asked", cJSON_CreateBool(trial->asked));
    json_set(run, "judge_failed", cJSON_CreateBool(trial->judge_failed));
    return run;
}

static void use_environment(Trial *trial, cJSON *environment, const TrialLayers *layers) {
    uint64_t time = trial->limits.of[TIME];
    trial->environment = environment;
    trial->layers = layers;
    trial->layout = layers->layout;
    trial->limits = limits_of(json_get(environment, "limits"));
    trial->limits.of[TIME] = time;
    trial->output_max = trial_limit(trial, "output");
}

/* For as long as a verifier's own sandbox lives, its environment stands in for the trial's. */
cJSON *verify_once(Trial *trial, const ChosenChanges *selection, uint64_t time, int function) {
    cJSON *environment = trial->environment;
    const TrialLayers *layers = trial->layers;
    if (!layers->own_verifier)
        return run_once(trial, selection, time, function);
    trial_close_sandbox(trial);
    use_environment(trial, json_get(trial->verifier, "environment"), layers->own_verifier);
    cJSON *run = run_once(trial, selection, time, function);
    use_environment(trial, environment, layers);
    return run;
}
