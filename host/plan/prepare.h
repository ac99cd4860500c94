/* Pinning all of a plan's starts, with their slow pieces made side by side (makers.h).
 *
 * A plan that `starts_early` does not wait for all of them. Once trials run, this program can't
 * fork or block. So it first forks a child that does all the work, and that reports each start
 * which is ready. Pinning that start here then finds everything in the store. */
#pragma once

#include "plan/plan.h"

/* Fills in the plan's `starts` and `agent_layers`. `system` is the system base. If the plan starts
 * early, it may return with one task whole and `plan->preparation` set. One that has its run's
 * `plan` pin never does, as only all tasks together can be held to that. */
bool plan_prepare(Plan *plan, const Layers *system, Error *error);
/* While that is set: pins the starts that are ready, after waiting for news until the deadline or a
 * wake. Unsets it after the last. */
bool plan_prepare_more(Plan *plan, uint64_t deadline, Error *error);
/* Whether it has started early, and still lacks the pins that stand for all of its tasks. */
bool plan_is_partial(const Plan *plan);
/* Stops the work, and keeps the pieces that are finished. */
void plan_stop_preparing(Plan *plan);
