/* The verifier's part of a trial. */
#include "run/trial.h"
#include "util/files.h"

/* In memory, so that they have room in a sandbox whose disk the agent filled. */
#define NOTES_PARENT "/dev/shm"
#define NOTES "trialbox"
#define ANSWER_PATH NOTES_PARENT "/" NOTES "/answer"
#define SCORE_PATH NOTES_PARENT "/" NOTES "/score"
#define SCORE_SIZE_MAX (64 * KIB)

static bool send_answer(FILE *stream, void *context, Error *error) {
    (void)error;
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

static bool start_fresh(Trial *trial, bool with_changes, uint64_t time, Error *error) {
    AUTO(layers_free) Layers mountable = {};
    if (!trial->layout->copies_verifier)
        add_mountable_layers(&mountable, &trial->layers->verifier);
    if (!trial_start_sandbox(trial, &mountable, time, error))
        return false;
    trial_set_user(trial, USER_AGENT);
    return !with_changes || changes_apply(trial, error);
}

static bool make_private(Trial *trial, Error *error) {
    const char *wanted = json_text(trial->verifier, "private", nullptr);
    AUTO_FREE char *path = wanted ? path_join(trial->layout->cwd, wanted) : nullptr;
    return !path || sandbox_make_private(trial->sandbox, path, error) ||
           fail_within(error, "private");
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
bool verify_prepare(Trial *trial, bool with_changes, Error *error) {
    const Layers *files = &trial->layers->verifier;
    uint64_t time = json_count(trial->verifier, "time");
    bool fresh = !trial->same_sandbox;
    if (fresh && !start_fresh(trial, with_changes, time, error))
        return false;
    trial_set_user(trial, USER_VERIFIER);
    if ((trial->layout->copies_verifier && !copy_in_layers(trial, files, false, error)) ||
        !copy_in_layers(trial, files, true, error) ||
        (fresh && !local_services_start(trial, error)))
        return false;
    trial_set_user(trial, USER_VERIFIER);
    set_variables(trial);
    bool ready = make_private(trial, error) &&
                 sandbox_extract(trial->sandbox, NOTES_PARENT, true, send_answer,
                                 with_changes ? &trial->answer : &(Buffer){}, error);
    trial->deadline = trial_deadline(trial, time);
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
    network_close(trial);
    return !trial->same_sandbox || network_reconnect(trial, error);
}

static bool set_failed(Trial *trial, const char *reason, Error *error) {
    AUTO_JSON *verdict = cJSON_CreateFalse();
    row_set_text(trial, "reason", reason);
    return row_set_grade(trial, verdict, EXIT_FAILED, error);
}

static bool run_command(Trial *trial, Error *error) {
    AUTO_STRINGS argv = json_strings(json_get(trial->verifier, "run"));
    SandboxCommand command = trial_command(trial, &argv);
    command.flags |= RUN_ALONE;
    CommandResult result;
    if (!trial_run_command(trial, &command, &result, error))
        return false;
    int code = result.reply.exit_code;
    if (trial->timed_out)
        return true;
    if (code >= 125 && code <= 127)
        return fail(error, "it ended with status %d: it could not run; see `trialbox show`", code);
    AUTO_BUFFER text = {};
    bool scored = sandbox_read(trial->sandbox, SCORE_PATH, SCORE_SIZE_MAX, &text, error);
    if (!scored && error->code != ENOENT)
        return false;
    AUTO_JSON *verdict =
        scored ? json_parse(buffer_text(&text), text.length, error) : cJSON_CreateBool(!code);
    AUTO_FREE char *reason =
        code ? format_text("the verifier ended with status %d", code) : nullptr;
    row_set_text(trial, "reason", reason);
    return (verdict && row_set_grade(trial, verdict, code ? EXIT_FAILED : EXIT_PASSED, error)) ||
           fail_within(error, "$TRIALBOX_SCORE");
}

static bool call_function(Trial *trial, Error *error) {
    AUTO_CALL call = {};
    hooks_begin_call(trial, (int)json_count(trial->verifier, "run"), &call);
    if (!call_run(&call, 2, error))
        return trial->timed_out;
    if (lua_type(call.lua, -1) == LUA_TSTRING)
        row_set_text(trial, "reason", lua_tostring(call.lua, -1));
    AUTO_JSON *verdict = value_to_json(call.lua, -2, error);
    return (verdict && row_set_grade(trial, verdict, BY_VERDICT, error)) ||
           fail_within(error, "what it returned");
}

static bool ran_out_of_memory(Trial *trial) {
    Usage usage;
    return trial->sandbox && sandbox_is_lost(trial->sandbox) &&
           sandbox_measure(trial->sandbox, &usage, IGNORED) && usage.oom_kills;
}

/* Artifacts are kept after a verifier that went wrong too, since they may show why. */
static bool judge(Trial *trial, Error *error) {
    log_step("%s: starting the verifier", trial->id);
    bool judged = (json_count(trial->verifier, "run") ? call_function : run_command)(trial, error);
    return artifacts_keep(trial, json_get(trial->verifier, "artifacts"),
                          judged ? error : IGNORED) &&
           judged;
}

bool verify(Trial *trial, Error *error) {
    trial->phase = PHASE_VERIFIER;
    trial->line->state = "verifying";
    trial->timed_out = false;
    log_step("%s: preparing the verifier", trial->id);
    if (!change_network(trial, error))
        return fail_within(error, "verifier");
    bool prepared = verify_prepare(trial, true, error);
    /* The service did start in the agent's sandbox, so the agent's changes are what broke it. */
    if (!prepared && error->code == ERROR_SERVICE && json_number(trial->row, "changed_files", 0)) {
        AUTO_FREE char *reason = format_text("with the agent's changes, %s", error->text);
        return set_failed(trial, reason, error);
    }
    if (!prepared && trial->same_sandbox && trial->disk_full)
        return set_failed(trial, "the agent left no room for the verifier's files", error);
    if (prepared && judge(trial, error))
        return !trial->timed_out || set_failed(trial, "the verifier ran out of time", error);
    if (ran_out_of_memory(trial))
        return set_failed(trial, "the verifier's sandbox ran out of memory", error);
    return fail_within(error, "verifier");
}
