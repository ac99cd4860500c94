#include "plan/plan.h"

#include "plan/lock.h"
#include "plan/pack_mark.h"
#include "util/files.h"
#include "util/process.h"

#include <fnmatch.h>

#define DEFAULT_VERIFY_TIME (10 * MINUTE)

/* A reopened plan keeps the defaults that it had, as far as this site allows them. */
static bool load(Plan *plan, const char *file, const char *shown, Error *error) {
    plan->sources.pins = &plan->pins;
    if (!(plan->site = site_load(error)))
        return false;
    site_fill_limits(plan->site, &plan->defaults);
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++)
        plan->defaults.of[resource] =
            smaller(plan->defaults.of[resource], site_trial_cap(plan->site, resource));
    return script_open(&plan->script, &plan->sources, file, shown, error) &&
           experiment_read(&plan->script, plan->site, &plan->experiment, error);
}

static bool load_file(Plan *plan, const char *file, Error *error) {
    AUTO_FREE char *path = realpath(file, NULL);
    if (is_pack(file))
        return fail(error, "%s is a pack; start it with `trialbox rerun %s --out DIR`", file, file);
    return path ? load(plan, path, file, error) : fail_errno(error, "%s", file);
}

static bool is_chosen(const Strings *patterns, const char *name) {
    for (size_t i = 0; patterns && name && i < patterns->count; i++)
        if (same_text(patterns->items[i], name) || fnmatch(patterns->items[i], name, 0) == 0)
            return true;
    return !patterns || !patterns->count;
}

/* A pattern that matches nothing is a mistake, even beside others that do. */
static bool check_patterns(const Strings *patterns, const Strings *names, const char *what,
                           Error *error) {
    for (size_t i = 0; patterns && i < patterns->count; i++) {
        Suggestion suggestion = {.word = patterns->items[i]};
        size_t n = 0;
        while (n < names->count && !is_chosen(&(Strings){&patterns->items[i], 1}, names->items[n]))
            suggestion_consider(&suggestion, names->items[n++]);
        if (n == names->count)
            return fail(error, "the experiment has no %s \"%s\"%s", what, suggestion.word,
                        suggestion_phrase(&suggestion).text);
    }
    return true;
}

static bool select_tasks(Plan *plan, const PlanFilter *selection, Error *error) {
    AUTO_STRINGS ids = {0};
    AUTO_STRINGS tags = {0};
    for (size_t i = 0; i < plan->experiment.task_count; i++) {
        const Task *task = &plan->experiment.tasks[i];
        bool tagged = is_chosen(selection->tags, NULL);
        for (size_t t = 0; t < task->tags.count; t++)
            tagged = tagged || is_chosen(selection->tags, task->tags.items[t]);
        if (tagged && is_chosen(selection->tasks, task->id) &&
            (!selection->task_limit || plan->task_count < selection->task_limit))
            *APPEND(plan->tasks, plan->task_count) = task;
        strings_add(&ids, task->id);
        strings_add_all(&tags, &task->tags);
    }
    return check_patterns(selection->tasks, &ids, "task", error) &&
           check_patterns(selection->tags, &tags, "tag", error);
}

static bool select_arms(Plan *plan, const PlanFilter *selection, Error *error) {
    const Experiment *experiment = &plan->experiment;
    AUTO_STRINGS agents = {0};
    AUTO_STRINGS models = {0};
    AUTO_STRINGS treatments = {0};
    for (size_t t = 0; t < experiment->treatment_count; t++)
        strings_add(&treatments, experiment->treatments[t].id);
    for (size_t a = 0; a < experiment->agent_count; a++) {
        const Agent *agent = &experiment->agents[a];
        strings_add(&agents, agent->id);
        strings_add_all(&models, &agent->models);
        for (size_t m = 0; m < agent->models.count || !m; m++) {
            for (size_t t = 0; t < experiment->treatment_count; t++) {
                Arm arm = {agent, agent->models.count ? agent->models.items[m] : NULL,
                           &experiment->treatments[t]};
                if (is_chosen(selection->agents, agent->id) &&
                    is_chosen(selection->models, arm.model) &&
                    is_chosen(selection->treatments, arm.treatment->id))
                    *APPEND(plan->arms, plan->arm_count) = arm;
            }
        }
    }
    return check_patterns(selection->agents, &agents, "agent", error) &&
           check_patterns(selection->models, &models, "model", error) &&
           check_patterns(selection->treatments, &treatments, "treatment", error);
}

