/* A plan: the trials that a run consists of, and the layers that each starts from.
 *
 * Lua says what a trial is. plugins/trialbox/schema.lua has an experiment's keys, and
 * plugins/trialbox/plan/ checks them and merges them into one plain value for each task and arm:
 * the trial spec. C gets that value as JSON, under the keys that the user wrote, pins its inputs as
 * layers, and runs it. In that JSON
 *
 *   - sizes are bytes, and times are milliseconds;
 *   - a command is a list of words, and variables are a list of NAME=VALUE;
 *   - a function is the number of its reference in Lua's registry;
 *   - `where` says where the user wrote a table, for fail_at. */
#pragma once

#include "plan/disk_estimate.h"
#include "plan/lua/script.h"
#include "plan/trial_layers.h"

/* Before the name of an image's or a setup's pin, for one that failed. Its value is the error. */
#define FAILED_PIN "failed:"

/* Tasks and arms are only ever added at the end, so these three numbers say which trials exist. */
typedef struct {
    uint64_t tasks, arms, repeats;
} PlanSize;

typedef struct Preparation Preparation;

struct Plan {
    const Site *site;
    Store store;
    StringMap pins;
    Sources sources;
    Script script;
    int calls; /* the module trialbox.plan, in Lua's registry */

    cJSON *summary; /* what plan/summary.lua says of the whole */
    const char *name;
    PlanSize size;
    PlanSize *earlier_sizes; /* before each `extend`, oldest first */
    size_t earlier_count;
    cJSON *budget; /* the run's, or nullptr */

    TrialLayers *starts; /* by the `start` of a trial spec */
    size_t start_count, pinned_count;
    uint64_t jobs;            /* the most pieces to make at once, or 0 for as many as fit */
    bool starts_early;        /* trials may start before all tasks are pinned */
    bool may_spend;           /* they have a model or a secret, so mistakes are looked for first */
    Preparation *preparation; /* while some are not (prepare.h) */
    struct Makers *makers;    /* while pieces are made side by side (makers.h) */
    uint64_t build_memory;    /* the most that they may take together */
    Layers *agent_layers;     /* by its `agent_number` */
    size_t agent_count;
    SandboxLayouts layouts;
    cJSON *noted_pins;   /* takes the pins that are used, while a start is being pinned */
    bool builds_nothing; /* no image is made and no setup run, so the plan can only be printed */
    bool delays_texts;   /* inline fixtures may become text layers (store/text_layers.h) */
    bool must_build;     /* an image or a setup that fails is an error of the whole plan's */
    bool retries_builds; /* those that failed when the run began are tried again */
    StringMap *watched;  /* if set, takes the stamp of each path that an input is read from */
    size_t faults;       /* of its starts; plan_tell_faults names their tasks */
    bool skips_proofs;   /* by --no-solve, which stays with the run */
    DiskEstimate estimate;
    Strings notices; /* for the user, before the trials that they concern */
    size_t notices_told;

    Digest id;           /* the run's; plan_pin draws one if it is empty */
    Digest system_layer; /* this machine's */
    bool has_pinned_system;
    Amounts defaults; /* for the limits that the experiment leaves out */
    /* What a reopened plan is held to, and where it has left that. */
    cJSON *recorded_pins, *recorded_cache_entries;
    time_t recorded_at;    /* when the run began, if this is its own copy of the experiment */
    bool has_old_plan_pin; /* it is a digest of format 1 */
    bool allow_drift;
    Strings drift;
};

#define AUTO_PLAN AUTO(plan_close) Plan

/* plan.c. Runs the experiment's file, checks it, and chooses its tasks and arms. It takes over
 * `options`, which are those of `open` in plan/init.lua. `shown` is the file's name in messages.
 * If the options have `serve`, the plan is that of serve.lua, and `path` may be nullptr. */
