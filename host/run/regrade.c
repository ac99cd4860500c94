#include "run/regrade.h"

#include "results/format_1.h"
#include "run/changes.h"
#include "run/reopen.h"
#include "util/redact.h"
#include "util/text.h"

#define DAMAGED "their record is damaged, or has been edited"
#define MASKED "a secret is masked in their changes or answer"

typedef struct {
    const Plan *plan;
    const Results *results;
    bool only_errors;
    cJSON *left; /* for each reason, the ids */
    bool failed;
    Error *error;
} Choice;

static bool has_mask(FILE *file) {
    size_t stars = 0;
    if (file)
        rewind(file);
    for (int c; file && stars < SECRET_LENGTH_MIN && (c = getc_unlocked(file)) != EOF;)
        stars = c == '*' ? stars + 1 : 0;
    return stars == SECRET_LENGTH_MIN;
}

/* For a row with no digest. In a run with secrets, anything that looks like a mask may be one. */
static const char *check_by_contents(const Plan *plan, const cJSON *row, ExactChanges *changes,
                                     FILE *answer) {
    if ((changes->file && !changes_list(changes, IGNORED)) ||
        changes_count_files(changes) != json_count(row, "changed_files"))
        return DAMAGED;
    return json_first(json_get(plan->summary, "secrets")) &&
                   (has_mask(changes->file) || has_mask(answer))
               ? MASKED
               : nullptr;
}

static const char *check_files(const Plan *plan, const Results *results, const Row *row) {
    AUTO(trial_folder_close) TrialFolder folder = {.fd = -1};
    AUTO(changes_discard) ExactChanges changes = {};
    AUTO_FCLOSE FILE *answer = nullptr;
    if (!trial_folder_open(results, row->index, &folder, IGNORED) ||
        !trial_file_open(&folder, "changes", &changes.file, &(uint64_t){}, IGNORED) ||
        !trial_file_open(&folder, "answer", &answer, &(uint64_t){}, IGNORED))
        return DAMAGED;
    const char *digest = json_text(row->json, "record_digest", nullptr);
    if (!digest)
        return check_by_contents(plan, row->json, &changes, answer);
    Hasher of_changes = hasher_new(), of_answer = hasher_new();
    bool read = (!changes.file || hasher_add_stream(&of_changes, changes.file)) &&
                (!answer || hasher_add_stream(&of_answer, answer));
    return read && same_text(digest, record_digest(&of_changes, &of_answer).hex) ? nullptr
                                                                                 : DAMAGED;
}

/* With no digest, there is nothing to hold the file to. */
static bool has_digest(const Results *results, const Row *row, const char *name,
                       const char *digest) {
    AUTO(trial_folder_close) TrialFolder folder = {.fd = -1};
    AUTO_FCLOSE FILE *file = nullptr;
    Hasher hasher = hasher_new();
    return !digest || (trial_folder_open(results, row->index, &folder, IGNORED) &&
                       trial_file_open(&folder, name, &file, &(uint64_t){}, IGNORED) &&
                       (!file || hasher_add_stream(&hasher, file)) &&
                       same_text(digest, hasher_finish(&hasher).hex));
}

static const char *check_record(const Plan *plan, const Results *results, const Row *row) {
    return has_digest(results, row, "inputs", json_text(row->json, "inputs_digest", nullptr))
               ? check_files(plan, results, row)
               : DAMAGED;
}

bool record_check(const Plan *plan, const Results *results, const Row *row, bool *masked) {
    const cJSON *json = row->json;
    /* A row with no digest counts all of its changes, and so can't vouch for a part of them. */
    bool can_tell =
        json_get(json, "record_digest") || !json_has_text(json_get(json, "limits_hit"), "changes");
    const char *fault = can_tell ? check_record(plan, results, row) : nullptr;
    *masked = !can_tell || json_flag(json, "record_masked") || (fault && same_text(fault, MASKED));
    return !(fault && same_text(fault, DAMAGED)) &&
           has_digest(results, row, "outside",
                      json_text(json_get(json, "outside_record"), "digest", nullptr));
}