static bool check_total(const Plan *plan, Error *error) {
    if (!plan->task_count || !plan->arm_count || !plan->repeats)
        return fail(error, "together the filters leave no trial");
    return plan->repeats <= TRIALS_MAX / plan->task_count / plan->arm_count ||
           fail(error, "that would be more than 100,000,000 trials");
}

bool plan_open(Plan *plan, const char *file, const PlanFilter *selection, Error *error) {
    if (!load_file(plan, file, error))
        return false;
    plan->repeats = selection->repeats ? selection->repeats : plan->experiment.repeats;
    return select_tasks(plan, selection, error) && select_arms(plan, selection, error) &&
           check_total(plan, error);
}

static int compare_tasks(const void *left, const void *right) {
    return strcmp((*(const Task *const *)left)->id, (*(const Task *const *)right)->id);
}

/* By id, since Lua may well list the same tasks in another order this time. */
static bool find_tasks(Plan *plan, const cJSON *recorded, Error *error) {
    size_t count = plan->experiment.task_count;
    AUTO_FREE const Task **sorted = allocate(count, sizeof(Task *));
    for (size_t i = 0; i < count; i++)
        sorted[i] = &plan->experiment.tasks[i];
    qsort(sorted, count, sizeof(Task *), compare_tasks);
    JSON_EACH (item, recorded) {
        const Task *wanted = &(Task){.id = (char *)json_text(item, "id", "")};
        const Task **found = bsearch(&wanted, sorted, count, sizeof(Task *), compare_tasks);
        if (!found)
            return fail(error, "the experiment no longer has the task \"%s\"", wanted->id);
        *APPEND(plan->tasks, plan->task_count) = *found;
    }
    return true;
}

static bool is_arm(const Arm *arm, const cJSON *recorded) {
    return same_text(arm->agent->id, json_text(recorded, "agent", "")) &&
           same_text(arm->model ? arm->model : "", json_text(recorded, "model", "")) &&
           same_text(arm->treatment->id, json_text(recorded, "treatment", ""));
}

static bool find_arms(Plan *plan, const cJSON *recorded, Error *error) {
    select_arms(plan, &(PlanFilter){0}, error);
    AUTO_FREE Arm *all = plan->arms;
    size_t count = plan->arm_count;
    plan->arms = NULL;
    plan->arm_count = 0;
    JSON_EACH (item, recorded) {
        size_t i = 0;
        while (i < count && !is_arm(&all[i], item))
            i++;
        if (i == count)
            return fail(error,
                        "the experiment no longer has an arm of the agent \"%s\" under \"%s\"",
                        json_text(item, "agent", ""), json_text(item, "treatment", ""));
        *APPEND(plan->arms, plan->arm_count) = all[i];
    }
    return true;
}

static uint64_t recorded_count(const cJSON *object, const char *key) {
    double number = json_number(object, key, 0);
    return number > 0 && number < 0x1p63 ? (uint64_t)number : 0;
}

/* To be graded again, a run keeps only what its trials started from. */
static bool load_lock(Plan *plan, const char *run_folder, const cJSON *recorded, bool whole,
                      Error *error) {
    const cJSON *lock = json_get(recorded, "lock");
    if (!lock_check(recorded, error))
        return false;
    digest_parse(lock_id(recorded), &plan->id);
    for (const char *const *prefix =
             whole ? ARGV("") : ARGV("repo:", "fixture:", "image:", "setup:", "prefix:");
         *prefix; prefix++)
        map_load(&plan->pins, json_get(recorded, "pins"), *prefix);
    if (whole && !sources_load_late_pins(run_folder, &plan->pins, error))
        return false;
    plan->recorded_pins = map_to_json(&plan->pins);
    plan->recorded_recipes = cJSON_Duplicate(json_get(lock, "recipes"), true);
    for (Resource resource = MEMORY; resource < RESOURCE_COUNT; resource++)
        plan->defaults.of[resource] =
            recorded_count(json_get(lock, "defaults"), resource_names[resource]);
    return true;
}

