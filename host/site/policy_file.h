/* Reads a policy with the helper's own parser, and puts its faults into words. */
#pragma once

#include "base/error.h"
#include "policy.h"

/* The caller deletes `policy->document`, even after an error. */
bool policy_read_file(const char *path, Policy *policy, Error *error);
