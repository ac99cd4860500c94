/* Making a plan's slow pieces side by side: images, setups and snapshots of repos.
 *
 * Pinning a start reads as if it made each piece in turn. But where it comes to one that the store
 * lacks, it forks a child to make it, and gives up with ERROR_LATER. The child commits the piece to
 * the store and sends back its pins. The start is then pinned again from the top, and this time
 * finds the piece. So the outcome is that of making them one by one. */
#pragma once

#include "plan/plan.h"
#include "util/child.h"

enum { ERROR_LATER = -101 };

typedef struct {
    const char *name; /* of its pin */
    const char *lane; /* pieces with the same lane are made one after another */
    /* Makes it and sets its pins. It may run in a child, where what else it changes is lost. */
    bool (*make)(Plan *plan, void *context, Error *error);
    void *context;
} Piece;

/* Makes the piece at once if the plan has no `makers`. */
bool plan_make(Plan *plan, const Piece *piece, Error *error);
/* Gives up as plan_make would if the lane is in use, which saves looking for the piece. */
bool plan_lane_is_free(Plan *plan, const char *lane, Error *error);

typedef struct Makers Makers;

/* Until makers_let_start, a start that lacks a piece only gives up. */
Makers *makers_new(size_t start_count);
void makers_let_start(Makers *makers, uint64_t most, bool heeds_load);
/* Ends the children that are still at work. */
void makers_free(Makers **makers);

/* Whether to try pinning that start now. If so, plan_make is for that start until the next call. */
bool makers_take_turn(Makers *makers, size_t start);
/* If a child is done, returns what plan_adopt took from it. With `waits`, it first waits until a
 * start may have its turn. */
cJSON *makers_collect(Plan *plan, bool waits);

/* Adds the `layers`, `cache` entries and `notices` that this process has for the plan. */
void plan_describe_made(const Plan *plan, cJSON *made);
/* Forks a child with leases of its own on the store. That ends with plan_end_child, which commits
 * what it has made, and sends `made` with that description, and with the `error` unless `done`. */
bool plan_fork(Plan *plan, Child *child, Error *error);
[[noreturn]] void plan_end_child(Plan *plan, const Child *self, cJSON *made, bool done,
                                 Error *error);
/* Takes such a description from another process, which must still hold its leases, with any `pins`.
 */
void plan_adopt(Plan *plan, const cJSON *made);
