#include "results/report/dataset.h"

#include "results/report/friction.h"

#include <assert.h>
#include <math.h>

#define ENDINGS_MAX 10000
#define ENDING_SIZE_MAX 1000

static const char *const ARM_KEYS[] = {"agent", "model", "treatment"};

/* Identifies an arm of a run. The bytes FF and FE never occur in UTF-8, so one can separate the
 * names and the other stand for a name that is null. */
static void add_arm_key(Buffer *key, size_t run, const cJSON *names) {
    buffer_add_char(key, (char)('A' + run));
    for (size_t i = 0; i < LENGTH(ARM_KEYS); i++) {
        buffer_add_char(key, '\xff');
        buffer_add_text(key, json_text(names, ARM_KEYS[i], "\xfe"));
    }
}

static size_t find_arm(const Dataset *dataset, size_t run, const cJSON *names) {
    AUTO_BUFFER key = {};
    add_arm_key(&key, run, names);
    return map_find(&dataset->arm_keys, key.data, key.length);
}

static void add_arms(Dataset *dataset, size_t run) {
    JSON_EACH (arm, json_get(dataset->runs[run].plan, "arms")) {
        AUTO_BUFFER key = {};
        add_arm_key(&key, run, arm);
        if (selection_keeps_arm(&dataset->selection, arm) &&
            map_add(&dataset->arm_keys, key.data, key.length) == dataset->arm_count)
            *APPEND(dataset->arms, dataset->arm_count) = (DatasetArm){.plan = arm, .run = run};
    }
}

typedef struct {
    const Dataset *dataset;
    char **values; /* by task: its value of the cluster key as JSON, or nullptr */
} ClusterValues;

static void set_cluster_value(ClusterValues *found, size_t task, const cJSON *value) {
    AUTO_BUFFER text = {};
    if (!value || cJSON_IsNull(value))
        return;
    json_print(&text, value);
    free(found->values[task]);
    found->values[task] = buffer_take(&text);
}

static bool note_cluster_value(const cJSON *record, void *context, Error *) {
    ClusterValues *found = context;
    const char *key = found->dataset->cluster_key, *id = json_text(record, "id", "");
    size_t task = map_find(&found->dataset->task_ids, id, strlen(id));
    const cJSON *value = json_get(json_get(record, "meta"), key);
    if (task != MAP_ABSENT)
        set_cluster_value(found, task,
                          value || !same_text(key, "repo")
                              ? value
                              : json_get(found->dataset->tasks[task].plan, key));
    return true;
}

/* Numbers the clusters of the tasks from `first` on, which `run` is the first to have. A task that
 * lacks the key is a cluster of its own. */
static bool add_clusters(Dataset *dataset, size_t run, size_t first, Error *error) {
    AUTO_FREE char **values = allocate(dataset->task_count + 1, sizeof(char *));
    bool any = run > 0, ok = run_folder_read_tasks(dataset->runs[run].folder, note_cluster_value,
                                                   &(ClusterValues){dataset, values}, error);
    for (size_t i = 0; i < dataset->task_count; i++) {
        any |= values[i] != nullptr;
        AUTO_FREE char *name = values[i] ? values[i] : format_text("task %zu", i);
        if (i >= first)
            dataset->tasks[i].cluster = map_add(&dataset->clusters, name, strlen(name));
    }
    return ok && (any || fail(error, "no task has a \"%s\" to cluster by", dataset->cluster_key));
}

static bool add_tasks(Dataset *dataset, size_t run, Error *error) {
    size_t first = dataset->task_count;
    JSON_EACH (plan, json_get(dataset->runs[run].plan, "tasks")) {
        const char *id = json_text(plan, "id", "");
        if (!selection_keeps_task(&dataset->selection, id))
            continue;
        size_t number = map_add(&dataset->task_ids, id, strlen(id));
        if (number == dataset->task_count)
            *APPEND(dataset->tasks, dataset->task_count) =
                (DatasetTask){.plan = plan, .cluster = number};
        dataset->tasks[number].runs |= 1U << run;
    }
    return !dataset->cluster_key || add_clusters(dataset, run, first, error);
}

