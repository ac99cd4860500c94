/* Removing what other machines hold of a run. */
#pragma once

#include "util/json.h"

/* It fails for a run that is under way on other machines. */
bool remote_check_idle(const char *folder, Error *error);
/* Does nothing for a run that was only ever local, and fails for one that is under way. A copy that
 * could not be removed stays listed in remote.json, for another try. */
bool remote_delete_copies(const char *folder, const cJSON *recorded, Error *error);
