/* What the policy lets trials and builds reach. */
#pragma once

#include "site/site.h"
#include "util/json.h"

/* Fails unless one of `patterns` covers `wanted`, which is a host pattern or a socket's path.
 * `list` is the patterns' key in the policy, for the message. */
bool access_check_policy(const Site *site, const char *list, const cJSON *patterns,
                         const char *wanted, Error *error);
/* The same for the policy's "network". Text that is no host pattern fails too. */
bool access_check_host(const Site *site, const char *pattern, Error *error);
bool access_check_hosts(const Site *site, const Strings *patterns, Error *error);
