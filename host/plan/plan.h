/* The trials that a run consists of, and what each starts from. */
#pragma once

#include "plan/disk_estimate.h"
#include "plan/experiment.h"
#include "plan/trial_layers.h"

typedef struct {
    const Agent *agent;
    const char *model; /* or NULL */
    const Treatment *treatment;
} Arm;

/* Patterns as in a shell. An empty list keeps everything. */
typedef struct {
    const Strings *tasks, *tags, *agents, *models, *treatments;
    uint64_t task_limit, repeats; /* 0 for no change */
} PlanFilter;

struct Plan {
    const Site *site;
    Store store;
    StringMap pins;
    Sources sources;
    Script script;
    Experiment experiment;

    const Task **tasks;
    Arm *arms;
    size_t task_count, arm_count;
    uint64_t repeats;

    TrialLayers *footings; /* for each of `tasks`, for each treatment of the experiment */
    Layers *agent_layers;  /* for each agent of the experiment */
    Settings settings;
    bool builds_nothing; /* no image is made and no setup run, so the plan can only be printed */
    Outlook outlook;
    Strings notices; /* for the user, before the run */

    Digest id;           /* the run's; plan_pin draws one if it is empty */
    Digest system_layer; /* this machine's */
    Amounts defaults;    /* for the limits that the experiment leaves out */
    /* What a reopened plan is held to, and where it has left that. */
    cJSON *recorded_pins, *recorded_recipes;
    bool allow_drift;
    Strings drift;
};

#define AUTO_PLAN AUTO(plan_close) Plan

typedef struct {
    uint64_t index;
    size_t task; /* among the plan's */
    const Arm *arm;
    uint64_t repeat; /* from 1 */
} PlannedTrial;

/* plan.c. Loads an experiment file, and chooses among its tasks and arms. */
bool plan_open(Plan *plan, const char *file, const PlanFilter *selection, Error *error);
/* Loads a run's experiment, with the tasks, arms and pins in its run.json. It reads the run's own
 * copies of the files, unless `file` names the experiment as it is now, for its verifiers. */
bool plan_reopen(Plan *plan, const char *run_folder, const cJSON *recorded, const char *file,
                 Error *error);
void plan_close(Plan *plan);

uint64_t plan_total(const Plan *plan);
PlannedTrial plan_trial(const Plan *plan, uint64_t index);
/* Merged, and with the defaults filled in. `task` and `treatment` may be NULL. */
Environment plan_environment(const Plan *plan, const Task *task, const Treatment *treatment);
Amounts plan_largest_limits(const Plan *plan);                     /* each over all of its trials */
const Verifier *plan_verifier(const Plan *plan, const Task *task); /* NULL if it has none */
uint64_t plan_verify_time(const Plan *plan, const Verifier *verifier,
                          const Environment *environment);
const TrialLayers *plan_footing(const Plan *plan, size_t task, const Treatment *treatment);

/* pin.c. Puts every input into the store, so that whatever is wrong with one shows now. */
bool plan_pin(Plan *plan, Error *error);
/* Makes a reopened plan that of a new run. */
bool plan_draw_id(Plan *plan, Error *error);
bool plan_pin_shared(Plan *plan, const Strings *names, StringMap *seen, Error *error);
/* Keeps what the run in that folder needs in order to be opened again: there, and in the store. */
bool plan_keep(Plan *plan, const char *run_folder, Error *error);

/* describe.c, print.c and digests.c */
cJSON *plan_to_json(const Plan *plan); /* run.json */
void plan_print(const Plan *plan, FILE *out);
/* What the trials of a task depend on, but for the code of Lua functions and the system base. */
void plan_hash_task(const Plan *plan, size_t task, Hasher *hasher);
Digest plan_digest(const Plan *plan);
Digest plan_start_digest(const Plan *plan); /* of the workspaces that its trials start with */
