/* One trial, from its sandbox's start to its row: start, agent, collect, verify, record. It lives
 * on its worker's fiber.
 *
 * A trial is an `error` only for a cause outside the agent, and trial_fail is for those. Whatever
 * else goes wrong once the agent has acted leaves it to be graded.
 *
 * A control is a Trial too. It runs the verifier for comparison, within a real trial and on its
 * fiber: on the untouched start, on the solution, or on a part of the agent's changes. It has no
 * hooks, and nothing of it is recorded. */
#pragma once

#include "run/containers.h"
#include "run/copy_in.h"
#include "run/inputs.h"
#include "run/network.h"
#include "run/stored.h"
#include "run/turns.h"
#include "sandbox/sandbox.h"
#include "util/files.h"
#include "util/log.h"

#define STEP_SIZE_MAX (4 * MIB)
#define ANSWER_SIZE_MAX MIB

/* The first two are in the order of Stream. */
typedef enum {
    FILE_STDOUT,
    FILE_STDERR,
    FILE_STEPS,
    FILE_CHANGES,
    FILE_ANSWER,
    FILE_VERIFIER,
    FILE_PROMPT,
    FILE_INPUTS,
    FILE_OUTSIDE,
    FILE_REPLIES,
    FILE_COUNT
} TrialFile;
typedef enum { PHASE_STARTING, PHASE_AGENT, PHASE_VERIFIER, PHASE_DONE } Phase;
typedef enum { ON_START, ON_STEP, ON_FINISH, HOOK_EVENT_COUNT } HookEvent;

typedef struct {
    uint64_t time, left;
} ClockMark;

/* It is clock.c's. */
typedef struct {
    uint64_t limit, began, deadline;     /* of the agent, or of this run of the verifier */
    uint64_t cpu_limit;                  /* the sandbox_time_had at which time is up, or 0 */
    Call *call;                          /* of its function, while that runs */
    uint64_t sandbox_began, sandbox_end; /* like `began`, on clock_real */
    uint64_t sandbox_need;               /* how long it would have to live if no time were lost */
    uint64_t stalled_before;
    uint64_t waited;   /* off the clock, for a simulated user, a queued verifier or a fork */
    ClockMark command; /* at the start of the one that is running */
    uint64_t lost_before_command;
} TrialClock;

/* An agent that lies outside this program, as the client of `trialbox serve` does. */
typedef struct {
    CancelToken cancel;                          /* over the trial's sandboxes */
    bool (*prepare)(Trial *trial, Error *error); /* its sandbox is up, with no service yet */
    bool (*act)(Trial *trial, Error *error);     /* the agent's part, within the trial's clock */
    void (*on_wait)(Trial *trial, const char *reason);
    void (*on_end)(Trial *trial); /* its row is whole, unless it was cancelled or abandoned */
    const StoredTrial *stored;    /* if set, `act` gets that trial's sandbox; see run/stored.h */
} TrialClient;

struct Trial {
    Run *run;
    TrialClient *client; /* or nullptr. Its controls have it too, but run their own agents. */
    Fiber *fiber;
    PlannedTrial planned;
    cJSON *spec; /* see plan/plan.h; the next three point into that */
    const cJSON *agent, *verifier;
    cJSON *environment; /* its sandbox */
    Amounts limits;
    uint64_t output_max;
    bool same_sandbox;        /* the verifier runs in the agent's */
    bool lacks_live_services; /* it is opened without those that it had */
    const TrialLayers *layers;
    const SandboxLayout *layout;
    char *id;
    Buffer prompt;
    DisplayLine *line;
    cJSON *row;
    const char *control; /* which one it is, or nullptr for a real trial */

    Phase phase;
    Sandbox *sandbox;
    bool sandbox_busy;
    Containers containers;
    TrialNetwork network;
    TrialBranch branch;
    Strings variables; /* of this phase's commands */
    uint64_t began, step_hook_time;
    TrialClock clock;
    Turns turns;
    bool timed_out, disk_full;
    const char *stopped; /* how it will have ended, once the agent has been told to stop */
    bool abandoned;      /* it gets no row, so `resume` will run it */
    bool has_acted;      /* the agent has made a step, or run a command of its own */
    bool failed;
    Phase failed_in;
    Error error;
    char *hook_failure; /* the first, of those that watch its steps */

