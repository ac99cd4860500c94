/* Checks that no user or group has an id in the range that the policy reserves for trials. The
 * helper checks the local files and its caller at each start. This check also asks directory
 * services, which would be too slow there. */
#pragma once

#include "site/policy_file.h"

/* Covers every account that the name service lists, and every one that the policy names. */
bool id_range_check(const PolicyFile *file, Error *error);
