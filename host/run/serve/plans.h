/* The plans that served sandboxes start from. Each description and each experiment file has one,
 * which is kept while it is in use and for a while after, until a file that it came from changes.
 *
 * A plan's starts are pinned as they are asked for. A child process does that first, since it may
 * build for an hour. The server then takes over the child's pins, and finds all in the store. */
#pragma once

#include "run/run.h"
#include "run/serve/server.h"
#include "util/child.h"

typedef struct ServedPlan ServedPlan;

/* The plan of a `start` or `tasks` request. `trial` gets the places of its task and treatment,
 * whose start is then pinned; it is nullptr for `tasks`. Each call needs a plans_release. */
ServedPlan *plans_obtain(ClientRequest *request, PlannedTrial *trial, Error *error);
ServedPlan *plans_hold(ServedPlan *plan);
void plans_release(ServedPlan **plan);
Run *plans_run(ServedPlan *plan);
/* Fails if a layer of its starts has been found damaged. With `wait`, all checks end first. */
bool plans_check_layers(ServedPlan *plan, bool wait, Error *error);
void plans_close(void);

/* pin_child.c. Takes from a request the keys that say which plan it is about. */
cJSON *plan_key_of(const cJSON *request);
bool plan_load_served(Plan *plan, const cJSON *key, Error *error);
/* Gives the `task`, `arm` and `start` of serve.lua's `find`. */
cJSON *plan_find_served(const Plan *plan, const cJSON *request, Error *error);
/* Has a child pin the request's start. Gives its `pins`, `layers` and `stamps`. The child keeps its
 * leases on them until child_end. */
cJSON *pin_in_child(Child *child, ClientRequest *request, Error *error);
bool pin_for_server(Error *error); /* the child */