    ExactChanges changes, outside; /* to the workspace, and to the rest of its files */
    ExactChanges inputs;           /* see run/inputs.h */
    char *inputs_failure;          /* why they could not be had */
    uint64_t verifier_time;
    Buffer verifier_output;   /* the start and the end of it */
    bool was_crowded;         /* a run of its verifier was, so the next ones wait for quiet */
    bool asked, judge_failed; /* trial:ask was used; its provider failed */
    cJSON *grade;             /* a trialbox.Grade of verdict/types.lua */

    uint64_t step_count, step_writes;
    Buffer step_line, answer;
    bool has_message, skipping_line, warned_of_steps, in_hook;
    int object; /* its table in Lua's registry, once there is one */

    uint64_t written[FILE_COUNT]; /* bytes given to each file */
    Buffer unwritten[FILE_COUNT]; /* the last of them, which are not in the file yet */
    bool created[FILE_COUNT];
    Strings paths; /* to flush to the disk: its folder, then its files */
};

/* trial.c */
void trial_run(Run *run, PlannedTrial planned, DisplayLine *line);
/* The same in a run with no folder, and only once. False if it could not begin. */
bool trial_serve(Run *run, PlannedTrial planned, TrialClient *client, Error *error);
bool trial_is_recorded(const Trial *trial);
CancelToken *trial_token(const Trial *trial); /* cancels its sandboxes */
void trial_note_waiting(Trial *trial, const char *reason);
/* Makes it an `error`; the first cause is kept. Is false. */
bool trial_fail(Trial *trial, const Error *error);
/* After work in its sandbox, which failed unless `error` is nullptr. Makes it an `error` if the
 * machine has spoilt that work. False if so, or if the sandbox was lost for lack of memory. */
bool trial_check_machine(Trial *trial, const Error *error);
/* `name` must outlive the control. nullptr makes the trial an error. */
Trial *control_begin(Trial *trial, const char *name);
/* What would make the control an error makes the trial one. */
void control_pass_on_failure(const Trial *control, Trial *trial);
void control_end(Trial **control);
/* Ends the agent, from any fiber. `ended` is "stopped" or "budget". */
void trial_stop(Trial *trial, const char *ended, const char *reason);
bool trial_start_sandbox(Trial *trial, const Layers *more, uint64_t time, Error *error);
/* With its connections and its containers, whose logs and artifacts are kept. */
void trial_close_sandbox(Trial *trial);
/* Sets `prompt` to the spec's own, and then that of its `treatment`. */
void join_prompts(const cJSON *spec, Buffer *prompt);
void trial_set_prompt(Trial *trial); /* from its spec */
/* From its record, which has no such file if that is nullptr. It blocks. */
void trial_read_answer(Trial *trial, FILE *file);
uint64_t trial_limit(const Trial *trial, const char *name);
/* `user` is a place in the layout's `users`. */
void trial_set_user(Trial *trial, size_t user);
void trial_add_variables(const Trial *trial, size_t user, Strings *variables);
/* A command with this phase's variables, deadline and limits, which records its output. */
SandboxCommand trial_command(Trial *trial, const Strings *argv);
void trial_note_timeout(Trial *trial);
bool trial_run_command(Trial *trial, const SandboxCommand *command, CommandResult *result,
                       Error *error);

/* clock.c. The first gives the time to ask of the helper, for work that has a limit of `time`. */
uint64_t trial_plan_sandbox_time(Trial *trial, uint64_t time);
void trial_note_sandbox_start(Trial *trial, uint64_t time);
uint64_t trial_sandbox_deadline(const Trial *trial); /* when the site's cap ends it */
bool trial_has_outlived_sandbox(const Trial *trial);
/* Makes it an `error`, and is false, if time lost to others has made it run into that cap. */
bool trial_check_sandbox_end(Trial *trial);
void trial_start_clock(Trial *trial, uint64_t time);
/* call_run, for the function of an agent or a verifier. */
bool trial_run_timed_call(Trial *trial, Call *call, int results, Error *error);
uint64_t trial_time_left(Trial *trial);
uint64_t trial_time_spent(Trial *trial);
/* These two also work while a command runs. The second is for a branch that has reached its step.
 */
