/* A trial of a branch (docs/branch.md): it replays another up to a step, and goes on live.
 *
 * The gateway replays the replies and compares the requests (gateway/server/branch.c). Once it has
 * reached the step, this compares the files, gives the trial the time that the original had left,
 * and lets the gateway go live. Nothing after that decides whether the trial has diverged.
 *
 * The original's files are among the run's sources, so they go wherever its plan goes. */
#pragma once

#include "plan/lua/script.h"
#include "run/changes.h"

/* The pin of one of the original's files is named by this and the file's name. */
#define ORIGIN_PIN "source:origin/"

typedef struct {
    const cJSON *point; /* one of the plan's `branch.points`; nullptr for other trials */
    bool replaying;     /* it has yet to reach that */
    bool paced;
    /* Before the next attempt, if this one only shows which ids are random. */
    uint64_t control_wait;
    uint64_t began;
    ExactChanges original, replayed; /* while they are compared */
} TrialBranch;

/* The plan's `branch` (plugins/trialbox/plan/branch.lua), or nullptr. */
const cJSON *branch_of(const Trial *trial);
void branch_begin(Trial *trial);
/* The number of its repeat, as its agent and plugins see it. */
uint64_t branch_repeat(const Trial *trial);
/* The path of the run's copy of that file of the original's. The caller frees it. */
char *branch_origin_path(const Trial *trial, const char *name);
/* Adds the `branch` of gateway/protocol.h. */
void branch_configure(const Trial *trial, cJSON *config);
/* For the gateway's events of these names. */
void branch_take_reply(Trial *trial, const cJSON *event);
void branch_take_reached(Trial *trial, const cJSON *event);
/* Notes in the row that a replay has left its recording. That ends a branch. */
void branch_diverge(Trial *trial, const char *reason);
/* After an attempt: whether it was only a control, or deserves another at the original's pace. */
bool branch_tries_again(Trial *trial);
/* The method `compare_texts` of a `grading`. */
int branch_compare_texts(lua_State *lua);
