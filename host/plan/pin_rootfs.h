/* StringMap what an environment is made from: its image, its Python, and the outcome of its setups.
 * Each is made only if the store lacks it. A plan that `builds_nothing` counts it in its outlook
 * then, and goes on with a ground that is `unbuilt`. */
#pragma once

#include "plan/plan.h"

/* Refuses what can't be built, before anything is. `base` may be NULL. */
bool grounding_survey(Plan *plan, const Base *base, Error *error);
/* `system` is the system base, and `place` takes the blame for all but the image. */
bool grounding_start(Plan *plan, const Environment *environment, const Layers *system,
                     const Place *place, Rootfs *rootfs, Error *error);
/* Its commands see what the ground has so far, and the variables of `environment`. */
bool grounding_add_setup(Plan *plan, const Environment *environment, const Setup *setup,
                         Rootfs *rootfs, Error *error);