uint64_t trial_time_spent_so_far(Trial *trial);
void trial_set_time_spent(Trial *trial, uint64_t spent);
uint64_t trial_time_given_back(Trial *trial);
/* Of the time from the mark to the charge, only `spent` counts against the limit. */
ClockMark trial_mark_clock(Trial *trial);
void trial_charge(Trial *trial, ClockMark mark, uint64_t spent);

/* agent.c */
bool agent_work(Trial *trial, Error *error);
bool agent_start(Trial *trial, Error *error); /* its sandbox, services, variables and user */
bool agent_run(Trial *trial, Error *error);   /* once, on the trial's prompt */
void agent_set_variables(Trial *trial);
const char *agent_how_it_ended(const Trial *trial, const Usage *usage);
void agent_take_output(Trial *trial, Stream stream, const char *data, size_t length);
void agent_note_end(Trial *trial, const CommandResult *result);

/* collect.c. The longest that the verifier's `collect` commands may take. */
uint64_t collect_time(const Trial *trial);
bool collect_runs_in_main(const Trial *trial); /* so the agent's processes are left for them */
void collect_for_verifier(Trial *trial);

/* verify.c */
/* Readies a sandbox, calls the function in it, and closes it. With no selection, it has neither the
 * changes nor the answer. Returns a trialbox.VerifierRun of verdict/types.lua. */
cJSON *verify_once(Trial *trial, const ChosenChanges *selection, uint64_t time, int function);
/* Starts the verifier's sandbox anew. */
bool verify_prepare(Trial *trial, const ChosenChanges *selection, Error *error);
/* Runs a verifier that is a command, and reads its score file if it has `scored`. */
bool verify_run_command(Trial *trial, int *exit_code, Buffer *score, bool *scored, Error *error);
/* For a second try in the same sandbox: makes the private folder an ordinary one, and gives the
 * verifier its time again. */
bool verify_open_private(Trial *trial);
/* Removes what the verifier has brought into the agent's sandbox, and puts back what was there. */
bool verify_take_back(Trial *trial, Error *error);
void verify_take_output(Trial *trial, const char *data, size_t length);

/* grade.c. False if the task's image or setup has failed, or if an earlier trial has shown that
 * its verifier can't work. */
bool grade_check_task(Trial *trial, Error *error);
bool grade_find(Trial *trial, Error *error); /* sets `grade` from the present verifier */
bool grade_trial(Trial *trial, Error *error);
/* Before the row is recorded. A symptom is something that troubles the verifier with no agent too,
 * such as a refused download. Its trials are errors, until one passes in spite of it. */
void grade_weigh_symptoms(Trial *trial);
/* After the row is recorded. It stops a run in which no verifier works. */
void grade_count_faults(const Trial *trial);

/* local_services.c. The longest that they and the containers may take to start. */
uint64_t local_services_time(const Trial *trial);
/* Starts the containers' programs, and each service when the one before it is ready. If one is at
 * fault, that is ERROR_SERVICE. */
bool local_services_start(Trial *trial, Error *error);
/* Notes as friction each that has failed since. */
void local_services_note_ended(Trial *trial);

/* artifacts.c. Keeps the files that the present user can read, as this phase's. A failure is
 * friction, as they are only for the record. */
void artifacts_keep(Trial *trial, const cJSON *patterns);
/* The same from any sandbox, within the `limits` of its `spec`, into that folder of the trial's. */
void artifacts_keep_from(Trial *trial, Sandbox *sandbox, const cJSON *spec, const char *cwd,
                         const cJSON *patterns, const char *name);

