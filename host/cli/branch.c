/* `trialbox branch`: new trials that replay an earlier one up to a step, and go on live. Which
 * steps those are, and what they may cost, is worked out in plugins/trialbox/plan/branch.lua. */
#include "cli/run.h"
#include "util/redact.h"

#define SAY_SIZE_MAX (64 * KIB)

/* All that a branch needs of the original's files. Lua reads the first three. */
static const char *const ORIGIN_FILES[] = {"steps.jsonl", "replies.jsonl", "calls.jsonl",
                                           "calls.gz",    "judge.jsonl",   "judge.gz",
                                           "user.jsonl",  "user.gz",       "changes"};
#define FILES_FOR_LUA 3

typedef struct {
    Results results;
    uint64_t index;
    Row row;
    Buffer files[LENGTH(ORIGIN_FILES)];
} Origin;

static void origin_free(Origin *origin) {
    for (size_t i = 0; i < LENGTH(ORIGIN_FILES); i++)
        buffer_free(&origin->files[i]);
    row_free(&origin->row);
    results_close(&origin->results);
}

static bool read_origin(const char *folder, const char *id, Origin *origin, Error *error) {
    AUTO(trial_folder_close) TrialFolder files = {.fd = -1};
    if (!results_open(folder, &origin->results, error) ||
        !results_find(&origin->results, id, &origin->index, error) ||
        !results_read(&origin->results, origin->index, &origin->row, error) ||
        !trial_folder_open(&origin->results, origin->index, &files, error))
        return false;
    if (json_get(origin->results.plan, "replay"))
        return fail(error, "%s is a replay, and lacks the time that its trials took; branch %s",
                    folder, json_text(origin->results.plan, "replay", ""));
    if (!run_has_task_keys(folder, origin->results.plan))
        return fail(error, "%s lacks the digests of its trials; `trialbox resume` adds them",
                    folder);
    for (size_t i = 0; i < LENGTH(ORIGIN_FILES); i++) {
        AUTO_FCLOSE FILE *file = nullptr;
        if (!trial_file_open(&files, ORIGIN_FILES[i], &file, &(uint64_t){}, error) ||
            (file &&
             !file_read_descriptor(fileno(file), SOURCE_SIZE_MAX, &origin->files[i], error)))
            return fail_within(error, "the trial's %s", ORIGIN_FILES[i]);
    }
    return true;
}

/* The trialbox.BranchRequest of plan/branch.lua. */
static bool read_request(const Arguments *arguments, const Origin *origin, cJSON *request,
                         Error *error) {
    const char *say = option_text(arguments, "say", nullptr);
    if (say && (!*say || strlen(say) > SAY_SIZE_MAX))
        return fail(error, "--say takes a message of up to 64 KiB");
    for (const char *const *key = ARGV("at", "model", "say"); *key; key++)
        if (option_given(arguments, *key))
            json_set_text(request, *key, option_text(arguments, *key, ""));
    for (const char *const *key = ARGV("trials", "points"); *key; key++) {
        uint64_t count = 0;
        if (!option_count(arguments, *key, &count, error))
            return false;
        if (count)
            json_set_number(request, *key, (double)count);
    }
    json_set_text(request, "path", origin->results.folder);
    json_set_copy(request, "row", origin->row.json);
    json_set_copy(request, "earlier", json_get(origin->results.plan, "branch"));
    for (size_t i = 0; i < FILES_FOR_LUA; i++)
        json_set(request, ORIGIN_FILES[i],
                 json_new_text(buffer_text(&origin->files[i]), origin->files[i].length));
    return true;
}

/* The plan has only the original's task and arm, so it is held to their keys and not to the pin of
 * all trials. */
static bool open_plan(const Arguments *arguments, const Origin *origin, Plan *plan, Error *error) {
    AUTO_JSON *recorded = cJSON_Duplicate(origin->results.plan, true);
    cJSON *request = json_set(json_set(recorded, "branch", cJSON_CreateObject()), "request",
                              cJSON_CreateObject());
    PlannedTrial planned;
    if (!run_narrow_to_trial(recorded, origin->index, &planned, error))
        return false;
    json_set_number(request, "arm", (double)planned.arm + 1);
    for (const char *const *pin = ARGV("plan", "start", "branch"); *pin; pin++)
        cJSON_DeleteItemFromObjectCaseSensitive(json_get(recorded, "pins"), *pin);
    if (!read_request(arguments, origin, request, error) ||
        !plan_reopen(plan, origin->results.folder, recorded, nullptr, error) ||
        !pin_and_tell(plan, error))
        return false;
    for (size_t i = 0; i < LENGTH(ORIGIN_FILES); i++) {
        AUTO_FREE char *pin = format_text(ORIGIN_PIN "%s", ORIGIN_FILES[i]);
        map_remove(&plan->pins, pin, strlen(pin));
        if (origin->files[i].length && !sources_add(&plan->sources, pin, &origin->files[i], error))
            return false;
    }
    return true;
}

/* run.json has the message as it is. */
static bool check_say(const Arguments *arguments, const Run *run, Error *error) {
    AUTO_FREE char *say = copy_text(option_text(arguments, "say", ""));
    return !redact_bytes(&run->redactions, say, strlen(say)) ||
           fail(error, "--say holds a secret, which the run's record must not keep");
}

static bool agree_to_spend(const Arguments *arguments, const Plan *plan, Error *error) {
    AUTO_JSON *text =
        plan_call(plan, "describe_branch", cJSON_Duplicate(plan->budget, true), error);
    if (!text)
        return false;
    text_print(stdout, "%s\n", text->valuestring);
    fflush(stdout);
    return !same_text(option_text(arguments, "at", ""), "all") || confirm(arguments, "Go on?") ||
           fail(error, "nothing was run");
}

int cli_branch(const Arguments *arguments, Error *error) {
    const char *from = arguments->operands.items[0], *out = option_text(arguments, "out", nullptr);
    AUTO_FREE char *folder = realpath(from, nullptr);
    AUTO(origin_free) Origin origin = {};
    AUTO_PLAN plan = {.allow_drift = option_given(arguments, "allow-drift")};
    AUTO_RUN run = {.plan = &plan};
    AUTO_REMOTE remote = {};
    if (!folder)
        return fail_errno_as(-1, error, "%s", from);
    if (!option_given(arguments, "at"))
        return fail_as(-1, error, "say where to branch, with --at STEP or --at all");
    if (!out)
        return fail_as(-1, error, "say where the new run goes, with --out DIR");
    if (!read_origin(folder, arguments->operands.items[1], &origin, error) ||
        !open_plan(arguments, &origin, &plan, error) ||
        !choose_target(arguments, &run, nullptr, &remote, error) ||
        !check_tasks(arguments, &run, &remote, error) || !check_say(arguments, &run, error) ||
        !agree_to_spend(arguments, &plan, error))
        return -1;
    AUTO_JSON *recorded = start_from_parent(&run, folder, out, nullptr, error);
    return recorded ? run_at_target(arguments, &run, recorded, &remote, error) : -1;
}