static Metric *add_metric(Dataset *dataset, const char *name) {
    size_t rows = dataset->runs[0].finished + dataset->runs[1].finished;
    Metric *metric = &dataset->metrics[dataset->metric_count++];
    *metric = (Metric){.name = copy_text(name), .values = allocate(rows + 1, sizeof(double))};
    for (size_t i = 0; i < rows; i++)
        metric->values[i] = NAN;
    return metric;
}

/* The metric of a named score, which is added if it is new. nullptr if there are too many. */
static Metric *find_named_score(Dataset *dataset, const char *name) {
    size_t number = map_find(&dataset->score_names, name, strlen(name));
    if (number != MAP_ABSENT)
        return &dataset->metrics[METRIC_NAMED + number];
    if (dataset->score_names.count == NAMED_SCORES_MAX) {
        dataset->too_many_scores = true;
        return nullptr;
    }
    map_add(&dataset->score_names, name, strlen(name));
    return add_metric(dataset, name);
}

static void set_metric(Metric *metric, size_t trial, double value, const cJSON *judged) {
    if (!metric || !isfinite(value))
        return;
    metric->values[trial] = value;
    metric->unbounded |= value < 0 || value > 1;
    JSON_EACH (name, metric->judged ? nullptr : judged)
        metric->judged |= cJSON_IsString(name) && same_text(name->valuestring, metric->name);
}

static void add_metrics(Dataset *dataset, size_t trial, const Row *row) {
    const cJSON *judged = json_get(row->json, "judged");
    double passed = row->status == STATUS_PASSED, score = json_number(row->json, "score", NAN);
    if (row->status != STATUS_UNGRADED)
        set_metric(&dataset->metrics[METRIC_WITH_ERRORS], trial, passed, nullptr);
    if (row->status == STATUS_PASSED || row->status == STATUS_FAILED) {
        set_metric(&dataset->metrics[METRIC_PASS], trial, passed, nullptr);
        set_metric(&dataset->metrics[METRIC_WITHOUT_SUSPECTS], trial,
                   dataset->trials[trial].suspect ? 0 : passed, nullptr);
        set_metric(&dataset->metrics[METRIC_SCORE], trial, score, judged);
        dataset->scores_differ |= score != passed;
    }
    JSON_EACH (named, row->status == STATUS_ERROR ? nullptr : json_get(row->json, "scores"))
        if (named->string && cJSON_IsNumber(named))
            set_metric(find_named_score(dataset, named->string), trial, named->valuedouble, judged);
}

/* Saves junit.lua, and totals.lua and failures.lua of formats/lib/, from reading each row again. So
 * it takes each key that they look at. */
static uint16_t number_ending(Dataset *dataset, const cJSON *row) {
    AUTO_BUFFER key = {};
    for (const char *const *name =
             ARGV("status", "ended", "stop_reason", "exit_code", "limits_hit", "no_verdict",
                  "ignored_changes", "ignored_reasons", "reason", "error", "extension", "grade");
         *name; name++) {
        const cJSON *value = json_get(row, *name);
        if (value)
            json_print(&key, value);
        buffer_add_char(&key, '\n');
    }
    bool has_room = key.length <= ENDING_SIZE_MAX && dataset->endings.count < ENDINGS_MAX;
    size_t number = has_room ? map_add(&dataset->endings, key.data, key.length)
                             : map_find(&dataset->endings, key.data, key.length);
    return number == MAP_ABSENT ? 0 : (uint16_t)(number + 1);
}

