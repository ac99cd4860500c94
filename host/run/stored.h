/* A trial of an earlier run, whose sandbox is made again from that run's pins and record. Nothing
 * is written to the run's folder, and no model is called. What the record lacks is told on standard
 * error, in the words of plan/stored.lua. */
#pragma once

#include "plan/plan.h"
#include "results/results.h"

typedef struct Trial Trial;

typedef enum { VIEW_END, VIEW_START, VIEW_VERIFIER } StoredView;

typedef struct {
    StoredView view;
    Results results;
    uint64_t index;       /* in the run */
    Row row;              /* with no `json` if the trial has not finished */
    PlannedTrial planned; /* in the plan that is loaded for it */
} StoredTrial;

/* stored_plan.c. Finds the trial, and loads and pins its part of the run's plan. `stored` starts
 * with only its `view`, and is to be closed after a failure too. */
bool stored_trial_open(StoredTrial *stored, const char *folder, const char *id, Plan *plan,
                       Error *error);
/* For a trial that has begun: fails if its layers are not those of its row, unless that is allowed.
 */
bool stored_trial_check_start(const Trial *trial, Error *error);
void stored_trial_close(StoredTrial *stored);

/* stored_sandbox.c. For a trial whose client has `stored`, in place of its agent and its grading:
 * makes the sandbox, and calls the client's `act` in it. */
bool stored_trial_enter(Trial *trial, Error *error);
