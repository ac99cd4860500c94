/* A trial in which the agent gets more than one prompt: from the task's `turns`, from its
 * `simulated_user`, or from both. All of them share one sandbox and one connection to the model.
 *
 * Each of a task's turns has a start of its own in the plan. To enter a turn points the trial's
 * verifier and layers at that, so the rest of the engine sees a task with one verifier.
 *
 * A trial must not wait for a sandbox while it holds one. So between turns its work is only copied,
 * and is graded once the agent's sandbox is closed. Only a verifier that needs that very sandbox
 * runs at once, and its controls come later too. */
#pragma once

#include "run/changes.h"
#include "store/store.h"

/* What a turn's verifier gets. */
typedef struct {
    bool is_kept;
    ExactChanges changes, outside, inputs;
    char *inputs_failure;
    Buffer answer;
} TurnWork;

typedef struct {
    const cJSON *list, *present; /* in the trial's spec; nullptr for a task with no `turns` */
    size_t number, last;         /* from 1; a control ends before the list does */
    size_t furnished;            /* how many have sent their fixtures to the agent's sandbox */
    uint64_t first_start;        /* the one that the agent's sandbox is made from */
    cJSON *network;              /* the environment's own, which a verifier replaces */
    TurnWork *work;              /* for each turn */
    bool goes_on;                /* the agent's sandbox and processes are needed for a later turn */

    uint64_t prompts, spent, given_back; /* so far */
    bool user_speaks;                    /* so trial:ask is the simulated user's */
    cJSON *user_spending;                /* with the keys of a budget */
} Turns;

/* turns.c. The first two are for every trial. */
void turns_begin(Trial *trial);
void turns_end(Trial *trial);
/* 0 stands for the time before the first. */
void turns_enter(Trial *trial, size_t number);
const Layers *turns_fixtures(const Trial *trial, size_t index); /* from 0 */
/* Before the agent's sandbox starts: fails if that can't serve every turn. */
bool turns_check(const Trial *trial, Error *error);
/* Leaves the trial in the last turn that it reached. */
bool turns_take(Trial *trial, Error *error);
/* Enters that turn in the agent's sandbox, with the fixtures of all so far, and perhaps their
 * setups. */
bool turns_furnish(Trial *trial, size_t number, bool with_setups, Error *error);
/* Gives a sandbox what the turns so far bring, with no agent's work. */
void turns_prepare_untouched(Trial *trial);
/* Sets the trial's grade from those of its turns. */
bool turns_grade(Trial *trial, Error *error);

/* conversation.c */
bool conversation_is_wanted(const Trial *trial);
/* Runs the agent on a prompt, and then on each reply of the simulated user, within one time limit.
 * `is_new` makes it forget what was said before. */
bool conversation_hold(Trial *trial, const char *prompt, bool is_new, Error *error);
/* Gives plugins the trial as a verifier is to see it. */
bool conversation_finish(Trial *trial, Error *error);
