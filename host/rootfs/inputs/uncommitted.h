/* Whether a local repo has work that its snapshot lacks. Git must look at every file to tell. */
#pragma once

#include "rootfs/inputs/repo.h"

bool uncommitted_work_exists(const RepoPin *pin);
/* For a program that runs one sandbox: warns of such work in the repo of that name. A large work
 * tree is looked at in the background, and the warning comes at exit if git has ended by then. */
void uncommitted_work_warn(const RepoPin *pin, const char *name);