/* Only a trial whose changes were collected has a count of them. */
static const char *find_obstacle(const Choice *choice, const Row *row) {
    const Plan *plan = choice->plan;
    if (!cJSON_IsNumber(json_get(row->json, "changed_files")))
        return "their agent did not finish";
    AUTO_JSON *can = plan_call_for(plan, "can_regrade", plan_trial(plan, row->index), IGNORED);
    if (json_get(row->json, "turns"))
        return "their task has several turns, and only the changes at the end are recorded";
    if (!cJSON_IsTrue(can))
        return "their verifier is missing, or needs the agent's own sandbox or a live service";
    if (choice->only_errors && !plan_check_location_here(plan, IGNORED))
        return "the experiment's `location` keeps their verifier off this machine";
    const cJSON *limits = json_get(row->json, "limits_hit");
    if (json_has_text(limits, "inputs"))
        return "their verifier's inputs were not all recorded";
    if (json_has_text(limits, "changes") && !json_get(row->json, "inputs_digest"))
        return "their changes were over the limit of what is recorded";
    if (json_flag(row->json, "record_masked"))
        return MASKED;
    if (json_flag(row->json, "installed_software"))
        return "their agent installed software outside the workspace, where large files are not "
               "recorded";
    return check_record(plan, choice->results, row);
}

static bool is_chosen(void *context, const Row *row) {
    Choice *choice = context;
    bool is_error = row->status == STATUS_ERROR;
    if (choice->only_errors &&
        !(is_error && same_text(format_1_error_stage(row->json), "verifier")))
        return false;
    const char *obstacle = find_obstacle(choice, row);
    if (!obstacle)
        return true;
    cJSON_AddItemToArray(json_list_at(choice->left, obstacle),
                         cJSON_CreateString(json_text(row->json, "id", "")));
    AUTO_JSON *noted = is_error
                           ? cJSON_CreateTrue()
                           : plan_call_for(choice->plan, "keep_grade",
                                           plan_trial(choice->plan, row->index), choice->error);
    choice->failed |= !noted;
    return false;
}

bool regrade_take_up(Run *run, Results *results, bool only_errors, Error *error) {
    AUTO_JSON *left = cJSON_CreateObject();
    Choice choice = {run->plan, results, only_errors, left, .error = error};
    run->regraded = results;
    if (!run_take_up(run, results, is_chosen, &choice, error) || choice.failed)
        return false;
    for (uint64_t index = 0; index < results->total; index++)
        run->skipped[index] |= !results->places[index].length;
    JSON_EACH (ids, left) {
        AUTO_BUFFER list = {};
        JSON_EACH (id, ids)
            buffer_printf(&list, " %s", id->valuestring);
        text_print(stderr, "trialbox: %d trials %s, as %s:%s\n", cJSON_GetArraySize(ids),
                   only_errors ? "stay errors" : "keep their grade", ids->string, list.data);
    }
    return true;
}

static void take_back_label(cJSON *recorded) {
    AUTO_JSON *word = cJSON_DetachItemFromObjectCaseSensitive(recorded, UNFINISHED_REGRADE);
    if (cJSON_IsObject(json_get(recorded, "label")))
        json_set_copy(json_get(recorded, "label"), "reproducible", word);
}

/* The run's pins become those of this grade. A change to anything but the grading did not reach the
 * agents, and no change reached a trial that keeps its grade. So those keys stay as they were
 * recorded, and a rerun stops at them. */
bool regrade_prepare(Run *run, Results *results, Error *error) {
    Plan *plan = run->plan;
    const char *folder = run->writer.folder;
    AUTO_STRINGS changes = {};
    /* The changes mean something only on the files that the agent began with. */
    if (!same_text(json_text(plan->recorded_pins, "start", ""), map_get(&plan->pins, "start")))
        return fail(error, "the experiment's repos or fixtures are not those that the run began "
                           "with; only verifiers may change");
    if (!regrade_take_up(run, results, false, error))
        return false;
    if (results->finished < results->total)
        return fail(error, "%s is not finished; `trialbox resume` it first", folder);
    if (!drift_find_in_trials(plan, folder, true, nullptr, &changes, error) ||
        !plan_pin_digests(plan, error))
        return false;
    drift_find_in_pins(plan, HELD_MACHINE);
    for (size_t i = 0; i < changes.count; i++)
        strings_take(&plan->drift,
                     format_text("%s, and not all of its trials have had that", changes.items[i]));
    plan->allow_drift = true;
    return plan_accept_drift(plan, error);
}

bool regrade_save(Run *run, cJSON *recorded, Error *error) {
    take_back_label(recorded);
    cJSON *entry = run_describe_again(run->plan, recorded, "regrades", error);
    if (!entry)
        return false;
    cJSON *label = json_get(recorded, "label");
    json_set_copy(entry, "pins", json_get(recorded, "pins"));
    json_set_copy(recorded, UNFINISHED_REGRADE, json_get(label, "reproducible"));
    json_set_text(label, "reproducible", "its regrade is not finished");
    return run_save(run->plan, run->writer.folder, recorded, error);
}

bool regrade_finish(const char *folder, Error *error) {
    AUTO_JSON *recorded = run_folder_read_plan(folder, error);
    if (recorded)
        take_back_label(recorded);
    return recorded && run_folder_write_plan(folder, recorded, error);
}