static bool add_trial(Dataset *dataset, size_t run, const Row *row, Error *error) {
    const cJSON *json = row->json, *tokens = json_get(json, "tokens");
    const char *task = json_text(json, "task", "");
    DatasetTrial trial = {
        .index = row->index,
        .arm = find_arm(dataset, run, json),
        .task = map_find(&dataset->task_ids, task, strlen(task)),
        .repeat = json_count(json, "trial"),
        .status = row->status,
        .ending = number_ending(dataset, json),
        .suspect = row->status == STATUS_PASSED && json_first(json_get(json, "suspect")),
        .usage = {json_number(json, "seconds", NAN),
                  json_number(tokens, "input", 0) + json_number(tokens, "output", 0),
                  json_number(json, "cost", NAN)},
    };
    if (trial.arm == MAP_ABSENT || trial.task == MAP_ABSENT)
        return !selection_keeps(&dataset->selection, json) ||
               fail(error, "%s: trial %s has a task or an arm that run.json does not list",
                    dataset->runs[run].folder, json_text(json, "id", ""));
    size_t number = dataset->trial_count;
    assert(number < dataset->runs[0].finished + dataset->runs[1].finished); /* each metric's room */
    DatasetArm *arm = &dataset->arms[trial.arm];
    arm->with_friction += friction_add(dataset, number, json);
    arm->by_status[trial.status]++;
    arm->suspects += trial.suspect;
    dataset->tasks[trial.task].passes_unchanged |= json_flag(json, "passes_unchanged");
    dataset->tasks[trial.task].solution_fails |= json_flag(json, "solution_fails");
    *APPEND(dataset->trials, dataset->trial_count) = trial;
    *APPEND(arm->trials, arm->count) = number;
    add_metrics(dataset, number, row);
    return true;
}

static bool add_trials(Dataset *dataset, size_t run, Error *error) {
    AUTO(row_free) Row row = {};
    RESULTS_EACH(index, &dataset->runs[run]) {
        if (results_read(&dataset->runs[run], index, &row, error)
                ? !add_trial(dataset, run, &row, error)
                : !results_drop_if_damaged(&dataset->runs[run], index, error))
            return false;
    }
    return true;
}

static int compare_trials(const void *left, const void *right, void *context) {
    const Dataset *dataset = context;
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    size_t a_task = dataset->trials[a].task, b_task = dataset->trials[b].task;
    if (a_task != b_task)
        a = a_task, b = b_task;
    if (dataset->tasks[a_task].cluster != dataset->tasks[b_task].cluster)
        a = dataset->tasks[a_task].cluster, b = dataset->tasks[b_task].cluster;
    return (a > b) - (a < b);
}

bool dataset_open(Dataset *dataset, const char *first, const char *second, Error *error) {
    dataset->run_count = second ? 2 : 1;
    return results_open_unchecked(first, &dataset->runs[0], error) &&
           (!second || results_open_unchecked(second, &dataset->runs[1], error)) &&
           selection_prepare(&dataset->selection,
                             (const cJSON *[]){dataset->runs[0].plan, dataset->runs[1].plan},
                             error);
}

bool dataset_load(Dataset *dataset, Error *error) {
    if (dataset->metric_count)
        return dataset->loaded || fail(error, "the run could not be read");
    add_metric(dataset, "pass_rate");
    add_metric(dataset, "with_errors");
    add_metric(dataset, "without_suspects");
    add_metric(dataset, "score");
    for (size_t run = 0; run < dataset->run_count; run++) {
        add_arms(dataset, run);
        if (!add_tasks(dataset, run, error) || !add_trials(dataset, run, error))
            return false;
        if (!dataset->task_count || !dataset->arm_count ||
            dataset->arms[dataset->arm_count - 1].run != run)
            return fail(error, "%s: there is no task or no arm to report on",
                        dataset->runs[run].folder);
    }
    for (size_t i = 0; i < dataset->arm_count; i++)
        if (dataset->arms[i].count)
            qsort_r(dataset->arms[i].trials, dataset->arms[i].count, sizeof(size_t), compare_trials,
                    dataset);
    return dataset->loaded = true;
}

void dataset_free(Dataset *dataset) {
    for (size_t i = 0; i < dataset->arm_count; i++)
        free(dataset->arms[i].trials);
    for (size_t i = 0; i < dataset->metric_count; i++) {
        free(dataset->metrics[i].name);
        free(dataset->metrics[i].values);
    }
    for (size_t run = 0; run < LENGTH(dataset->runs); run++)
        results_close(&dataset->runs[run]);
    selection_free(&dataset->selection);
    map_free(&dataset->task_ids);
    map_free(&dataset->arm_keys);
    map_free(&dataset->clusters);
    map_free(&dataset->endings);
    map_free(&dataset->score_names);
    map_free(&dataset->friction_keys);
    strings_free(&dataset->friction_texts);
    free(dataset->tasks);
    free(dataset->arms);
    free(dataset->trials);
    free(dataset->friction_events);
}