bool plan_load(Plan *plan, const char *path, const char *shown, cJSON *options, Error *error);
/* The same for a file that a user has named. */
bool plan_open(Plan *plan, const char *file, cJSON *options, Error *error);
void plan_close(Plan *plan);

/* Calls a function of plan/init.lua, and takes over `argument`, which may be nullptr. The caller
 * frees the result. nullptr is an error. It never waits, so any fiber may call it. */
cJSON *plan_call(const Plan *plan, const char *name, cJSON *argument, Error *error);
/* Checks the value at `index` of a plugin's stack as that kind of the schema, and returns it. */
cJSON *plan_check(const Plan *plan, const char *kind, lua_State *lua, int index, Error *error);
/* Pushes a copy of a task's `meta` that no other trial has. */
void plan_push_meta(const Plan *plan, size_t task, lua_State *lua);

/* Puts the place at which the user wrote this table before the error, and is false. */
bool fail_at(const Plan *plan, const cJSON *table, Error *error);
/* Those of a `limits` table; 0 where it has none. */
Amounts limits_of(const cJSON *limits);
/* The `env` and `path` of an environment, over `variables`. Commands start in `cwd`. */
void environment_add_variables(const cJSON *environment, const char *cwd, Strings *variables);
bool plan_check_location_here(const Plan *plan, Error *error);
/* Adds what lets the gateway serve these models (gateway/protocol.h), and the run's budget. */
bool plan_configure_models(const Plan *plan, const char *provider, const cJSON *models,
                           cJSON *config, Error *error);

/* order.c. A trial, by its number in the run and by its places among the plan's tasks and arms. */
typedef struct {
    uint64_t index;
    size_t task, arm;
    uint64_t repeat; /* from 1 */
    bool is_proof;   /* it has no number in the run, and one of the two arms that prove tasks */
} PlannedTrial;

uint64_t size_total(const PlanSize *size);
uint64_t plan_total(const Plan *plan);
/* Before any `extend`. Ids are padded to its length. */
uint64_t plan_first_total(const Plan *plan);
PlannedTrial plan_trial(const Plan *plan, uint64_t index);
/* Calls a function of Lua's about that trial's task and arm. "trial" gives its spec. */
cJSON *plan_call_for(const Plan *plan, const char *name, PlannedTrial trial, Error *error);

/* pin.c. Puts every input into the store, so that whatever is wrong with one shows now. */
bool plan_pin(Plan *plan, Error *error);
/* In place of that, for a plan whose starts are pinned one by one, as they are asked for. */
bool plan_pin_start(Plan *plan, size_t number, Error *error);
/* Notes a fault of the tasks with that start. False if it is no use to look for more.
 */
bool plan_note_fault(Plan *plan, size_t start, const char *message);
void plan_tell_notices(Plan *plan); /* those that are new */
/* Names all faulty tasks. It fails if there is one and that is `fatal`, or if there is no other. */
bool plan_tell_faults(const Plan *plan, bool fatal, Error *error);
/* Sets the pins that digest every trial, or while some tasks are not pinned, those that it can. The
 * first call must come before any plugin has run. */
bool plan_pin_digests(Plan *plan, Error *error);
/* Adds what plan_pin would have, for the starts that have been pinned since (prepare.h). */
bool plan_update_pins(Plan *plan, Error *error);
/* Makes a reopened plan that of a new run. */
bool plan_draw_id(Plan *plan, Error *error);
/* An input's pin, or nullptr. Both also note it as one of the start that is being pinned. */
const char *plan_find_pin(const Plan *plan, const char *name);
void plan_set_pin(Plan *plan, const char *name, const char *value);

/* stamps.c. A stamp stands for the state of a file or tree, by its inodes and their times. */
void stamps_add(StringMap *stamps, const char *path); /* unless it has that path */
bool stamps_hold(const StringMap *stamps);            /* it blocks */
/* Adds `path` within `folder` to the plan's `watched`. Call it before the path is read. */
void plan_watch(const Plan *plan, const char *folder, const char *path);