bool plan_reopen(Plan *plan, const char *run_folder, const cJSON *recorded, const char *file,
                 Error *error) {
    const char *original = json_text(recorded, "file", "");
    if (!load_lock(plan, run_folder, recorded, !file, error))
        return false;
    plan->sources.allow_drift = plan->allow_drift;
    plan->sources.recorded = file ? NULL : copy_text(run_folder);
    plan->repeats = recorded_count(recorded, "repeats");
    return (file ? load_file(plan, file, error) : load(plan, original, original, error)) &&
           find_tasks(plan, json_get(recorded, "tasks"), error) &&
           find_arms(plan, json_get(recorded, "arms"), error) && check_total(plan, error);
}

void plan_close(Plan *plan) {
    for (size_t i = 0; plan->footings && i < plan->task_count * plan->experiment.treatment_count;
         i++)
        footing_free(&plan->footings[i]);
    for (size_t i = 0; plan->agent_layers && i < plan->experiment.agent_count; i++)
        layers_free(&plan->agent_layers[i]);
    free(plan->footings);
    settings_free(&plan->settings);
    map_free(&plan->outlook.seen);
    free(plan->agent_layers);
    free(plan->tasks);
    free(plan->arms);
    strings_free(&plan->notices);
    strings_free(&plan->drift);
    json_free(&plan->recorded_pins);
    json_free(&plan->recorded_recipes);
    experiment_free(&plan->experiment);
    script_close(&plan->script);
    sources_free(&plan->sources);
    map_free(&plan->pins);
    store_close(&plan->store);
    *plan = (Plan){0};
}

uint64_t plan_total(const Plan *plan) {
    return plan->task_count * plan->arm_count * plan->repeats;
}

/* Repeat by repeat and task by task, all arms in a row. The arm that goes first moves on with each
 * task and each repeat, so drift in time favours none, and a run that is cut short is balanced. */
PlannedTrial plan_trial(const Plan *plan, uint64_t index) {
    uint64_t block = index / plan->arm_count;
    uint64_t task = block % plan->task_count, repeat = block / plan->task_count;
    return (PlannedTrial){index, task, &plan->arms[(index + task + repeat) % plan->arm_count],
                          repeat + 1};
}

Environment plan_environment(const Plan *plan, const Task *task, const Treatment *treatment) {
    Environment environment = {0};
    environment_merge(&environment, &plan->experiment.gives.environment);
    if (task)
        environment_merge(&environment, &task->gives.environment);
    if (treatment)
        environment_merge(&environment, &treatment->gives.environment);
    const Verifier *verifier = task ? plan_verifier(plan, task) : NULL;
    bool timed = environment.limits.of[TIME];
    for (Resource resource = 0; resource < RESOURCE_COUNT; resource++)
        if (!environment.limits.of[resource])
            environment.limits.of[resource] = plan->defaults.of[resource];
    environment_fill_defaults(&environment, plan->site);
    /* Agent and verifier then share one sandbox's time, and the defaults must leave room for both.
     */
    uint64_t cap = site_trial_cap(plan->site, TIME), *time = &environment.limits.of[TIME];
    if (!timed && verifier && verifier->same_sandbox && verifier->time < cap)
        *time = smaller(*time, cap - (verifier->time ? verifier->time : cap / 4));
    return environment;
}

Amounts plan_largest_limits(const Plan *plan) {
    Amounts largest = {0};
    for (size_t i = 0; i < plan->task_count * plan->arm_count; i++) {
        AUTO_ENVIRONMENT environment = plan_environment(plan, plan->tasks[i / plan->arm_count],
                                                        plan->arms[i % plan->arm_count].treatment);
        for (Resource resource = 0; resource < RESOURCE_COUNT; resource++)
            if (environment.limits.of[resource] > largest.of[resource])
                largest.of[resource] = environment.limits.of[resource];
    }
    return largest;
}

const Verifier *plan_verifier(const Plan *plan, const Task *task) {
    if (action_is_set(&task->verifier.run))
        return &task->verifier;
    return action_is_set(&plan->experiment.verifier.run) ? &plan->experiment.verifier : NULL;
}

uint64_t plan_verify_time(const Plan *plan, const Verifier *verifier,
                          const Environment *environment) {
    uint64_t room = site_trial_cap(plan->site, TIME);
    if (verifier->same_sandbox)
        room -= environment->limits.of[TIME];
    return verifier->time ? verifier->time : smaller(DEFAULT_VERIFY_TIME, room);
}

const TrialLayers *plan_footing(const Plan *plan, size_t task, const Treatment *treatment) {
    const Experiment *experiment = &plan->experiment;
    return &plan->footings[task * experiment->treatment_count +
                           (size_t)(treatment - experiment->treatments)];
}
