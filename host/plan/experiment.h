/* An experiment as its file gives it, checked. docs/experiments.md describes each key. */
#pragma once

#include "plan/environment.h"
#include "plan/input.h"

#define TRIALS_MAX 100000000

/* A command, or else a Lua function. */
typedef struct {
    Strings argv;
    int function;
} Action;

typedef struct {
    Action run;
    Inputs files;
    Strings changes, protect, restore, variables, clear, artifacts;
    char *user, *private;
    cJSON *secrets, *judge, *network;
    uint64_t time;
    double pass_score;
    bool same_sandbox;
} Verifier;

typedef struct {
    Action run;
    Inputs files;
} Solution;

/* What an experiment, a task and a treatment can each bring to a trial. */
typedef struct {
    Environment environment;
    Inputs repos, fixtures;
} Contribution;

/* Task, Agent and Treatment each start with their id and place. */
typedef struct {
    char *id;
    Place place;
    Buffer prompt;
    Strings tags;
    int meta; /* a table in the registry, or 0 */
    Contribution gives;
    Verifier verifier;
    Solution solution;
} Task;

typedef struct {
    char *id;
    Place place;
    Action run;
    bool solves; /* it runs the task's solution */
    Inputs files;
    Strings variables, models;
    ModelAccess access;
} Agent;

typedef struct {
    char *id;
    Place place;
    Buffer prompt;
    Contribution gives;
} Treatment;

typedef enum { ON_START, ON_STEP, ON_FINISH, HOOK_EVENT_COUNT } HookEvent;

typedef struct {
    int functions[HOOK_EVENT_COUNT];
} Hook;

typedef struct {
    char *name;
    uint64_t repeats;
    Contribution gives;
    Verifier verifier; /* for tasks that have none */
    Task *tasks;
    Agent *agents;
    Treatment *treatments;
    Hook *hooks;
    cJSON *providers, *prices, *budgets;
    size_t task_count, agent_count, treatment_count, hook_count;
} Experiment;

/* Reads the value that the experiment file returned, on top of `script->lua`. */
bool experiment_read(Script *script, const Site *site, Experiment *experiment, Error *error);
void experiment_free(Experiment *experiment);

bool action_is_set(const Action *action);
