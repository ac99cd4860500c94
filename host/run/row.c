/* A trial's result row (docs/run-folder.md). All that plugins and agents put in it is bounded. */
#include "run/trial.h"
#include "site/target.h"

#define TEXT_MAX 4000
#define FRICTION_MAX 200
#define FRICTION_TEXT_MAX 1000

/* The keys that a grade has only at times. */
static void drop_marks(cJSON *row) {
    for (const char *const *key = ARGV("judged", "suspect", "no_verdict", "passes_unchanged",
                                       "solution_fails", "error_stage", "ignored_reasons");
         *key; key++)
        cJSON_DeleteItemFromObjectCaseSensitive(row, *key);
}

static void clear_grade(cJSON *row, double grade) {
    json_set_text(row, "status", STATUS_NAMES[STATUS_UNGRADED]);
    json_set_text(row, "score", nullptr);
    json_set(row, "scores", cJSON_CreateObject());
    json_set_text(row, "reason", nullptr);
    json_set_text(row, "error", nullptr);
    json_set(row, "ignored_changes", cJSON_CreateArray());
    json_set_number(row, "grade", grade);
    drop_marks(row);
}

/* The system base is each machine's own, so it stands apart from what all machines start from. */
static void add_provenance(const Trial *trial, cJSON *row) {
    const Plan *plan = trial->run->plan;
    const char *location = plan->site->policy->location, *system = nullptr;
    Hasher hasher = hasher_new();
    for (size_t i = 0; i < trial->layers->start.count; i++) {
        const char *name = trial->layers->start.items[i].name.hex;
        if (same_text(name, plan->system_layer.hex))
            system = map_get(&plan->pins, "system");
        else
            hasher_add_text(&hasher, name);
    }
    json_set_text(row, "node", node_name());
    json_set_text(row, "location", *location ? location : nullptr);
    json_set_text(row, "provider_host",
                  json_text(json_get(trial->agent, "calls"), "host", nullptr));
    json_set_text(row, "start", hasher_finish(&hasher).hex);
    json_set_text(row, "system", system);
}

void row_set_names(const Trial *trial, cJSON *row) {
    json_set_text(row, "id", trial->id);
    json_set_text(row, "task", json_text(trial->spec, "id", ""));
    json_set_text(row, "agent", json_text(trial->agent, "id", ""));
    json_set_text(row, "model",
                  json_text(trial->planned.is_proof ? nullptr : branch_of(trial), "model",
                            json_text(trial->agent, "model", nullptr)));
    json_set_text(row, "treatment", json_text(json_get(trial->spec, "treatment"), "id", ""));
    json_set_number(row, "trial", (double)trial->planned.repeat);
}

cJSON *row_start(const Trial *trial) {
    cJSON *row = cJSON_CreateObject();
    row_set_names(trial, row);
    if (trial->run->extension)
        json_set_number(row, "extension", (double)trial->run->extension);
    json_set_copy(row, "branched_at", json_get(trial->branch.point, "step"));
    clear_grade(row, 1);
    for (const char *const *key = ARGV("ended", "stop_reason", "exit_code", "cost", "started",
                                       "seconds", "cpu_seconds", "peak_memory", "changed_files");
         *key; key++)
        cJSON_AddNullToObject(row, *key);
    json_set_number(row, "steps", 0);
    for (const char *const *key = ARGV("limits_hit", "friction", "friction_steps"); *key; key++)
        cJSON_AddArrayToObject(row, *key);
    cJSON_AddObjectToObject(row, "notes");
    cJSON *tokens = cJSON_AddObjectToObject(row, "tokens");
    json_set_number(tokens, "input", 0);
    json_set_number(tokens, "output", 0);
    add_provenance(trial, row);
    return row;
}

cJSON *row_read_earlier(const Trial *trial, Error *error) {
    AUTO(row_free) Row found = {};
    if (!results_read(trial->run->regraded, trial->planned.index, &found, error))
        return nullptr;
    cJSON *row = cJSON_Duplicate(found.json, true);
    cJSON *earlier = json_append_object(json_list_at(row, "earlier_grades"));
    for (const char *const *key = ARGV("grade", "status", "score", "scores"); *key; key++)
        json_set_copy(earlier, *key, json_get(row, *key));
    if (json_text(row, "error", nullptr))
        json_set_copy(earlier, "error", json_get(row, "error"));
    clear_grade(row, json_number(row, "grade", 1) + 1);
    return row;
}

static cJSON *cut_text(const char *text, size_t most) {
    size_t length = smaller(strlen(text), most);
    return json_new_text(text, text[length] ? utf8_whole_length(text, length) : length);
}

void row_set_text(Trial *trial, const char *key, const char *text) {
    json_set(trial->row, key, text ? cut_text(text, TEXT_MAX) : cJSON_CreateNull());
}

void row_add_friction(Trial *trial, const char *text) {
    cJSON *texts = json_get(trial->row, "friction");
    if (cJSON_GetArraySize(texts) >= FRICTION_MAX) {
        row_note_limit(trial, "friction");
        return;
    }
    cJSON_AddItemToArray(texts, cut_text(text, FRICTION_TEXT_MAX));
    cJSON_AddItemToArray(json_get(trial->row, "friction_steps"),
                         cJSON_CreateNumber((double)trial->step_count));
}

void row_note_foreign_abi(Trial *trial) {
    JSON_EACH (text, json_get(trial->row, "friction"))
        if (same_text(text->valuestring, FOREIGN_ABI_TEXT))
            return;
    row_add_friction(trial, FOREIGN_ABI_TEXT);
}

void row_note_limit(Trial *trial, const char *limit) {
    json_append_once(json_get(trial->row, "limits_hit"), limit);
}

void row_set_grade(Trial *trial, const cJSON *grade) {
    cJSON *row = trial->row;
    bool passed = json_flag(grade, "passed");
    json_set_text(row, "status", STATUS_NAMES[passed ? STATUS_PASSED : STATUS_FAILED]);
    json_set_number(row, "score", json_number(grade, "score", passed));
    row_set_text(trial, "reason", json_text(grade, "reason", nullptr));
    for (const char *const *key =
             ARGV("scores", "judged", "ignored_changes", "ignored_reasons", "suspect");
         *key; key++)
        if (json_first(json_get(grade, *key)))
            json_set_copy(row, *key, json_get(grade, *key));
    for (const char *const *key = ARGV("no_verdict", "passes_unchanged", "solution_fails"); *key;
         key++)
        if (json_flag(grade, *key))
            json_set(row, *key, cJSON_CreateTrue());
    if (json_flag(grade, "installed_software"))
        json_set(row, "installed_software", cJSON_CreateTrue());
    if (passed && trial->hook_failure)
        cJSON_AddItemToArray(json_list_at(row, "suspect"),
                             cut_text(trial->hook_failure, FRICTION_TEXT_MAX));
}

void row_set_error(Trial *trial) {
    static const char *const stages[] = {"start", "agent", "verifier", "agent"};
    drop_marks(trial->row);
    json_set_text(trial->row, "status", STATUS_NAMES[STATUS_ERROR]);
    json_set_text(trial->row, "score", nullptr);
    json_set(trial->row, "scores", cJSON_CreateObject());
    row_set_text(trial, "error", trial->error.text);
    json_set_text(trial->row, "error_stage", stages[trial->failed_in]);
}
