/* Removing what other machines hold of a run. */
#pragma once

#include "base/json.h"

/* True at once for a run that never left. It fails for one that is still under way. What could not
 * be removed stays on the record, for another try. */
bool remote_forget(const char *folder, const cJSON *recorded, Error *error);
