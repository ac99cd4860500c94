#include "results/report/dataset.h"

#include "results/report/friction.h"

#include <math.h>

static const char *const ARM_KEYS[] = {"agent", "model", "treatment"};

/* The byte FF is in no UTF-8, so the parts can't run into each other. */
static void add_arm_key(Buffer *key, size_t run, const cJSON *names) {
    buffer_add_char(key, (char)('A' + run));
    for (size_t i = 0; i < LENGTH(ARM_KEYS); i++) {
        buffer_add_char(key, '\xff');
        buffer_add_text(key, json_text(names, ARM_KEYS[i], "\xfe"));
    }
}

size_t study_find_arm(const Study *study, size_t run, const cJSON *names) {
    AUTO_BUFFER key = {0};
    add_arm_key(&key, run, names);
    return names_find(&study->arm_keys, key.data);
}

static void add_arms(Study *study, size_t run) {
    JSON_EACH (arm, json_get(study->runs[run].plan, "arms")) {
        AUTO_BUFFER key = {0};
        add_arm_key(&key, run, arm);
        if (selection_keeps_arm(&study->selection, arm) &&
            names_add(&study->arm_keys, key.data) == study->arm_count)
            *APPEND(study->arms, study->arm_count) = (Arm){.plan = arm, .run = run};
    }
}

/* A label has only the names that tell arms apart, or all if there is nothing to tell apart. */
static void label_arms(Study *study) {
    bool varies[LENGTH(ARM_KEYS)] = {0}, any = false;
    for (size_t i = 0; i < study->arm_count; i++)
        for (size_t key = 0; key < LENGTH(ARM_KEYS); key++)
            if (!same_text(json_text(study->arms[i].plan, ARM_KEYS[key], ""),
                           json_text(study->arms[0].plan, ARM_KEYS[key], "")))
                any = varies[key] = true;
    for (size_t i = 0; i < study->arm_count; i++) {
        Arm *arm = &study->arms[i];
        AUTO_BUFFER label = {0};
        for (size_t key = 0; key < LENGTH(ARM_KEYS); key++) {
            const char *name = json_text(arm->plan, ARM_KEYS[key], NULL);
            if (name && (any ? varies[key] : key + 1 < LENGTH(ARM_KEYS)))
                buffer_printf(&label, "%s%s", label.length ? " / " : "", name);
        }
        arm->label =
            format_text("%s%s", label.length ? label.data : json_text(arm->plan, "agent", ""),
                        study->run_count == 1 ? ""
                        : arm->run            ? " in B"
                                              : " in A");
    }
}

/* A task that lacks the key is a cluster of its own. Returns whether it has the key. */
static bool place_in_cluster(Study *study, Task *task) {
    const char *key = study->cluster_key;
    const cJSON *value = json_get(json_get(task->plan, "meta"), key);
    if (!value && same_text(key, "repo"))
        value = json_get(task->plan, key);
    bool known = value && !cJSON_IsNull(value);
    AUTO_BUFFER name = {0};
    if (known)
        json_print(&name, value);
    else
        buffer_printf(&name, "task %zu", study->task_count);
    task->cluster = names_add(&study->clusters, name.data);
    return known;
}

static bool add_tasks(Study *study, size_t run, Error *error) {
    bool clustered = !study->cluster_key || run > 0;
    JSON_EACH (plan, json_get(study->runs[run].plan, "tasks")) {
        const char *id = json_text(plan, "id", "");
        if (!selection_keeps_task(&study->selection, id))
            continue;
        size_t number = names_add(&study->task_ids, id);
        if (number == study->task_count) {
            *APPEND(study->tasks, study->task_count) = (Task){.plan = plan, .cluster = number};
            clustered |= study->cluster_key && place_in_cluster(study, &study->tasks[number]);
        }
        study->tasks[number].runs |= 1U << run;
    }
    return clustered || fail(error, "no task has a \"%s\" to cluster by", study->cluster_key);
}

static Measure *add_measure(Study *study, const char *name) {
    size_t rows = study->runs[0].finished + study->runs[1].finished;
    Measure *measure = &study->measures[study->measure_count++];
    *measure = (Measure){.name = copy_text(name), .values = allocate(rows + 1, sizeof(double))};
    for (size_t i = 0; i < rows; i++)
        measure->values[i] = NAN;
    return measure;
}

/* Adds it if it is new and there is room. */
static Measure *find_named_score(Study *study, const char *name) {
    size_t number = names_find(&study->score_names, name);
    if (number != NAME_ABSENT)
        return &study->measures[MEASURE_NAMED + number];
    if (study->score_names.count == NAMED_SCORES_MAX) {
        study->too_many_scores = true;
        return NULL;
    }
    names_add(&study->score_names, name);
    return add_measure(study, name);
}

static void set_measure(Measure *measure, size_t trial, double value, const cJSON *row) {
    if (!measure || !isfinite(value))
        return;
    measure->values[trial] = value;
    measure->unbounded |= value < 0 || value > 1;
    JSON_EACH (name, json_get(row, "judged"))
        measure->judged |= cJSON_IsString(name) && same_text(name->valuestring, measure->name);
}

