/* Pins what a sandbox's root file system is made from: its image, its Python, and the layers that
 * its setups make. Each is made only if the store lacks it. A plan that `builds_nothing` counts it
 * in its disk estimate instead, and goes on with a Rootfs that is `unbuilt`. One that fails is an
 * ERROR_BUILD, and gets a FAILED_PIN. */
#pragma once

#include "plan/plan.h"

/* The code of an Error that costs only the tasks that need that image or setup. */
enum { ERROR_BUILD = -100 };

/* Finds out whether an image can't be built, before anything is. */
bool survey_image(Plan *plan, const cJSON *base, Error *error);
/* Starts the Rootfs of a sandbox. `place` is the table that a mistake is reported at. */
bool pin_rootfs(Pinning *pinning, const cJSON *sandbox, const cJSON *place, const Strings *shared,
                Rootfs *rootfs, Error *error);
/* Its commands see what the Rootfs has so far. `base` is the sandbox's, or nullptr. */
bool pin_setup(Plan *plan, const cJSON *base, const cJSON *setup, Rootfs *rootfs, Error *error);
