/* A trial's result row (docs/run-folder.md). All that plugins and agents put in it is bounded. */
#include "run/trial.h"
#include "site/target.h"

#include <math.h>

#define TEXT_MAX 4000
#define FRICTION_MAX 200
#define FRICTION_TEXT_MAX 1000
#define SCORES_MAX 100

static void clear_grade(cJSON *row, double grade) {
    json_set_text(row, "status", STATUS_NAMES[STATUS_UNGRADED]);
    json_set_text(row, "score", nullptr);
    json_set(row, "scores", cJSON_CreateObject());
    json_set_text(row, "reason", nullptr);
    json_set_text(row, "error", nullptr);
    json_set(row, "ignored_changes", cJSON_CreateArray());
    json_set_number(row, "grade", grade);
    cJSON_DeleteItemFromObjectCaseSensitive(row, "judged");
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
    json_set_text(row, "model", json_text(trial->agent, "model", nullptr));
    json_set_text(row, "treatment", json_text(json_get(trial->spec, "treatment"), "id", ""));
    json_set_number(row, "trial", (double)trial->planned.repeat);
}

cJSON *row_start(const Trial *trial) {
    cJSON *row = cJSON_CreateObject();
    row_set_names(trial, row);
    if (trial->run->extension)
        json_set_number(row, "extension", (double)trial->run->extension);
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
    clear_grade(row, json_number(row, "grade", 1) + 1);
    return row;
}

static cJSON *cut_text(const char *text, size_t most) {
    size_t length = strnlen(text, most);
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

void row_note_limit(Trial *trial, const char *limit) {
    json_append_once(json_get(trial->row, "limits_hit"), limit);
}

static bool is_score(const cJSON *node) {
    return cJSON_IsBool(node) || (cJSON_IsNumber(node) && isfinite(node->valuedouble));
}

static double score_of(const cJSON *node) {
    return cJSON_IsNumber(node) ? node->valuedouble : cJSON_IsTrue(node);
}

static bool set_named_scores(Trial *trial, const cJSON *verdict, Error *error) {
    const cJSON *scores = json_get(verdict, "scores"), *judged = json_get(verdict, "judged");
    if (scores && (!cJSON_IsObject(scores) || cJSON_GetArraySize(scores) > SCORES_MAX))
        return fail(error, "\"scores\" must map at most %d names to numbers", SCORES_MAX);
    JSON_EACH (score, scores) {
        if (!is_score(score) || strlen(score->string) > 200)
            return fail(error, "the score \"%.200s\" must be a number with a short name",
                        score->string);
        json_set_number(json_get(trial->row, "scores"), score->string, score_of(score));
    }
    JSON_EACH (name, judged)
        if (!cJSON_IsArray(judged) || !cJSON_IsString(name) ||
            !(same_text(name->valuestring, "score") || json_get(scores, name->valuestring)))
            return fail(error, "\"judged\" must list \"score\" or names in \"scores\"");
    if (json_first(judged))
        json_set(trial->row, "judged", cJSON_Duplicate(judged, true));
    return true;
}

static bool check_keys(const cJSON *verdict, Error *error) {
    JSON_EACH (member, verdict) {
        Suggestion suggestion = {.word = member->string};
        const char *const *key = ARGV("passed", "score", "scores", "reason", "judged");
        while (*key && !same_text(*key, member->string))
            suggestion_consider(&suggestion, *key++);
        if (!*key)
            return fail(error, "unknown key \"%s\"%s", member->string,
                        suggestion.best ? suggestion_phrase(&suggestion).text
                                        : "; named scores go in \"scores\"");
    }
    return true;
}

bool row_set_grade(Trial *trial, const cJSON *verdict, Passing passing, Error *error) {
    bool whole = cJSON_IsObject(verdict);
    const cJSON *flag = whole                   ? json_get(verdict, "passed")
                        : cJSON_IsBool(verdict) ? verdict
                                                : nullptr;
    const cJSON *score = whole ? json_get(verdict, "score") : verdict;
    if (whole && !check_keys(verdict, error))
        return false;
    if ((flag && !cJSON_IsBool(flag)) || (score && !is_score(score)) ||
        (!flag && !score && passing == BY_VERDICT))
        return fail(error, "must be true, false, a number, or a table with `passed` or `score`");
    bool passed = passing != BY_VERDICT ? passing == EXIT_PASSED
                  : flag ? cJSON_IsTrue(flag)
                         : score_of(score) >= json_number(trial->verifier, "pass_score", 1);
    json_set_text(trial->row, "status", STATUS_NAMES[passed ? STATUS_PASSED : STATUS_FAILED]);
    json_set_number(trial->row, "score", score ? score_of(score) : passed);
    if (json_text(verdict, "reason", nullptr))
        row_set_text(trial, "reason", json_text(verdict, "reason", nullptr));
    return set_named_scores(trial, verdict, error);
}
