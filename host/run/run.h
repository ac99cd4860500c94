/* Running a plan's trials, several at a time, and recording each as it ends. A command fills in the
 * first part of a Run and keeps the plan; run_close frees the rest. */
#pragma once

#include "plan/plan.h"
#include "results/writer.h"
#include "run/admission.h"
#include "run/branch.h"
#include "run/display.h"
#include "run/prove.h"
#include "util/cancel.h"

#define JOBS_MAX 4096
#define NO_TRIAL UINT64_MAX

typedef struct Run Run;

/* What a run has learned of tasks whose verifier can't work (grade.c). */
typedef struct {
    StringMap causes;              /* by task and treatment; their later trials run no agent */
    StringMap tasks, faulty_tasks; /* sets of ids, until a trial passes */
    uint64_t errors;
    StringMap harmless; /* a set of symptoms */
    cJSON *withheld;    /* for each other symptom, the rows that it has made errors, as they were */
} Faults;

void faults_free(Faults *faults);

struct Run {
    Plan *plan;
    RunWriter writer;
    Display display;
    uint64_t jobs;           /* 0 for as many as fit (admission.h) */
    uint8_t *skipped;        /* for each trial, whether to leave it out; may be nullptr */
    const Results *regraded; /* the rows to grade again, or nullptr */
    Proofs *proofs;          /* if set, a task is proved before its trials begin */
    bool is_checked;         /* by run_check_tasks */
    bool only_proves;        /* none of the plan's own trials runs */
    bool only_opens;         /* a stored trial, which needs no key and can do without a secret */
    size_t extension;        /* how often the run has been extended */
    const char *replay;      /* the run whose recorded replies stand in for the models */
    void (*on_row)(void *context, const PlannedTrial *trial, const cJSON *row);
    void (*on_tick)(Run *run); /* several times a second */
    void *context;
    const char *whole; /* the run's folder, if `writer` is only a worker's part of it */

    CancelToken cancel;   /* over the fibers and sandboxes of all its trials */
    uint64_t next;        /* the trial to look at next */
    uint8_t *ready;       /* for each task of a plan that has started early, whether it is pinned */
    uint64_t passed_over; /* the first trial before `next` whose task was not, or NO_TRIAL */
    bool looks_again;     /* more tasks have become ready since */
    Admission admission;
    size_t workers;               /* the fibers that run trials */
    bool is_preparing, is_saving; /* late tasks; text layers */
    struct Fiber *supervisor, *preparer;
    int signals, signal; /* where they come, and the one that cancelled it */
    /* For network.h. The last two are keyed by a service's address. */
    Strings redactions;
    cJSON *secrets, *service_users, *dirty_services;
    char budget_spent[120]; /* which one, or "" */
    int verdict, calls;     /* the modules trialbox.verdict and .calls, in Lua's registry */
    Faults faults;
    bool paces_replays; /* one has diverged at full speed, so replies take their recorded time */
    bool broken;        /* by `error`, which has cut its trials off */
    bool stopped; /* by `error`, after which the trials that were under way have ended as usual */
    Error error;
};

#define AUTO_RUN AUTO(run_close) Run

/* All that is found out about a pinned plan's tasks before a trial: it looks for the agents'
 * programs, reads the secrets, tries the keys, and if it `proves`, proves the tasks that have
 * trials left. Late tasks get the same as they are ready. No trial begins without it. */
bool run_check_tasks(Run *run, bool proves, Error *error);
/* What trials need before the first begins. run_trials calls it. */
bool run_prepare(Run *run, Error *error);
/* Raises the limit on open files, and returns for how many trials that is enough. */
uint64_t room_for_jobs(void);
/* False if the run itself broke down; a trial's error is only its own. */
bool run_trials(Run *run, Error *error);
/* Whether some may have yet to begin, such as those of a task that is not ready. */
bool run_has_trials_left(const Run *run);
/* Ends the run early. Trials that are under way are not recorded. */
void run_break(Run *run, const Error *error);
void run_note_proof(Run *run, PlannedTrial trial, const cJSON *row);
/* Cancels the run if Ctrl-C or its like has come. */
void run_take_signal(Run *run);
void run_close(Run *run);
void run_free(Run *run); /* the same, but the gateway goes on for other runs */

/* late_tasks.c. If the plan has started early, a fiber sets `ready` for its tasks as they are
 * pinned, and unsets `is_preparing` at its end. */
void late_tasks_follow(Run *run);

/* take_up.c. Opens the results of the run whose writer is open. It leaves out the trials that have
 * a row for which `again` is false or nullptr, and counts them as done. Unless they are only graded
 * again, what the others have left becomes an earlier attempt. */
bool run_take_up(Run *run, Results *results, bool (*again)(void *context, const Row *row),
                 void *context, Error *error);
/* After trials were to run again and did not: each row that still counts gets its files back. */
bool run_restore_attempts(const char *folder, Error *error);
/* The trials whose bytes are set, as a list that has a first index and a count for each stretch. */
cJSON *trials_as_ranges(const uint8_t *chosen, uint64_t total);
/* `row` is nullptr for an attempt that was cut off. */
bool run_keep_attempt(const Results *results, uint64_t index, const cJSON *row, Error *error);
