/* One trial, from its sandbox's start to its row: start, agent, collect, verify, record. It lives
 * on its worker's fiber. */
#pragma once

#include "run/network.h"
#include "sandbox/sandbox.h"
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
    FILE_COUNT
} TrialFile;
typedef enum { PHASE_STARTING, PHASE_AGENT, PHASE_VERIFIER, PHASE_DONE } Phase;
typedef enum { ON_START, ON_STEP, ON_FINISH, HOOK_EVENT_COUNT } HookEvent;
/* Who says whether a trial has passed: its verdict, or the exit status of a command. */
typedef enum { BY_VERDICT, EXIT_FAILED, EXIT_PASSED } Passing;

struct Trial {
    Run *run;
    Fiber *fiber;
    PlannedTrial planned;
    cJSON *spec; /* see plan/plan.h; the next three point into that */
    const cJSON *agent, *verifier;
    cJSON *environment; /* its sandbox */
    Amounts limits;
    uint64_t output_max;
    bool same_sandbox; /* the verifier runs in the agent's */
    const TrialLayers *layers;
    const SandboxLayout *layout;
    char *id;
    Buffer prompt;
    DisplayLine *line;
    cJSON *row;

    Phase phase;
    Sandbox *sandbox;
    bool sandbox_busy;
    TrialNetwork network;
    Strings variables; /* of this phase's commands */
    uint64_t began, deadline;
    uint64_t sandbox_end; /* when the site's cap ends it */
    bool timed_out, disk_full;
    const char *stopped; /* how it will have ended, once the agent has been told to stop */
    bool abandoned;      /* it gets no row, so `resume` will run it */
    bool failed;
    Error error;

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
/* Makes it an `error`; the first cause is kept. Is false. */
bool trial_fail(Trial *trial, const Error *error);
/* Ends the agent, from any fiber. `ended` is "stopped" or "budget". */
void trial_stop(Trial *trial, const char *ended, const char *reason);
bool trial_start_sandbox(Trial *trial, const Layers *more, uint64_t time, Error *error);
uint64_t trial_limit(const Trial *trial, const char *name);
/* So long from now, or as long as the sandbox may still live. */
uint64_t trial_deadline(const Trial *trial, uint64_t time);
/* `user` is a place in the layout's `users`. */
void trial_set_user(Trial *trial, size_t user);
void trial_add_variables(const Trial *trial, size_t user, Strings *variables);
/* A command with this phase's variables, deadline and limits, which records its output. */
SandboxCommand trial_command(Trial *trial, const Strings *argv);
bool trial_run_command(Trial *trial, const SandboxCommand *command, CommandResult *result,
                       Error *error);

/* agent.c */
bool agent_work(Trial *trial, Error *error);
void agent_take_output(Trial *trial, Stream stream, const char *data, size_t length);
void agent_note_end(Trial *trial, const CommandResult *result);

/* verify.c */
bool verify(Trial *trial, Error *error);
/* Starts the verifier's sandbox anew, with the agent's changes or without. */
bool verify_prepare(Trial *trial, bool with_changes, Error *error);

/* changes.c */
bool changes_collect(Trial *trial, Error *error);
bool changes_apply(Trial *trial, Error *error);

/* local_services.c. The longest that they may take to start. */
uint64_t local_services_time(const Trial *trial);
/* Starts each when the one before it is ready. If one is at fault, that is ERROR_SERVICE. */
bool local_services_start(Trial *trial, Error *error);
/* Notes as friction each that has failed since. */
void local_services_note_ended(Trial *trial);

/* artifacts.c. Keeps the files that the present user can read, as this phase's. */
bool artifacts_keep(Trial *trial, const cJSON *patterns, Error *error);

/* copy_in.c. Adds the layers that lie outside the workspace. */
void add_mountable_layers(Layers *mountable, const Layers *layers);
/* Sends the files of the layers within the workspace, or of those outside it. */
bool copy_in_layers(Trial *trial, const Layers *layers, bool workspace, Error *error);

/* steps.c */
void steps_take_bytes(Trial *trial, const char *data, size_t length);
/* Writes the steps out, but after a first burst only once a millisecond: a write costs several
 * times what a step does. What is left goes with a later step, or when the trial ends. */
void steps_flush(Trial *trial);
void steps_end_line(Trial *trial); /* takes the bytes so far as a whole line */
/* Takes over the step, numbers and records it, and shows it to the hooks. On the trial's fiber. */
bool steps_add(Trial *trial, cJSON *step, Error *error);

/* row.c */
void row_set_names(const Trial *trial, cJSON *row); /* the keys that say which trial it is */
cJSON *row_start(const Trial *trial);
cJSON *row_read_earlier(const Trial *trial, Error *error); /* with its grade taken out */
void row_add_friction(Trial *trial, const char *text);
void row_note_limit(Trial *trial, const char *limit);
void row_set_text(Trial *trial, const char *key, const char *text); /* cut to a row's measure */
/* `verdict` is true or false, a score, or an object of `passed`, `score`, `scores`, `reason` and
 * `judged`.  */
bool row_set_grade(Trial *trial, const cJSON *verdict, Passing passing, Error *error);

/* files.c, on the trial's fiber. Each may wait for the disk. A failed write breaks the run: the
 * trial is not at fault, and must not be recorded. */
void files_add(Trial *trial, TrialFile file, const char *data, size_t length);
/* Up to the trial's output limit, over all of its commands. */
void files_add_output(Trial *trial, TrialFile file, const char *data, size_t length);
void files_flush(Trial *trial, TrialFile file);
/* nullptr if it was never written. Add nothing while it is open. Reading may block
 * (util/blocking.h) unless it is all in memory, as it is until it is `created`. */
FILE *files_open_to_read(Trial *trial, TrialFile file);
void files_discard(Trial *trial, TrialFile file);
void files_close(Trial *trial);
/* Makes the closed files an earlier attempt. `row` is nullptr for one that was cut off. */
void files_keep_attempt(const Trial *trial, const cJSON *row);
/* In a worker, has the earlier attempts go home with these files. */
void files_enclose_attempts(const Trial *trial);

/* hooks.c. `argument` follows the trial, and may be nullptr. A hook that fails makes it an error.
 */
void hooks_call(Trial *trial, HookEvent event, const cJSON *argument);
/* Begins a call of an agent's or a verifier's function, with a sandbox and the trial pushed. */
void hooks_begin_call(Trial *trial, int function, Call *call);

/* lua_trial.c and lua_sandbox.c: the objects that plugins get. */
void lua_trial_push(lua_State *lua, Trial *trial);
void lua_trial_release(Trial *trial);
/* The trial of the object that a method was called on. It raises if that trial is over. */
Trial *lua_trial_check(lua_State *lua);
/* Ends the function of an agent or a verifier that is past its time, or has been stopped. */
void lua_trial_check_going(lua_State *lua, Trial *trial);
/* Pushes a table with these methods that stands for the trial for as long as the trial lasts. */
void lua_trial_push_object(lua_State *lua, Trial *trial, const char *kind, const luaL_Reg *methods);
void lua_sandbox_push(lua_State *lua, Trial *trial);