static void add_measures(Study *study, size_t trial, const Row *row) {
    double passed = row->status == STATUS_PASSED, score = json_number(row->json, "score", NAN);
    if (row->status == STATUS_PASSED || row->status == STATUS_FAILED) {
        set_measure(&study->measures[MEASURE_PASS], trial, passed, NULL);
        set_measure(&study->measures[MEASURE_SCORE], trial, score, row->json);
        study->scored |= score != passed || study->measures[MEASURE_SCORE].judged;
    }
    JSON_EACH (named, row->status == STATUS_ERROR ? NULL : json_get(row->json, "scores"))
        if (named->string && cJSON_IsNumber(named))
            set_measure(find_named_score(study, named->string), trial, named->valuedouble,
                        row->json);
}

static size_t count_in(const cJSON *row, const char *key) {
    return (size_t)fmin(fmax(json_number(row, key, 0), 0), UINT32_MAX);
}

static bool add_trial(Study *study, size_t run, const Row *row, Error *error) {
    const cJSON *json = row->json, *tokens = json_get(json, "tokens");
    Trial trial = {
        .index = row->index,
        .arm = study_find_arm(study, run, json),
        .task = names_find(&study->task_ids, json_text(json, "task", "")),
        .repeat = count_in(json, "trial"),
        .steps = count_in(json, "steps"),
        .grade = count_in(json, "grade"),
        .status = row->status,
        .use = {json_number(json, "seconds", NAN),
                json_number(tokens, "input", 0) + json_number(tokens, "output", 0),
                json_number(json, "cost", NAN)},
    };
    if (trial.arm == NAME_ABSENT || trial.task == NAME_ABSENT)
        return !selection_keeps(&study->selection, json) ||
               fail(error, "%s: trial %s has a task or an arm that run.json does not list",
                    study->runs[run].folder, json_text(json, "id", ""));
    size_t number = study->trial_count;
    trial.friction = friction_add(study, number, json);
    *APPEND(study->trials, study->trial_count) = trial;
    *APPEND(study->arms[trial.arm].trials, study->arms[trial.arm].count) = number;
    add_measures(study, number, row);
    return true;
}

static bool add_trials(Study *study, size_t run, Error *error) {
    AUTO(row_free) Row row = {0};
    RESULTS_EACH(index, &study->runs[run]) {
        if (!results_read(&study->runs[run], index, &row, error) ||
            !add_trial(study, run, &row, error))
            return false;
    }
    return true;
}

static int compare_trials(const void *left, const void *right, void *context) {
    const Study *study = context;
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    size_t a_task = study->trials[a].task, b_task = study->trials[b].task;
    if (a_task != b_task)
        a = a_task, b = b_task;
    if (study->tasks[a_task].cluster != study->tasks[b_task].cluster)
        a = study->tasks[a_task].cluster, b = study->tasks[b_task].cluster;
    return (a > b) - (a < b);
}

bool study_load(Study *study, const char *first, const char *second, Error *error) {
    study->run_count = second ? 2 : 1;
    if (!results_open(first, &study->runs[0], error) ||
        (second && !results_open(second, &study->runs[1], error)) ||
        !selection_prepare(&study->selection, study->runs[0].plan, error))
        return false;
    add_measure(study, "pass_rate");
    add_measure(study, "score");
    for (size_t run = 0; run < study->run_count; run++) {
        add_arms(study, run);
        if (!add_tasks(study, run, error) || !add_trials(study, run, error))
            return false;
        if (!study->task_count || !study->arm_count || study->arms[study->arm_count - 1].run != run)
            return fail(error, "%s: there is no task or no arm to report on",
                        study->runs[run].folder);
    }
    label_arms(study);
    for (size_t i = 0; i < study->arm_count; i++)
        if (study->arms[i].count)
            qsort_r(study->arms[i].trials, study->arms[i].count, sizeof(size_t), compare_trials,
                    study);
    return true;
}

void study_free(Study *study) {
    for (size_t i = 0; i < study->arm_count; i++) {
        free(study->arms[i].label);
        free(study->arms[i].trials);
    }
    for (size_t i = 0; i < study->measure_count; i++) {
        free(study->measures[i].name);
        free(study->measures[i].values);
    }
    for (size_t run = 0; run < LENGTH(study->runs); run++)
        results_close(&study->runs[run]);
    selection_free(&study->selection);
    names_free(&study->task_ids);
    names_free(&study->arm_keys);
    names_free(&study->clusters);
    names_free(&study->score_names);
    names_free(&study->friction_keys);
    strings_free(&study->friction_texts);
    free(study->tasks);
    free(study->arms);
    free(study->trials);
    free(study->marks);
}

const char *study_unit(const Study *study) {
    return study->task_count == 1 ? "trial" : study->cluster_key ? "cluster" : "task";
}

char *study_trial_id(const Study *study, const Trial *trial) {
    return trial_id_format(trial->index, study->runs[study->arms[trial->arm].run].total);
}
