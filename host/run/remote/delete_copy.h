/* Removing what other machines hold of a run. */
#pragma once

#include "util/json.h"

/* It fails for a run that is under way on other machines. */
bool remote_check_idle(const char *folder, Error *error);
/* True at once for a run that never left. It fails for one that is still under way. What could not
 * be removed stays on the record, for another try. */
bool remote_delete_copies(const char *folder, const cJSON *recorded, Error *error);
