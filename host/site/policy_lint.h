/* Warnings about a policy that is valid but probably mistaken, such as a rule that can never apply.
 */
#pragma once

#include "site/policy_file.h"

#define WARNINGS_MAX 100

/* Adds lines of "FILE:LINE: KEY: TEXT"; past WARNINGS_MAX, one that counts the rest. */
void policy_lint(const PolicyFile *file, Strings *warnings);