/* steps.c */
void steps_take_bytes(Trial *trial, const char *data, size_t length);
/* Writes the steps out, but after a first burst only once a millisecond: a write costs several
 * times what a step does. What is left goes with a later step, or when the trial ends. */
void steps_flush(Trial *trial);
void steps_end_line(Trial *trial); /* takes the bytes so far as a whole line */
/* Takes over the step, numbers and records it, and shows it to the hooks. On the trial's fiber. */
bool steps_add(Trial *trial, cJSON *step, Error *error);
void steps_add_prompt(Trial *trial, const Buffer *text);
void steps_add_answer(Trial *trial); /* as a message, if the agent has sent none in this turn */

/* row.c */
void row_set_names(const Trial *trial, cJSON *row); /* the keys that say which trial it is */
cJSON *row_start(const Trial *trial);
cJSON *row_read_earlier(const Trial *trial, Error *error); /* with its grade taken out */
void row_add_friction(Trial *trial, const char *text);
void row_note_foreign_abi(Trial *trial); /* as friction, once */
void row_note_limit(Trial *trial, const char *limit);
void row_set_text(Trial *trial, const char *key, const char *text); /* cut to a row's measure */
void row_set_grade(Trial *trial, const cJSON *grade);
void row_set_error(Trial *trial);

/* files.c, on the trial's fiber. Each may wait for the disk. A failed write breaks the run: the
 * trial is not at fault, and must not be recorded. */
void files_add(Trial *trial, TrialFile file, const char *data, size_t length);
/* Notes a path in the trial's folder, to be flushed to the disk with its row. Returns that folder
 * if this is its first. */
const char *files_note_path(Trial *trial, const char *path);
/* Writes a whole file on a thread, with nothing masked. */
void files_fill(Trial *trial, TrialFile file, FileWriter write, void *context);
/* Up to the trial's output limit, over all of its commands. */
void files_add_output(Trial *trial, TrialFile file, const char *data, size_t length);
void files_flush(Trial *trial, TrialFile file);
/* Of a trial that is graded again; nullptr if it has none. Reading may block (util/blocking.h). */
FILE *files_open_to_read(Trial *trial, TrialFile file);
void files_close(Trial *trial);
/* Makes the closed files an earlier attempt. `row` is nullptr for one that was cut off. */
void files_keep_attempt(const Trial *trial, const cJSON *row);
/* In a worker, has the earlier attempts go home with these files. */
void files_enclose_attempts(const Trial *trial);

/* hooks.c. `argument` follows the trial, and may be nullptr. A hook that fails makes it an error
 * only before the agent has begun. */
void hooks_call(Trial *trial, HookEvent event, const cJSON *argument);
/* Begins a call of an agent's or a verifier's function, with a sandbox and the trial pushed. */
void hooks_begin_call(Trial *trial, int function, Call *call);

/* lua_trial.c and lua_sandbox.c: the objects that plugins get. */
void lua_trial_push(lua_State *lua, Trial *trial);
void lua_set_text(lua_State *lua, const char *key, const char *text); /* in the table on top */
void lua_trial_release(Trial *trial);
/* The trial of the object that a method was called on. It raises if that trial is over. */
Trial *lua_trial_check(lua_State *lua);
/* Ends the function of an agent or a verifier that is past its time, or has been stopped. */
void lua_trial_check_going(lua_State *lua, Trial *trial);
/* Pushes a table with these methods that stands for the trial for as long as the trial lasts. */
void lua_trial_push_object(lua_State *lua, Trial *trial, const char *kind, const luaL_Reg *methods);
void lua_sandbox_push(lua_State *lua, Trial *trial);

/* lua_grading.c. The first pushes the object with its methods, and the second adds its fields. */
void lua_grading_push(lua_State *lua, Trial *trial);
void lua_grading_describe(lua_State *lua, Trial *trial);
/* Calls built-in Lua, such as "turns.grades.combine", with the trial's `grading` and `argument`,
 * which it takes over. That may wait. The caller frees the result; nullptr is an error. */
cJSON *trial_call(Trial *trial, const char *name, cJSON *argument, Error *error);
