/* Proving tasks before they are trusted: a broken grader looks just like a result.
 *
 * A task is proved if its solution passes, and doing nothing fails. Those are two trials that the
 * scheduler runs like any other, but that leave no record. The store remembers a proof, so a task
 * that was proved before is not run again. Each fault is printed as it is found. */
#pragma once

#include "plan/plan.h"

typedef struct Proofs Proofs;

/* Proves all tasks of a pinned plan. Of one with no solution, only doing nothing is tried. */
bool prove_tasks(Plan *plan, uint64_t jobs, Error *error);

/* For a run. It leaves alone the tasks with no solution, and those whose trials are all `skipped`,
 * which may be nullptr. */
Proofs *proofs_new(Plan *plan, const uint8_t *skipped);
void proofs_free(Proofs **proofs);
/* Proves the tasks that are pinned by now, while nothing else runs. The error's code is ECANCELED
 * if that was cut short. */
bool proofs_run(Proofs *proofs, uint64_t jobs, Error *error);

/* For the scheduler. A run that proves nothing has nullptr, and no trial in the queue.
 * This queues the trials for those of these tasks, a list of their places, that are new. */
bool proofs_add(Proofs *proofs, const cJSON *tasks, Error *error);
/* The queue's first trial, or nullptr. It stays there until proofs_take. */
const PlannedTrial *proofs_next(const Proofs *proofs);
void proofs_take(Proofs *proofs);
uint64_t proofs_count_queued(const Proofs *proofs); /* so far */
uint64_t proofs_count_running(const Proofs *proofs);
void proofs_note_row(Proofs *proofs, PlannedTrial trial, const cJSON *row);
bool proofs_are_pending(const Proofs *proofs, size_t task);
bool proofs_found_fault(const Proofs *proofs);
/* Whether the solution of that trial's task is known to pass. */
bool proofs_have_proved(const Proofs *proofs, PlannedTrial trial);
/* Puts the new proofs into the store. Fails if a task is faulty. */
bool proofs_finish(Proofs *proofs, Error *error);
