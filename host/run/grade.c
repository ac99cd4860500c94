/* A trial's grade: asking plugins/trialbox/verdict/ for it, and what a run does about tasks whose
 * verifier can't work. */
#include "run/trial.h"

/* For a verifier that is lost to the gateway or a live service. */
#define TRIES_MAX 2
#define COMPUTE_MAX MINUTE
/* A run stops after so many errors of faulty tasks, if they are of so many tasks (or of all), those
 * are most of the tasks so far, and no trial has passed. */
#define ERRORS_TO_STOP 10
#define TASKS_TO_STOP 5

static cJSON *ask_for_grade(Trial *trial, Error *error) {
    AUTO_CALL call = {};
    call_begin(&trial->run->plan->script, trial->run->verdict, NEVER, &call);
    call.compute_max = COMPUTE_MAX;
    lua_grading_push(call.lua, trial);
    lua_grading_describe(call.lua, trial);
    lua_pushvalue(call.lua, -1);
    int grading = luaL_ref(call.lua, LUA_REGISTRYINDEX);
    bool graded = call_run(&call, 1, error);
    /* What an agent leaves can make the checks of its pass take too long. That is no error. */
    if (!graded && !trial->failed) {
        lua_rawgeti(call.lua, LUA_REGISTRYINDEX, grading);
        graded = lua_getfield(call.lua, -1, "unchecked") == LUA_TTABLE;
    }
    luaL_unref(call.lua, LUA_REGISTRYINDEX, grading);
    return graded ? value_to_json(call.lua, -1, error) : nullptr;
}

static cJSON *grade_of_lost_sandbox(void) {
    cJSON *grade = cJSON_CreateObject();
    json_set_text(grade, "reason", "the agent left its sandbox unfit for the verifier");
    return grade;
}

bool grade_find(Trial *trial, Error *error) {
    trial->phase = PHASE_VERIFIER;
    for (int tries = 1; !trial->grade; tries++) {
        if (trial->same_sandbox && trial->sandbox && sandbox_is_lost(trial->sandbox)) {
            trial->grade = grade_of_lost_sandbox();
            break;
        }
        /* A trial that waits for a control must not hold a sandbox that the control waits for. */
        if (!trial->same_sandbox) {
            trial_close_sandbox(trial);
        }
        trial->grade = trial->failed ? nullptr : ask_for_grade(trial, error);
        bool again = trial->network.outage && tries < TRIES_MAX && !trial->same_sandbox;
        trial->network.outage = false;
        if (trial->grade)
            break;
        *error = trial->failed ? trial->error : *error;
        trial->failed = false;
        if (!again || fiber_cancelled())
            return fail_within(error, "verifier");
    }
    return true;
}

bool grade_trial(Trial *trial, Error *error) {
    if (!(trial->turns.list ? turns_grade : grade_find)(trial, error))
        return false;
    row_set_grade(trial, trial->grade);
    const char *cause = json_text(trial->grade, "error", nullptr);
    return !cause || fail(error, "verifier: %s", cause);
}

static char *name_task(const Trial *trial) {
    return format_text("%zu %s", trial->planned.task, json_text(trial->row, "treatment", ""));
}

bool grade_check_task(Trial *trial, Error *error) {
    if (trial->layers->failure)
        return fail(error, "%s", trial->layers->failure);
    AUTO_FREE char *task = name_task(trial);
    const char *cause = map_get(&trial->run->faults.causes, task);
    if (!cause)
        return true;
    trial->grade = cJSON_CreateObject();
    json_set(trial->grade, "faulty", cJSON_CreateTrue());
    return fail(error, "%s", cause);
}

/* The first of them that has not proved harmless, or nullptr. */
static const cJSON *find_symptom(const Faults *faults, const cJSON *symptoms) {
    JSON_EACH (symptom, symptoms)
        if (!map_get(&faults->harmless, json_text(symptom, "name", "")))
            return symptom;
    return nullptr;
}

/* Keeps the row as it was graded, under the first symptom that makes it an error. If there is none,
 * the trial gets that grade back. */
static void withhold_row(Run *run, const cJSON *row, const cJSON *symptoms) {
    Faults *faults = &run->faults;
    const char *name = json_text(find_symptom(faults, symptoms), "name", nullptr);
    Error error;
    if (name) {
        faults->withheld = faults->withheld ? faults->withheld : cJSON_CreateObject();
        cJSON *entry = json_append_object(json_list_at(faults->withheld, name));
        json_set_copy(entry, "row", row);
        json_set_copy(entry, "symptoms", symptoms);
        return;
    }
    if (!writer_add_row(&run->writer, row, &(Strings){}, &error))
        run_break(run, &error);
    run->display.counts.of[STATUS_ERROR]--;
    counts_add(&run->display.counts, row);
}

static void note_harmless(Run *run, const char *name) {
    AUTO_JSON *entries = cJSON_DetachItemFromObjectCaseSensitive(run->faults.withheld, name);
    map_set(&run->faults.harmless, name, "");
    JSON_EACH (entry, entries)
        withhold_row(run, json_get(entry, "row"), json_get(entry, "symptoms"));
}

void grade_weigh_symptoms(Trial *trial) {
    const cJSON *symptoms = trial->failed ? nullptr : json_get(trial->grade, "symptoms");
    JSON_EACH (symptom, symptoms)
        if (json_flag(symptom, "is_harmless"))
            note_harmless(trial->run, json_text(symptom, "name", ""));
    const cJSON *symptom = find_symptom(&trial->run->faults, symptoms);
    if (!symptom)
        return;
    if (trial_is_recorded(trial))
        withhold_row(trial->run, trial->row, symptoms);
    json_set(trial->grade, "faulty", cJSON_CreateTrue());
    Error error;
    error_set(&error, "verifier: %s", json_text(symptom, "error", ""));
    trial_fail(trial, &error);
    trial->failed_in = PHASE_VERIFIER;
}

void grade_count_faults(const Trial *trial) {
    Run *run = trial->run;
    Faults *faults = &run->faults;
    const char *id = json_text(trial->row, "task", ""), *cause = json_text(trial->row, "error", "");
    AUTO_FREE char *task = name_task(trial);
    if (json_flag(trial->grade, "lasting"))
        map_set(&faults->causes, task, cause);
    if (!trial->grade || run->display.counts.of[STATUS_PASSED] || run->regraded)
        return;
    map_set(&faults->tasks, id, "");
    if (!json_flag(trial->grade, "faulty"))
        return;
    map_set(&faults->faulty_tasks, id, "");
    size_t faulty = faults->faulty_tasks.count;
    if (++faults->errors < ERRORS_TO_STOP ||
        faulty < smaller(TASKS_TO_STOP, run->plan->size.tasks) ||
        2 * faulty <= faults->tasks.count || !run_has_trials_left(run))
        return;
    Error error;
    error_set(&error, "the run has stopped, since no trial can pass: task %s: %s", id, cause);
    run_break(run, &error);
}

void faults_free(Faults *faults) {
    map_free(&faults->causes);
    map_free(&faults->harmless);
    map_free(&faults->tasks);
    map_free(&faults->faulty_tasks);
    json_free(&faults->withheld);
}
