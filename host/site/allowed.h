/* What the policy lets trials and builds reach. */
#pragma once

#include "site/site.h"
#include "util/json.h"

/* Whether one of the policy's patterns covers a host pattern, or is the path of a socket. */
bool access_check_policy(const Site *site, const char *list, const cJSON *patterns,
                         const char *wanted, Error *error);
